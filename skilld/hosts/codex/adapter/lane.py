"""One thread of a Codex conversation, and what its transcript tells its turn.

Its entry also holds:

    prompt        Codex's id for the turn
    transcript    for a subagent, its own
    provider      the id of its model provider
    is_headless   whether `codex exec` runs it
    is_waiting    whether it is in a tool that waits for its subagents
    pasted        the skills that this turn's prompt is known to have brought
    loads         the keys of the tools in flight that load a skill
    failed        the keys of the latest tools that failed, which no hook is told

A subagent's cursor has `from_turn` until it has passed the rows of earlier turns, or of its parent.
"""

from __future__ import annotations

import json
import time

from ....client.spool import new_key, timestamp
from ....client.turn_state import fitted
from ....tokens import estimate_tokens
from ...hooks.lane import MAIN, Lane
from ...hooks.transcript import follow
from .formats import pasted_skill, usage_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ....client.blocking import Turn
    from ....client.decision import Decision
    from ....client.turn_base import Outcome
    from ...hooks.session import Json

_SIGNS = (
    b'"token_usage_record"',
    b'"used_percent"',
    b'"task_complete"',
    b'"turn_aborted"',
    b'"compacted"',
    b'"status":"failed"',
    b'"<skill>',
)
_MAX_FAILED = 16
_MINUTES = {"d": 1440, "h": 60, "m": 1}


class Thread(Lane):
    @property
    def path(self) -> str:
        return super().path if self.agent == MAIN else str(self.entry.get("transcript") or "")

    @property
    def provider(self) -> str | None:
        provider: str | None = self.entry.get("provider")
        return provider

    def start(self, event: Json) -> None:
        """Begin the turn that the event is part of. A subagent works beside its parent."""
        self.end("cancelled")
        entry, parent = self.entry, None
        if self.agent == MAIN:
            self.forget_ended_subagents()
        elif not self.has_begun:
            entry["transcript"] = event.get("agent_transcript_path") or event.get("transcript_path")
            entry["cursor"].update(since="", from_turn=event.get("turn_id"))
        facts = self._facts()
        if self.agent != MAIN:
            above = facts.get("parent_thread_id")
            parent = Thread(self.session, above if above in self.session.data["lanes"] else MAIN)
        self.begin(parent, detached=parent is not None or None)
        entry.update(prompt=event.get("turn_id"), model=event.get("model"), pasted=[], loads=[])
        entry.update(provider=facts.get("model_provider"), is_waiting=False, failed=[])
        entry["is_headless"] = facts.get("source") == "exec"

    def paste(self, skill: str, tokens: int) -> None:
        if skill not in self.entry["pasted"]:
            self.entry["pasted"].append(skill)
            self.turn.paste(skill, tokens)

    def before_load(self, path: str) -> Decision:
        """For a further SKILL.md in a command that has been counted."""
        key = new_key()
        return self.ask(lambda turn: turn.before_tool(None, load_path=path, key=key, wait=False))

    def ask(self, request: Callable[[Turn], Decision]) -> Decision:
        """A subagent must not wait for the slot or lock of a parent that is waiting for it."""

        def rejoining(turn: Turn) -> Decision:
            decision = request(turn)
            is_blocked = decision.verdict == "wait" and decision.reason in ("slot", "lock")
            if not (is_blocked and self.is_detached and self._is_awaited()):
                return decision
            state = json.loads(json.dumps(turn.state))
            turn.end()
            self.entry["turn"] = {**state, "reports": [], "spooled": 0, "answer": {}}
            self.turn.restate(id=new_key(), detached=False)
            return request(self.turn)

        return super().ask(rejoining)

    def read(self, is_settled: bool) -> Outcome | None:
        rows: list[Json] = []
        follow(self.path, self.entry["cursor"], _SIGNS, rows.append)
        outcome = None
        for row in rows:
            try:
                outcome = self._take(row["timestamp"], row["type"], row["payload"]) or outcome
            except (LookupError, TypeError, AttributeError, ValueError):
                continue  # The format is the host's own.
        return outcome

    def _take(self, at: str, kind: str, payload: Json) -> Outcome | None:
        cursor, turn = self.entry["cursor"], payload.get("turn_id")
        if at < cursor["since"] or cursor.get("from_turn") not in (None, turn):
            return None
        cursor.pop("from_turn", None)
        kind = payload.get("type", kind)
        if kind == "token_usage_record":
            self._take_call(at, payload)
        elif kind == "token_count" and self.has_begun:
            self._take_windows(payload["rate_limits"])
        elif kind == "item_completed" and payload["item"]["status"] == "failed":
            failed = [*self.entry.get("failed", ()), fitted(payload["item"]["id"])]
            self.entry["failed"] = failed[-_MAX_FAILED:]
        elif kind == "compacted":
            self.entry["carried"] = None
        elif kind == "message" and payload["role"] == "user" and self.is_open:
            text = payload["content"][0]["text"]
            if skill := pasted_skill(text):  # One that the index leaves out is only seen here.
                self.paste(skill, estimate_tokens(text))
        elif kind == "turn_aborted" and turn == self.entry.get("prompt"):
            return "cancelled"
        elif kind == "task_complete" and turn == self.entry.get("prompt"):
            return "error" if payload.get("error") else "ok"
        return None

    def _take_call(self, at: str, record: Json) -> None:
        entry, counts = self.entry, record["usage"]
        entry["cursor"]["latest"] = at
        # No hook follows a tool that the user turned down, or that is left running.
        entry["tools"] = {key: ms for key, ms in entry["tools"].items() if timestamp(ms) >= at}
        call = {"model": record.get("model") or entry.get("model"), "provider": self.provider}
        key = record.get("response_id") or new_key()
        self.charge(at, key, usage_of(counts), counts.get("total_tokens"), **call)

    def _take_windows(self, limits: Json) -> None:
        """Other limits than the plan's own are those of single models."""
        if limits.get("limit_id") not in (None, "codex"):
            return
        for window in filter(None, map(limits.get, ("primary", "secondary"))):
            minutes = window["window_minutes"]
            name = next(f"{minutes // n}{unit}" for unit, n in _MINUTES.items() if not minutes % n)
            resets_in_ms = round((window["resets_at"] - time.time()) * 1000)
            self.turn.quota(self.provider or "openai", name, window["used_percent"], resets_in_ms)

    def _is_awaited(self) -> bool:
        parent = Thread(self.session, self.entry["parent"])
        return parent.is_open and bool(parent.entry.get("is_waiting"))

    def _facts(self) -> Json:
        """What the transcript's first row says of the thread."""
        try:
            with open(self.path, "rb") as file:
                return dict(json.loads(file.readline())["payload"])
        except (OSError, ValueError, LookupError, TypeError):
            return {}
