"""The program that Claude Code starts for every hook: an event on stdin, an answer on stdout.

Its start-up is most of its cost, so nothing that it reaches imports `json`, `re` or `typing`.
"""

from __future__ import annotations

import os
import select

from ...client.codec import dumps, loads
from ..core.link import switched_off
from . import minder
from .events import HANDLERS
from .lane import SIDE_CALLS, Lane, Superseded, all_lanes, close_all
from .session import Session, is_alive

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SESSIONS_NAME = "sessions"
MAX_ID_CHARS = 80
READ_BYTES = 1 << 20
MAX_SILENCE_SECONDS = 10
# What the host prints for these is not shown to anybody.
_UNSEEN = ("SessionEnd", "StopFailure", "SubagentStart")


def main(folder: str, socket: str = "", state: str = "") -> None:
    """`folder` is skilld's own in the host's home. The host's variables outrank the two paths."""
    event = None
    try:
        event = _read_event()
        answer = {} if switched_off() else _answer(event, folder, socket, state)
    except Exception as error:
        answer = _apology(event, error)
    if answer:
        with open(1, "wb", closefd=False) as output:
            output.write(dumps(answer))
    os._exit(0)  # Tidying the interpreter away would add a tenth to the cost.


def _read_event() -> Any:
    """The event, as soon as it is whole, since the host may leave the pipe open."""
    data = b""
    while select.select([0], [], [], MAX_SILENCE_SECONDS)[0] and (chunk := os.read(0, READ_BYTES)):
        data += chunk
        if chunk.rstrip().endswith(b"}"):
            try:
                return loads(data)
            except ValueError:
                continue
    return loads(data)


def _answer(event: dict[str, Any], folder: str, socket: str, state: str) -> dict[str, Any]:
    handler = HANDLERS.get(event["hook_event_name"])
    if handler is None:
        return {}
    name = "".join(c if c.isalnum() or c == "-" else "_" for c in event["session_id"])
    path = os.path.join(folder, SESSIONS_NAME, f"{name[:MAX_ID_CHARS]}.json")
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    socket = os.environ.get("SKILLD_SOCKET") or socket
    state = os.environ.get("SKILLD_STATE") or state
    with Session(path, socket or None, state or None) as session:
        _place(session, event)
        session.end_turns_again()
        if event["hook_event_name"] not in ("SessionStart", "SessionEnd"):
            minder.ensure(session, os.path.dirname(folder))
        try:
            answer = handler(session, event)
        except Superseded:
            return {}
        if event["hook_event_name"] not in _UNSEEN and (warnings := session.take_warnings()):
            answer["systemMessage"] = warnings
        return answer


def _place(session: Session, event: dict[str, Any]) -> None:
    data, pid = session.data, _host_pid()
    if data.get("pid") not in (None, pid):
        _take_over(session)
    workdir = os.environ.get("CLAUDE_PROJECT_DIR") or event.get("cwd") or ""
    data.update(id=event["session_id"][:MAX_ID_CHARS], pid=pid)
    data["workdir"] = workdir if workdir.startswith("/") else None
    path = event.get("transcript_path") or ""
    if data.get("transcript") != path:
        data["transcript"] = path
        # Entering a worktree moves a conversation's files.
        for agent, entry in data["lanes"].items():
            entry["cursor"]["path"] = Lane(session, agent).file(".jsonl")
        Lane(session, SIDE_CALLS)


def _take_over(session: Session) -> None:
    """Another process has resumed the conversation."""
    if not is_alive(session.data["pid"]):
        for lane in all_lanes(session):
            lane.skip_to_end()
    close_all(session, "cancelled")
    session.data["minder"] = None


def _host_pid() -> int:
    text = os.environ.get("CLAUDE_PID", "")
    if not text.isdecimal():
        raise LookupError("this version of Claude Code does not set CLAUDE_PID")
    return int(text)


def _apology(event: object, error: Exception) -> dict[str, Any]:
    """A fault lets the work go on. It is told once a turn, and not at every call."""
    if isinstance(event, dict) and event.get("hook_event_name") == "UserPromptSubmit":
        cause = f"{type(error).__name__}: {error}"
        return {"systemMessage": f"skilld: its hook failed ({cause}). Work goes on ungoverned."}
    return {}
