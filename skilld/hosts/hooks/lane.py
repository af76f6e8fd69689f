"""The main thread of a conversation, or one subagent: its turn, and the usage in its transcript.

A lane's entry in the session is plain JSON, to which a host adds its own:

    cursor      its place in its transcript
    turn        the state of its latest `Turn`, which may have ended
    begun       when that turn began
    called      when its latest model call began, as far as is known
    parent      for a subagent, the agent that started it
    asked       the time and key of each model call that was let through and has no usage yet
    tools       when each tool of this step was let through, in Unix milliseconds, by its key
    model, context_tokens    those of its latest call, by which the next is estimated
    carried     the skill whose body an earlier turn left in the conversation
    unrecorded  whether it has no transcript to wait for
"""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod

from ...client.blocking import Turn
from ...client.shell_calls import caller_of
from ...client.spool import new_key, timestamp
from ...client.turn_state import fitted, new_state, place_from_environment
from .session import is_alive
from .transcript import new_cursor, size_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self

    from ...client.decision import Decision
    from ...client.turn_base import Outcome
    from .session import Json, Session

MAIN = ""
FIRST_PAUSE_SECONDS = 0.02
MAX_PAUSE_SECONDS = 0.25
# Enough for a host that writes its transcript every 100 ms.
USAGE_PAUSE_SECONDS = 0.015
MAX_USAGE_PAUSES = 25
# The daemon remembers four calls of a turn, and would count an older one's usage as a new call.
MAX_ASKED = 4
# The daemon dates a line when it hears of it, and the line must still reach back to its call.
DATING_MARGIN_SECONDS = 1.0


class Superseded(Exception):
    """The turn ended while this hook was waiting."""


class Lane(ABC):
    """A host's subclass gives `read`, and `path` if subagents have transcripts of their own."""

    def __init__(self, session: Session, agent: str | None = MAIN) -> None:
        self.session, self.agent = session, str(agent or MAIN)
        if self.agent not in session.data["lanes"]:
            session.data["lanes"][self.agent] = {"cursor": new_cursor(), "asked": [], "tools": {}}
            if self.agent == MAIN:
                self.skip_to_end()

    @classmethod
    def all(cls, session: Session) -> list[Self]:
        return [cls(session, agent) for agent in session.data["lanes"]]

    @property
    def path(self) -> str:
        """Its transcript."""
        return str(self.session.data["transcript"])

    @abstractmethod
    def read(self, is_settled: bool) -> Outcome | None:
        """`charge` the transcript's new calls. Returns how the turn ended, if the rows show that.

        `is_settled` says that no reply is still streaming.
        """

    @property
    def entry(self) -> Json:
        entry: Json = self.session.data["lanes"].get(self.agent, {})
        return entry

    @property
    def has_begun(self) -> bool:
        return "turn" in self.entry

    @property
    def is_open(self) -> bool:
        return self.has_begun and not self.entry["turn"]["has_ended"]

    @property
    def is_detached(self) -> bool:
        return bool(self.entry["turn"]["turn"].get("detached"))

    @property
    def turn(self) -> Turn:
        """Not to be kept across a wait, which reads the session again."""
        return Turn(self.session.link, self.entry["turn"], renews=False)

    def children(self) -> list[Self]:
        """The subagents at work that this lane started."""
        lanes = self.all(self.session)
        return [lane for lane in lanes if lane.is_open and lane.entry["parent"] == self.agent]

    def begin(self, parent: Lane | None = None, **place: Any) -> None:
        """Start a new turn, which the daemon learns of with the first ask."""
        session, data = self.session, self.session.data
        conversation = f"{session.host}:{session.id}"
        place.update(host=session.host, profile=session.host, **place_from_environment())
        place.update(pid=data["pid"], workdir=data["workdir"])
        place["lane"] = f"{conversation}/{self.agent}" if self.agent else conversation
        above = parent.entry.get("turn") if parent else None
        if self.agent == MAIN:
            place["caller"] = caller_of(session.link.state, data["pid"])
        elif above is None:
            place["conversation"] = conversation
        state = new_state(above, carried_skill=self.entry.get("carried"), **place)
        self.entry.update(turn=state, begun=timestamp(), called=timestamp(), asked=[], tools={})
        self.entry["parent"] = parent.agent if parent else None

    def end(self, outcome: Outcome) -> None:
        """End the turn, and those that it waits for. The transcript outranks `outcome`."""
        if not self.is_open:
            return
        self.end_awaited(outcome)
        outcome = self.read(is_settled=True) or outcome
        if skills := self.turn.skills:
            self.entry["carried"] = skills[-1]
        self.turn.end(outcome)

    def end_awaited(self, outcome: Outcome) -> None:
        for child in self.children():
            if not child.is_detached:
                child.end(outcome)

    def end_all(self) -> None:
        """The host has left the conversation."""
        for lane in reversed(self.all(self.session)):
            lane.end("cancelled")
            lane.collect(is_settled=True)

    def forget_ended_subagents(self) -> None:
        for lane in self.all(self.session):
            if lane.has_begun and not lane.is_open and lane.agent != MAIN:
                lane.collect(is_settled=True)
                del self.session.data["lanes"][lane.agent]

    def ask(self, request: Callable[[Turn], Decision]) -> Decision:
        """Repeat a request, made with `wait=False`, until it need not wait. Others go meanwhile."""
        seconds = FIRST_PAUSE_SECONDS
        while (decision := request(self.turn)).verdict == "wait":
            self._pause(seconds)
            seconds = min(seconds * 2, MAX_PAUSE_SECONDS)
        return decision

    def await_start(self) -> Decision:
        """Wait for the turn's slot and its pasted skills, without asking for a call."""
        return self.ask(lambda turn: turn.poll(idle=True, wait=False))

    def before_model(self, provider: str | None, key: str | None = None) -> Decision:
        """The call is taken to be like the last one."""
        key = fitted(key) or new_key()
        call = self.entry.get("model"), provider, self.entry.get("context_tokens")
        decision = self.ask(lambda turn: turn.before_model(*call, key=key, wait=False))
        if decision.verdict != "stop":
            now, earlier = timestamp(), [each for each in self.entry["asked"] if each[1] != key]
            self.entry.update(called=now, asked=[*earlier, [now, key]][-MAX_ASKED:])
        return decision

    def before_tool(self, tool: str, key: str | None = None, **load: Any) -> Decision:
        key = fitted(key) or new_key()
        decision = self.ask(lambda turn: turn.before_tool(tool, key=key, wait=False, **load))
        if decision.verdict == "go":
            self.entry["tools"][key] = _now_ms()
        return decision

    def offer_deferred(self, provider: str | None) -> str:
        """The active skills end with the reply, so that is when what they held up is offered."""
        turn = self.turn
        if turn.stop or not (turn.deferred and turn.skills):
            return ""
        self.entry["carried"] = turn.skills[-1]
        while turn.skill_done():
            pass
        decision = self.before_model(provider)
        return decision.text if decision.verdict != "stop" else ""

    def refuse(self) -> None:
        """End a turn before its first call. A skill that its prompt named never got that far."""
        carried = self.entry.get("carried")
        self.end("cancelled")
        self.entry["carried"] = carried

    def close_session(self) -> None:
        """The file stays only if a resumed conversation would need it."""
        self.forget_ended_subagents()
        if not self.entry.get("carried"):
            self.session.forget()
        self.session.forget_old_sessions()

    def take_tool_ms(self, key: object) -> int:
        """How long a tool has run, without the time that it shared with one that began later."""
        tools, now_ms = self.entry["tools"], _now_ms()
        started_ms: int = tools.pop(fitted(key), now_ms)
        ended_ms: int = min((ms for ms in tools.values() if ms >= started_ms), default=now_ms)
        return max(ended_ms - started_ms, 0)

    def charge(self, at: str, key: str, usage: Json, context_tokens: int, **call: Any) -> str:
        """Report a call that the transcript dates `at`. Returns the key that let it through.

        `context_tokens` is how long the conversation is after it.
        """
        if not self.has_begun:
            from datetime import datetime

            # A call outside any turn gets a line of its own, dated so that an import knows it.
            self.begin()
            started = datetime.fromisoformat(at).timestamp() - DATING_MARGIN_SECONDS
            self.entry["turn"].update(has_ended=True, started=started)
        entry = self.entry
        if "asked" not in call:
            # Under its own key, which no request had, it counts as a call that was made unasked.
            call["asked"] = next((k for t, k in reversed(entry["asked"]) if t <= at), key)
            entry["asked"] = [each for each in entry["asked"] if each[0] > at]
            entry.update(model=call.get("model"), context_tokens=context_tokens)
        self.turn.after_model(usage, key=key, **call)
        return str(call["asked"])

    def collect(self, is_settled: bool = False) -> None:
        """Take in what the transcript has gained, which may be usage or the end of the turn."""
        outcome = self.read(is_settled)
        if self.is_open and outcome:
            self.end(outcome)
        elif self.has_begun and not self.is_open:
            self.turn.end()  # Hands in usage that came late, if any did.

    def catch_up(self) -> None:
        """Collect before the next model call. The last one's usage is waited for only if needed."""
        self.collect()
        if self.is_open and (self.turn.is_near_limit or len(self.entry["asked"]) >= MAX_ASKED - 1):
            self.await_usage()

    def await_usage(self) -> None:
        """Collect the reply that has just ended, whose rows may trail the hook."""
        for _ in range(0 if self.entry.get("unrecorded") else MAX_USAGE_PAUSES):
            self.collect(is_settled=True)
            if not (self.is_open and self._expects_usage()):
                return
            self._pause(USAGE_PAUSE_SECONDS)
        self.collect(is_settled=True)
        self.entry["unrecorded"] = not os.path.exists(self.path)

    def _expects_usage(self) -> bool:
        return bool(self.entry["cursor"].get("latest", "") < self.entry["called"])

    def skip_to_end(self) -> None:
        """What a conversation did while no hook ran is for `skilld import`."""
        self.entry.update(cursor=new_cursor(size_of(self.path)), unrecorded=False)

    def _pause(self, seconds: float) -> None:
        turn = self.turn.id
        self.session.pause(seconds)
        if not (self.is_open and self.turn.id == turn and is_alive(self.session.data["pid"])):
            raise Superseded


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
