"""Every use of a name that Hermes does not promise to plugins.

Each is guarded, and says what is lost without it, since Hermes changes faster than its users
update skilld.
"""

import contextlib
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

SideCallListener = Callable[[Any, str | None, str | None], None]

DEFAULT_TOOL_DEADLINE_SECONDS = 420.0


class Agent:
    """Hermes' own object for a turn, found in the frame of its loop."""

    def __init__(self, frame: FrameType | None = None) -> None:
        self._thread = threading.get_ident()
        self._frame = frame
        names = frame.f_locals if frame else {}
        self._agent = names.get("agent") or names.get("self")

    @classmethod
    def on_this_thread(cls) -> "Agent":
        return cls(next(_loop_frames(sys._getframe()), None))

    @property
    def is_watched(self) -> bool:
        return self._frame is not None

    @property
    def has_left_turn(self) -> bool:
        """Hermes fires no hook on several ways out of a turn, but its loop does return."""
        frames = _loop_frames(sys._current_frames().get(self._thread))
        return self._frame is not None and self._frame not in frames

    @property
    def is_interrupted(self) -> bool:
        """Without it, a wait lasts until the daemon ends it."""
        is_flagged = getattr(self._agent, "is_interrupted", False) is True
        return is_flagged or bool(_try(_name("tools.interrupt", "is_interrupted")))

    @property
    def is_reviewing(self) -> bool:
        """Without it, the review that follows a turn counts as a turn of the conversation."""
        origin = getattr(self._agent, "_memory_write_origin", None)
        return origin == "background_review" or threading.current_thread().name == "bg-review"

    @property
    def aggregator(self) -> dict[str, Any]:
        """Without it, a mixture of agents' own calls name no provider."""
        return getattr(getattr(self._agent, "client", None), "last_aggregator_slot", None) or {}

    @property
    def streamed_text(self) -> str:
        """Without it, a reply that is cut short is lost, and its tokens with it."""
        return str(getattr(self._agent, "_current_streamed_assistant_text", None) or "")

    def interrupt(self) -> None:
        """Without it, a model call in flight runs to its end."""
        _try(getattr(self._agent, "interrupt", None))

    def clear_interrupt(self) -> None:
        _try(getattr(self._agent, "clear_interrupt", None))

    def accept_tool(self, name: str) -> None:
        """Without it, Hermes takes a tool that it did not list for a misspelling of another."""
        _try(getattr(getattr(self._agent, "valid_tool_names", None), "add", None), name)

    def keep_awake(self, activity: str) -> None:
        """Without it, cron and the gateway count a wait as idleness."""
        _try(getattr(self._agent, "_touch_activity", None), activity)

    def show_status(self, message: str) -> None:
        _try(getattr(self._agent, "_emit_status", None), message)

    def stream(self, text: str) -> None:
        """Without it, a streaming client sees skilld's own words only in the saved history."""
        _try(getattr(self._agent, "_fire_stream_delta", None), text)


def listen_to_side_calls(listener: SideCallListener) -> None:
    """Without it, Hermes' own calls are unseen. No hook has their whole usage, or 0.19.0's at all.

    A gateway loads the plugin once for each profile, so the copies share one wrapper, which tells
    one of them.
    """
    module = _try(importlib.import_module, "agent.aux_accounting")
    if (record := getattr(module, "record_aux_usage", None)) is None:
        return
    home = _name("hermes_constants", "get_hermes_home")
    listeners: dict[object, SideCallListener] = vars(module).setdefault("skilld_listeners", {})

    def record_and_tell(response: Any, task: str | None = None, *more: Any, **route: Any) -> Any:
        tell = listeners.get(_try(home)) or next(iter(listeners.values()))
        _try(tell, response, task, route.get("provider"))
        return record(response, task, *more, **route)

    is_first = not listeners
    listeners[_try(home)] = listener
    if is_first:
        module.record_aux_usage = record_and_tell


def billed_session() -> str | None:
    """The session that began the turn. Without it, side calls get a line of their own."""
    accounting = _name("agent.aux_accounting", "_accounting")
    session: str | None = _try(lambda: accounting.get()[1])
    return session


def with_mixture_in_step(request: dict[str, Any], edited: dict[str, Any]) -> dict[str, Any]:
    """A mixture of agents sends its own copy of the messages. Without it, edits do not reach it."""
    prepared = edited.get("_moa_prepared_request")
    if not isinstance(prepared, dict) or edited.get("messages") is request.get("messages"):
        return edited
    return {**edited, "_moa_prepared_request": {**prepared, "messages": edited["messages"]}}


def workdir() -> str | None:
    """Without it, a cron job or a desktop session has the folder of the whole process."""
    folder = _try(_name("agent.runtime_cwd", "resolve_agent_cwd")) or os.environ.get("TERMINAL_CWD")
    return os.path.expanduser(folder) if folder else None


def cron_job(job_id: str) -> dict[str, Any]:
    """Without it, a job goes by its id."""
    return _try(_name("cron.jobs", "get_job"), job_id) or {}


def tool_deadline_seconds() -> float:
    """When Hermes abandons a tool. Without it, `timeouts.tools` in its settings is missed."""
    names = ("_resolve_concurrent_tool_timeout", "_resolve_sequential_tool_timeout")
    deadlines: list[float | None] = [_try(_name("agent.tool_executor", name)) for name in names]
    return min(filter(None, deadlines), default=DEFAULT_TOOL_DEADLINE_SECONDS)


def provider_error(error: BaseException) -> BaseException:
    """The provider's own exception, which the middleware chain wraps."""
    return getattr(error, "original", None) or error


def _name(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, None)


def _loop_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        if frame.f_code.co_name == "run_conversation":
            yield frame
        frame = frame.f_back


def _try(function: Any, *arguments: object) -> Any:
    with contextlib.suppress(Exception):
        return function(*arguments)
    return None
