"""JSON-RPC: turns each line into a call of its method, and each failure into an error reply."""

import contextlib
from collections.abc import Awaitable, Callable
from difflib import get_close_matches
from functools import partial
from time import perf_counter
from typing import Any, Final, TypeVar

import msgspec
import trio
from msgspec import Raw

from skilld import protocol
from skilld.daemon.connection import Connection, Outbox
from skilld.daemon.driver import Driver
from skilld.daemon.lines import Line
from skilld.kernel.events import UnknownRunError
from skilld.protocol import Envelope, ProtocolError

# Past this, a chunk's replies are sent before its remaining requests are read.
MAX_STAGED_BYTES: Final = 256 * 1024
MAX_ID_BYTES: Final = 256
NULL: Final = Raw(b"null")
# A handler's result when it will reply later.
HELD: Final = object()

Wait = Callable[[], Awaitable[None]]
Work = Callable[[Any], Awaitable[object]]
Result = TypeVar("Result")


class NotYet(Exception):
    """A handler that has changed nothing so far is to be called again, after `wait()`."""

    def __init__(self, wait: Wait) -> None:
        self.wait = wait


async def when_ready(driver: Driver, handle: Callable[[], Result]) -> Result:
    while True:
        try:
            return handle()
        except NotYet as not_yet:
            wait = not_yet.wait
        driver.commit()
        await wait()


class Request(msgspec.Struct, gc=False):
    connection: Connection
    id: Raw


class Method:
    """`handle(params, request)` returns the result, and never awaits. It may raise `NotYet`.

    If something must be fetched first, `before(params)` returns a function to await.
    With `work`, `handle` is given what `work(params)` came to in place of `params`.
    """

    def __init__(
        self,
        params: type[protocol.Params],
        handle: Callable[[Any, Request], object],
        before: Callable[[Any], Wait | None] | None = None,
        work: Work | None = None,
    ) -> None:
        self.decode = msgspec.json.Decoder(params).decode
        self.handle = handle
        self.before = before
        self.work = work


def awaited(params: type[protocol.Params], work: Work) -> Method:
    """A method that takes too long for one step. `work` returns its result.

    Other connections are served meanwhile, and the caller's replies stay in order.
    """
    return Method(params, lambda result, _: result, work=work)


class _OnlyId(msgspec.Struct):
    id: int | str | None = None


class Rpc:
    """
    Attributes:
        on_handled: given each request's method and the seconds spent on it.
        on_error: given each error reply's code.
    """

    def __init__(self, driver: Driver, outbox: Outbox) -> None:
        self.methods: dict[str, Method] = {}
        self.on_handled: Callable[[str, float], None] | None = None
        self.on_error: Callable[[int], None] | None = None
        self._driver = driver
        self._outbox = outbox
        self._decode = msgspec.json.Decoder(Envelope).decode
        self._last_served: Connection | None = None
        self._is_gathering = False

    async def serve(self, connection: Connection) -> None:
        while await self._serve_chunk(connection):
            pass
        for callback in connection.on_close:
            with self._driver.surviving("clear up after a connection"):
                await callback()
        # They refer to the connection, which would otherwise wait for the cycle collector.
        connection.on_close.clear()
        self._driver.commit()
        await connection.wait_flushed()

    async def _serve_chunk(self, connection: Connection) -> bool:
        """At most one commit and one send, however many requests it holds. False at the end.

        It is a function of its own so that an idle connection keeps nothing of its last request.
        """
        if (lines := await connection.receive_lines()) is None:
            return False
        if connection.is_behind:
            await connection.wait_flushed()
        for line in lines:
            if call := self._read(connection, line):
                name, method, params, request = call
                try:
                    if method.before is not None and (wait := method.before(params)):
                        self._driver.commit()
                        await wait()
                    if method.work is not None:
                        self._driver.commit()
                        params = await method.work(params)
                    try:
                        self._handle(name, method, params, request)
                    except NotYet:
                        again = partial(self._handle, name, method, params, request)
                        await when_ready(self._driver, again)
                except Exception as error:
                    self._fail(request, *error_reply(self._driver, f"serve `{name}`", error))
            if self._outbox.staged_bytes > MAX_STAGED_BYTES:
                self._driver.commit()
                await trio.lowlevel.checkpoint()
                await connection.wait_flushed()
        if connection is self._last_served:
            self._driver.commit()
        else:
            self._last_served = connection
            await self._commit_together()
        return True

    async def _commit_together(self) -> None:
        """When several clients are busy, the first lets the others in and commits for them all."""
        if not self._is_gathering:
            self._is_gathering = True
            await trio.lowlevel.cancel_shielded_checkpoint()
            self._is_gathering = False
            self._driver.commit()

    def _read(self, connection: Connection, line: Line) -> tuple[str, Method, Any, Request] | None:
        request_id = NULL
        if not isinstance(line, bytes):
            self._fail(Request(connection, request_id), *line)
            return None
        try:
            envelope = self._decode(line)
            request_id = _checked(envelope.id)
            method = self.methods.get(envelope.method) or self._no_method(envelope.method)
            params = _params(method, envelope.params)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            if line and not line.isspace():
                self._fail(Request(connection, _id_in(line)), *_malformed(line, error))
        except Exception as error:
            reply = error_reply(self._driver, "read a request", error)
            self._fail(Request(connection, request_id), *reply)
        else:
            return envelope.method, method, params, Request(connection, request_id)
        return None

    def _handle(self, name: str, method: Method, params: object, request: Request) -> None:
        started, on_handled = perf_counter(), self.on_handled
        try:
            result = method.handle(params, request)
            if result is not HELD:
                request.connection.reply(request.id, result)
        except NotYet:
            on_handled = None
            raise
        finally:
            if on_handled is not None:
                on_handled(name, perf_counter() - started)

    def _no_method(self, name: str) -> Method:
        nearest = get_close_matches(name[:64], self.methods, n=1)
        hint = f" Did you mean `{nearest[0]}`?" if nearest else ""
        raise ProtocolError(protocol.UNKNOWN_METHOD, f"There is no method `{name[:64]}`.{hint}")

    def _fail(self, request: Request, code: int, message: str) -> None:
        request.connection.reply_error(request.id, code, message[:500])
        if self.on_error is not None:
            self.on_error(code)


def error_reply(driver: Driver, what: str, error: Exception) -> tuple[int, str]:
    """The code and message that an error costs its request. Only a broken invariant costs more."""
    if isinstance(error, ProtocolError):
        return error.code, str(error)
    if isinstance(error, UnknownRunError):
        message = f"There is no run {error}, or it ended too long ago. Admit a new one."
        return protocol.UNKNOWN_RUN, message
    driver.survive(what, error)
    return protocol.INTERNAL_ERROR, f"The daemon could not {what}. Its log has the cause."


def _checked(request_id: Raw) -> Raw:
    """The id is echoed as it was written, so it must be small and valid text."""
    text = bytes(request_id)
    if text.isdigit() and len(text) <= MAX_ID_BYTES:
        return request_id
    if len(text) > MAX_ID_BYTES or text[:1] in (b"{", b"[", b"t", b"f"):
        message = f"`id` must be a number or a string of at most {MAX_ID_BYTES} bytes."
        raise ProtocolError(protocol.INVALID_REQUEST, message)
    text.decode()
    return request_id


def _params(method: Method, raw: Raw) -> Any:
    try:
        return method.decode(raw)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        if raw == NULL:
            return _params(method, Raw(b"{}"))
        raise ProtocolError(protocol.INVALID_PARAMS, f"Invalid parameters: {error}") from None


def _malformed(line: bytes, error: Exception) -> tuple[int, str]:
    """A wrong shape can be noticed before a wrong syntax, so the line is read once more."""
    try:
        msgspec.json.decode(line)
    except RecursionError:
        return protocol.INVALID_REQUEST, "The request is nested too deeply."
    except (ValueError, msgspec.DecodeError) as syntax:
        return protocol.NOT_JSON, f"The line is not JSON: {syntax}"
    return protocol.INVALID_REQUEST, f"The line is not one JSON-RPC 2.0 request: {error}"


def _id_in(line: bytes) -> Raw:
    with contextlib.suppress(ValueError, msgspec.DecodeError, RecursionError, ProtocolError):
        return _checked(Raw(msgspec.json.encode(msgspec.json.decode(line, type=_OnlyId).id)))
    return NULL
