"""The program that a host starts for every hook: an event on stdin, an answer on stdout."""

from __future__ import annotations

import json
import os
import select
import time

from ...client.link import switched_off
from . import watcher
from .lane import MAIN, Lane, Superseded
from .relay import STREAMS
from .session import Session, is_alive

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    from .session import Json, Sleep

READ_BYTES = 1 << 20
MAX_SILENCE_SECONDS = 10


class Adapter:
    """Events have `hook_event_name`, `session_id`, `transcript_path`, `cwd` and maybe `agent_id`.

    Attributes:
        host: the host's name, which is also the profile of its work.
        lane: the host's kind of lane.
        handlers: for each event's name, a function from its lane and the event to the answer.
        prompt_event: the one that begins a turn. A fault is told there, and not at every call.
        unseen_events: those whose answer the host shows to nobody.
    """

    host: str
    lane: type[Lane]
    handlers: Mapping[str, Callable[[Any, Json], Json]]
    prompt_event = "UserPromptSubmit"
    unseen_events: tuple[str, ...] = ("SessionEnd",)

    def __init__(self, host_pid: int | None) -> None:
        """`host_pid` is the process that the turns live as long as."""
        self._host_pid = host_pid

    def workdir(self, event: Json) -> str:
        return str(event.get("cwd"))

    def prepare(self, session: Session) -> None:
        """Called before each event's handler."""

    def look(self, session: Session) -> bool:
        """Called by the watcher. Returns whether it must go on even if no turn is open."""
        return False

    def show(self, session: Session, answer: Json, text: str) -> None:
        """Have the person told `text`."""
        answer["systemMessage"] = "\n".join(filter(None, (answer.get("systemMessage"), text)))

    def main(self, *places: str) -> None:
        """Answer one event, and exit with 0 whatever happens, since any other status may deny.

        `places` are skilld's own folder in the host's home, the socket and the state folder. The
        host's variables outrank the last two.
        """
        self.answer(places, STREAMS, time.sleep)
        os._exit(0)  # Tidying the interpreter away would add a tenth to the cost.

    def answer(self, places: Sequence[str], streams: Sequence[int], sleep: Sleep) -> None:
        """Read the event from one stream, and write its answer to the other."""
        (source, sink), event = streams, None
        try:
            event = read_event(source)
            answer = {} if switched_off() else self._decide(event, places, sleep)
        except Exception as error:
            answer = self._apology(event, error)
        if answer:
            with open(sink, "w", closefd=False) as output:
                json.dump(answer, output)

    def _decide(self, event: Json, places: Sequence[str], sleep: Sleep) -> Json:
        name = event["hook_event_name"]
        if name not in self.handlers:
            return {}
        with Session(self.host, event["session_id"], *places, sleep=sleep) as session:
            self._place(session, event)
            self.prepare(session)
            if name not in ("SessionStart", "SessionEnd"):
                watcher.ensure(session, self)
            try:
                answer = self.handlers[name](self.lane(session, event.get("agent_id")), event)
            except Superseded:
                return {}
            if name not in self.unseen_events and (warnings := session.take_warnings()):
                self.show(session, answer, warnings)
            return answer

    def _place(self, session: Session, event: Json) -> None:
        data, pid, workdir = session.data, self._host_pid, self.workdir(event)
        if pid is None:
            raise LookupError(f"this version of {self.host} does not name its process")
        data["workdir"] = workdir if workdir.startswith("/") else None
        if not event.get("agent_id") or "transcript" not in data:  # A subagent may name its own.
            data["transcript"] = event.get("transcript_path") or ""
        if data.get("pid", pid) != pid:  # Another process has resumed the conversation.
            for lane in () if is_alive(data["pid"]) else self.lane.all(session):
                lane.skip_to_end()
            self.lane(session, MAIN).end_all()
            data["watcher"] = None
        data["pid"] = pid

    def _apology(self, event: object, error: Exception) -> Json:
        if not isinstance(event, dict) or event.get("hook_event_name") != self.prompt_event:
            return {}
        cause = f"{type(error).__name__}: {error}"
        return {"systemMessage": f"skilld: its hook failed ({cause}). Work goes on ungoverned."}


def read_event(source: int = 0) -> Any:
    """The JSON in a stream, as soon as it is whole, since the host may leave the pipe open."""
    data = b""
    while select.select([source], [], [], MAX_SILENCE_SECONDS)[0]:
        if not (chunk := os.read(source, READ_BYTES)):
            break
        data += chunk
        if chunk.rstrip().endswith(b"}"):
            try:
                return json.loads(data)
            except ValueError:
                continue
    return json.loads(data)


def session_end(main: Lane, event: Json) -> Json:
    """The handler for a host that has nothing to add when it leaves a conversation."""
    main.end_all()
    main.close_session()
    return {}


def permission_request(lane: Lane, event: Json) -> Json:
    """The handler for a host that is about to ask a person, which stops the wall clock."""
    if lane.is_open:
        lane.turn.poll(approval=True)
    return {}


def specific(event: Json, **fields: object) -> Json:
    """An answer with fields that belong to this kind of event."""
    return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **fields}}


def denial(event: Json, text: str) -> Json:
    """An answer that keeps a tool from running, and gives the model `text` as its result."""
    return specific(event, permissionDecision="deny", permissionDecisionReason=text)


def context(event: Json, text: str) -> Json:
    """An answer that tells the model `text`, if there is any."""
    return specific(event, additionalContext=text) if text else {}
