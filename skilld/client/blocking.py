"""The blocking client."""

from __future__ import annotations

import os
import time
from contextlib import contextmanager

from .base import BaseClient, BaseRun
from .connection import Connection
from .failures import DaemonUnavailable, RequestError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, Unpack

    from .base import RunOptions, StrPath
    from .course import Request, Steps


class Client(BaseClient):
    """Governs skills from ordinary code. Threads may share one."""

    def run(self, skill: str | None, **options: Unpack[RunOptions]) -> Run:
        """A `with` block that is one run of `skill`, and a child of any block around it."""
        return Run(self._link, skill, **options)

    def call(self, method: str, /, **params: Any) -> Any:
        """Any request of the protocol, on a connection of its own. Raises if the daemon is away."""
        with Connection(self._link.path, self._link.timeout_seconds) as connection:
            return connection.call(method, **params)


class Run(BaseRun):
    """Entering waits for the run's turn and locks. It and each method raise `Stopped` on a stop."""

    def __enter__(self) -> Run:
        steps = self._start()
        try:
            self._drive(steps)
        except BaseException as error:
            self._drive(self._finish(error))
            raise
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._drive(self._finish(error))

    def checkpoint(
        self,
        tool: str | None = None,
        *,
        reserve: int | None = None,
        model: str | None = None,
        provider: str | None = None,
        context_tokens: int | None = None,
    ) -> None:
        """Wait for leave to call a tool, or a model (`reserve` or `model`), or only to go on."""
        steps = self._checkpoint(
            tool=tool,
            reserve=reserve,
            model=model,
            provider=provider,
            context_tokens=context_tokens,
        )
        self._drive(steps)

    def charge(
        self,
        tokens: int | None = None,
        *,
        usage: object = None,
        model: str | None = None,
        provider: str | None = None,
        cost_usd: float | None = None,
        estimated: bool | None = None,
        fingerprint: str | None = None,
        retry_after_ms: int | None = None,
    ) -> None:
        """Record a call's spend: a count of `tokens`, or the provider's own `usage`."""
        steps = self._charge(
            usage,
            tokens=tokens,
            model=model,
            provider=provider,
            cost_usd=cost_usd,
            estimated=estimated,
            fingerprint=fingerprint,
            retry_after_ms=retry_after_ms,
        )
        self._drive(steps)

    def sleep(self, seconds: float) -> None:
        """Like `time.sleep`, but raises `Stopped` the moment that the run is stopped."""
        self._drive(self._course.sleep(seconds))

    @contextmanager
    def lock(self, *paths: StrPath) -> Iterator[None]:
        """Hold `paths`, beyond the skill's `writes_to`, for the length of a block."""
        names = [os.fspath(path) for path in paths]
        try:
            self._drive(self._course.acquire(names))
            yield
        finally:
            self._drive(self._course.release(names))

    @contextmanager
    def approval(self) -> Iterator[None]:
        """Stop the wall clock while a person is asked."""
        try:
            self._drive(self._course.approval(True))
            yield
        finally:
            self._drive(self._course.approval(False))

    def _drive(self, steps: Steps[None]) -> None:
        try:
            step = next(steps)
            while True:
                try:
                    result = self._take(step)
                except (DaemonUnavailable, RequestError) as error:
                    step = steps.throw(error)
                else:
                    step = steps.send(result)
        except StopIteration:
            return
        finally:
            steps.close()

    def _take(self, step: Request | float) -> Any:
        if not isinstance(step, tuple):
            return time.sleep(step)
        own, method, params = step
        connection: Connection = self._link.borrow(own) or self._connect()
        try:
            return connection.call(method, **params)
        finally:
            own.append(connection)

    def _connect(self) -> Connection:
        connection = Connection(self._link.path, self._link.timeout_seconds)
        try:
            self._link.keeper.greeted(connection.hello())
        except BaseException:
            connection.close()
            raise
        return connection
