"""What the blocking and the async client have in common."""

from __future__ import annotations

import os
from contextvars import ContextVar

from ..locations import socket_path, state_folder
from .course import Course
from .failures import RequestError, Stopped
from .link import Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Literal, Self, TypeAlias, TypedDict

    from .course import Steps

    StrPath: TypeAlias = str | os.PathLike[str]

    class RunOptions(TypedDict, total=False):
        host: str | None
        profile: str | None
        origin: Literal["interactive", "cron", "background"] | None
        lane: str | None
        workdir: StrPath | None
        parent: BaseRun | str | None
        detached: bool
        follows: bool
        load: bool
        pasted_tokens: int | None
        carried_skill: str | None
        on_wait: Callable[[str], object] | None


RUN_VARIABLE = "SKILLD_RUN"

_NO = ("", "0", "false", "no", "off")
_current: ContextVar[Course | None] = ContextVar("skilld_run", default=None)


class BaseClient:
    def __init__(
        self,
        socket: StrPath | None = None,
        *,
        state: StrPath | None = None,
        timeout_seconds: float = 0.2,
        fail_closed: bool | None = None,
        warn: Callable[[str], object] | None = None,
    ) -> None:
        """Nothing is opened until the first run. `docs/client.md` describes each option."""
        path, folder = socket_path(_text(socket)), state_folder(_text(state))
        if fail_closed is None:
            fail_closed = os.environ.get("SKILLD_FAIL_CLOSED", "").strip().lower() not in _NO
        self._link = Link(path, folder, timeout_seconds, fail_closed, warn)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self, linger_seconds: float = 0.0) -> None:
        """Close idle connections, after up to `linger_seconds` of retrying undelivered finishes."""
        self._link.keeper.linger(linger_seconds)
        self._link.drop_spares()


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
        workdir: StrPath | None = None,
        parent: BaseRun | str | None = None,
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
        self._outer: Course | None = None
        self._entered = False
        caller = _caller(link, parent._course if isinstance(parent, BaseRun) else parent)
        if workdir is None and not isinstance(caller, Course):
            workdir = os.curdir
        admission = {
            "skill": skill,
            "host": host,
            "profile": profile,
            "origin": origin,
            "lane": lane,
            "workdir": _absolute(workdir),
            "detached": detached or None,
            "follows": follows or None,
            "load": load or None,
            "pasted_tokens": pasted_tokens,
            "carried_skill": carried_skill,
        }
        self._course: Course = Course(link, admission, caller, on_wait)

    @property
    def id(self) -> str | None:
        """`None` while the daemon has not heard of the run. A lost run gets a new one."""
        return self._course.id

    @property
    def read(self) -> bool:
        """Whether a `load` was only a second reading, so that the block works in its parent."""
        return self._course.read

    @property
    def warnings(self) -> list[str]:
        """What the daemon wants the model to know. Clear the list after passing it on."""
        return self._course.warnings

    @property
    def partials(self) -> list[dict[str, Any]]:
        """What ended children handed in: the `run`, `skill`, `outcome` and `partial` of each."""
        return self._course.partials

    @property
    def record(self) -> dict[str, Any] | None:
        """The run's ledger line, once its block has ended with the daemon there."""
        return self._course.record

    @property
    def environment(self) -> dict[str, str]:
        """Variables by which the runs of a subprocess become this one's children."""
        variables = {"SKILLD_SOCKET": self._link.path, "SKILLD_STATE": self._link.state}
        return {**variables, RUN_VARIABLE: self.id} if self.id else variables

    def _start(self) -> Steps[None]:
        if self._entered:
            raise RequestError("a run has one `with` block: call `client.run` again for another")
        self._entered = True
        self._outer = _current.get()
        _current.set(self._course)
        return self._course.start()

    def _finish(self, error: BaseException | None) -> Steps[None]:
        _current.set(self._outer)
        if isinstance(error, Stopped) and error.run == self.id:
            error.partial = self.partial
        return self._course.finish(_outcome(error) or self.outcome, self.partial)

    def _checkpoint(self, **params: object) -> Steps[None]:
        if params["reserve"] is None and (params["model"], params["context_tokens"]) != (
            None,
            None,
        ):
            params["reserve"] = 0
        return self._course.checkpoint(params)

    def _charge(self, usage: object, **params: object) -> Steps[None]:
        if hasattr(usage, "model_dump"):  # The OpenAI, Anthropic and Google libraries' objects.
            usage = usage.model_dump(mode="json", exclude_none=True)
        return self._course.charge({"usage": usage, **params})


def _caller(link: Link, named: Course | str | None) -> Course | str | None:
    caller = named or _current.get()
    if isinstance(caller, Course) and caller.link is not link:
        return caller.id  # Its connections may be of the other kind, or to another daemon.
    return caller or os.environ.get(RUN_VARIABLE) or None


def _outcome(error: BaseException | None) -> str | None:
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
