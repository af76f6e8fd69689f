"""What the blocking and the async client have in common."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal, Self, TypeAlias, TypedDict

from .failures import RequestError, Stopped
from .link import RUN_VARIABLE, Link, Steps
from .run_requests import Caller, RunRequests
from .shell_calls import ShellCall, caller_of, find_caller
from .turn_base import BaseTurn, Outcome
from .turn_state import new_state, place_from_environment

StrPath: TypeAlias = str | os.PathLike[str]


class Place(TypedDict, total=False):
    lane: str | None
    host: str | None
    profile: str | None
    origin: Literal["interactive", "cron", "background"] | None
    job: str | None
    conversation: str | None
    workdir: StrPath | None
    carried_skill: str | None
    detached: bool


class RunOptions(Place, total=False):
    parent: BaseRun | BaseTurn | str | None
    follows: bool
    load: bool
    pasted_tokens: int | None
    on_wait: Callable[[str], object] | None


class TurnOptions(Place, total=False):
    parent: BaseTurn | None
    fork: bool


_current: ContextVar[RunRequests | None] = ContextVar("skilld_run", default=None)


class BaseClient:
    def __init__(
        self,
        socket: StrPath | None = None,
        *,
        state: StrPath | None = None,
        timeout_seconds: float | None = None,
        fail_closed: bool | None = None,
        warn: Callable[[str], object] | None = None,
    ) -> None:
        """Nothing is opened until the first run, and each option defaults to its variable.

        `timeout_seconds` is how long the daemon may be silent. With `fail_closed`, no work is done
        without it. `warn` is told of an outage, in place of the `skilld` logger.
        """
        self._link = Link(_text(socket), _text(state), timeout_seconds, fail_closed, warn)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self, linger_seconds: float = 0.0) -> None:
        """Close idle connections, after up to `linger_seconds` of retrying undelivered finishes."""
        self._link.leases.linger(linger_seconds)
        self._link.drop_spares()

    def _turn_state(self, options: TurnOptions) -> dict[str, Any]:
        """A turn with no parent is a child of the run or the shell call that it was started in."""
        place: dict[str, Any] = {name: value for name, value in options.items() if value}
        parent = place.pop("parent", None)
        if parent is None:
            outer = _current.get()
            around = {"workdir": os.curdir, **place_from_environment()}
            caller = outer.id if outer else caller_of(self._link.state)
            place = {**(outer.place if outer else around), "caller": caller, **place}
        place["workdir"] = _absolute(place.get("workdir"))
        return new_state(parent and parent.state, **place)


class BaseRun:
    """One run of a skill. Set `partial` as work goes on: it is handed in when the block ends."""

    def __init__(
        self,
        link: Link,
        skill: str | None,
        *,
        host: str | None = None,
        profile: str | None = None,
        origin: str | None = None,
        lane: str | None = None,
        job: str | None = None,
        conversation: str | None = None,
        workdir: StrPath | None = None,
        parent: BaseRun | BaseTurn | str | None = None,
        detached: bool = False,
        follows: bool = False,
        load: bool = False,
        pasted_tokens: int | None = None,
        carried_skill: str | None = None,
        on_wait: Callable[[str], object] | None = None,
    ) -> None:
        self.partial: str | None = None
        self.outcome: Literal["ok", "error", "cancelled"] = "ok"
        self._link = link
        self._outer: RunRequests | None = None
        self._entered = False
        caller = _caller(link, parent, detached)
        if workdir is None and not isinstance(caller, RunRequests | BaseTurn):
            workdir = os.curdir
        admission = {
            "skill": skill,
            "host": host,
            "profile": profile,
            "origin": origin,
            "lane": lane,
            "job": job,
            "conversation": conversation,
            "workdir": _absolute(workdir),
            "detached": detached or None,
            "follows": follows or None,
            "load": load or None,
            "pasted_tokens": pasted_tokens,
            "carried_skill": carried_skill,
        }
        self._requests: RunRequests = RunRequests(link, admission, caller, on_wait)

    @property
    def id(self) -> str | None:
        """`None` while the daemon has not heard of the run. A lost run gets a new one."""
        return self._requests.id

    @property
    def read(self) -> bool:
        """Whether a `load` was only a second reading, so that the block works in its parent."""
        return self._requests.read

    @property
    def warnings(self) -> list[str]:
        """What the daemon wants the model to know. Clear the list after passing it on."""
        return self._requests.warnings

    @property
    def partials(self) -> list[dict[str, Any]]:
        """What ended children handed in: the `run`, `skill`, `outcome` and `partial` of each."""
        return self._requests.partials

    @property
    def record(self) -> dict[str, Any] | None:
        """The run's ledger line, once its block has ended with the daemon there."""
        return self._requests.record

    @property
    def environment(self) -> dict[str, str]:
        """Variables by which the runs of a subprocess become this one's children."""
        return self._link.environment(self.id)

    def _start(self) -> Steps[None]:
        if self._entered:
            raise RequestError("a run has one `with` block: call `client.run` again for another")
        self._entered = True
        self._outer = _current.get()
        _current.set(self._requests)
        return self._requests.start()

    def _finish(self, error: BaseException | None) -> Steps[None]:
        _current.set(self._outer)
        if isinstance(error, Stopped) and error.run == self.id:
            error.partial = self.partial
        return self._requests.finish(outcome_of(error) or self.outcome, self.partial)

    def _checkpoint(self, **params: object) -> Steps[None]:
        is_model_call = params["model"] is not None or params["context_tokens"] is not None
        if params["reserve"] is None and is_model_call:
            params["reserve"] = 0
        return self._requests.checkpoint(params)

    def _charge(self, usage: object, **params: object) -> Steps[None]:
        if hasattr(usage, "model_dump"):  # The OpenAI, Anthropic and Google libraries' objects.
            usage = usage.model_dump(mode="json", exclude_none=True)
        return self._requests.charge({"usage": usage, **params})


def _caller(link: Link, named: BaseRun | BaseTurn | str | None, is_detached: bool) -> Caller:
    caller: Caller = named._requests if isinstance(named, BaseRun) else named or _current.get()
    # Another client's connections may be of the other kind, or to another daemon.
    if isinstance(caller, RunRequests) and caller.link is not link:
        return caller.id
    if isinstance(caller, BaseTurn) and caller._link is not link:
        return ShellCall(caller.run, caller.skills) if caller.run else None
    if caller is None and not is_detached:
        caller = find_caller(link.state)
    return caller or os.environ.get(RUN_VARIABLE) or None


def outcome_of(error: BaseException | None) -> Outcome | None:
    if error is None or (isinstance(error, SystemExit) and not error.code):
        return None
    return "error" if isinstance(error, Exception | SystemExit) else "cancelled"


def _absolute(path: StrPath | None) -> str | None:
    try:
        text = None if path is None else os.path.abspath(path)
    except OSError:  # The working folder has been deleted.
        return None
    return text and text.encode(errors="replace").decode()


def _text(path: StrPath | None) -> str | None:
    return None if path is None else os.fspath(path)
