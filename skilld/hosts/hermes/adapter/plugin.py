"""What Hermes calls. All waiting is in middleware, since newer versions time hooks out."""

import asyncio
import atexit
import contextlib
import logging
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from ....client.link import switched_off
from . import formats, internals, model_calls, tool_calls
from .daemon import Daemon
from .index import Index
from .turns import Turns

MIDDLEWARE = ("llm_execution", "tool_execution")
HOOKS = (
    "on_session_end",
    "api_request_error",
    "subagent_start",
    "subagent_stop",
    "pre_approval_request",
    "post_approval_response",
)
SUBAGENT_OUTCOMES: dict[str, Any] = {"completed": "ok", "interrupted": "cancelled"}


def register(context: Any, socket: str | None = None, state: str | None = None) -> None:
    if switched_off():
        return
    if os.environ.get("HERMES_PLUGIN_HOST_PROCESS") == "1":
        _warn("work goes on ungoverned, since `plugins.isolation: host` hides calls from plugins.")
        return
    plugin = Plugin(socket, state, lambda: getattr(context, "profile_name", None) or "default")
    for name in MIDDLEWARE:
        context.register_middleware(name, getattr(plugin, name))
    for name in HOOKS:
        context.register_hook(name, getattr(plugin, name))
    context.register_command("skilld", plugin.show_status, "Show spend, caps and problems")
    internals.listen_to_side_calls(plugin.side_call)
    atexit.register(plugin.turns.end_all)


class Plugin:
    def __init__(self, socket: str | None, state: str | None, profile: Callable[[], str]) -> None:
        self._daemon = daemon = Daemon(socket, state=state, warn=_warn)
        self.turns = Turns(daemon, profile)
        self._index = Index(daemon, state)
        self._withheld: tool_calls.Withheld = {}
        self._on_thread = threading.local()
        self._before_exit = _OnFlush(self.turns.tidy)

    def llm_execution(
        self, request: formats.Request, next_call: model_calls.Send, **call: Any
    ) -> Any:
        live = self.turns.for_model_call(request, call)

        def send(edited: formats.Request) -> Any:
            return next_call(internals.with_mixture_in_step(request, edited))

        return model_calls.govern(live, self._index.rewrite(live, request, call), send, call)

    def tool_execution(
        self, tool_name: str, args: dict[str, Any], next_call: Callable[..., Any], **call: Any
    ) -> Any:
        live = self.turns.find(call)
        outer = getattr(self._on_thread, "call", None)
        this = (live, tool_name, call.get("tool_call_id"))
        # A call in a parallel batch comes through twice, nested.
        if live is None or this == outer:
            return next_call(args)
        self._on_thread.call = this
        try:
            is_models = bool(call.get("tool_call_id"))
            tool = tool_calls.ToolCall(live, tool_name, args, lambda: next_call(args), is_models)
            return tool.govern(self._withheld)
        finally:
            self._on_thread.call = outer
            if tool_name == "delegate_task":
                self.turns.detach_subagents(live)

    async def show_status(self, _arguments: str = "") -> str:
        """The daemon decides what a chat may see. A gateway calls this on its only event loop."""
        reply = await asyncio.to_thread(self._daemon.ask, "chat_status")
        return str(reply.get("text") or "skilld has no status to show just now.")

    def side_call(self, response: Any, task: str | None, provider: str | None) -> None:
        """Hermes made a call of its own: for compression, an adviser, a title or an image."""
        charge = model_calls.charge_for(response, {"provider": provider})
        self.turns.charge_side_call(charge, task or "")

    def on_session_end(self, **event: Any) -> None:
        """Fires at the end of each turn."""
        if live := self.turns.find(event):
            outcome: Any = "ok" if event.get("completed") else "error"
            self.turns.end(live, "cancelled" if event.get("interrupted") else outcome)

    def api_request_error(self, **event: Any) -> None:
        """A last resort, since Hermes may yet carry on with a fallback provider."""
        live = self.turns.find(event)
        was_last_try = (event.get("retry_count") or 0) + 1 >= (event.get("max_retries") or 0)
        if live and not live.agent.is_watched and (was_last_try or not event.get("retryable")):
            self.turns.end(live, "error")

    def subagent_start(self, child_session_id: str, parent_turn_id: str = "", **_: Any) -> None:
        if parent := self.turns.find({"turn_id": parent_turn_id}):
            self.turns.add_subagent(child_session_id, parent)

    def subagent_stop(self, child_session_id: str, child_status: str = "", **_: Any) -> None:
        if live := self.turns.subagent(child_session_id):
            self.turns.end(live, SUBAGENT_OUTCOMES.get(child_status, "error"))

    def pre_approval_request(self, **event: Any) -> None:
        self._mark_approval(event, True)

    def post_approval_response(self, **event: Any) -> None:
        self._mark_approval(event, False)

    def _mark_approval(self, event: dict[str, Any], is_pending: bool) -> None:
        # A "smart" approval asks a model, not a person.
        if event.get("surface") != "smart" and (live := self.turns.find(event)):
            live.poll(approval=is_pending)


class _OnFlush(logging.Handler):
    """`hermes -z` leaves by `os._exit`, which skips `atexit`, but it shuts logging down first."""

    def __init__(self, action: Callable[[], None]) -> None:
        super().__init__()
        self._action = action

    def flush(self) -> None:
        with contextlib.suppress(Exception):
            self._action()


def _warn(message: str) -> None:
    """One-shot mode switches logging off and redirects `sys.stderr`."""
    logging.getLogger("skilld").info(message)
    with contextlib.suppress(OSError, ValueError):
        print(f"skilld: {message}", file=sys.__stderr__, flush=True)
