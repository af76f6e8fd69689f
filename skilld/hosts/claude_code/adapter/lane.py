"""One agent of a Claude Code conversation: where its files are, and what they tell its turn.

Its entry also holds:

    prompt       the host's id for the turn
    answered     when the model ended its reply, unless a Stop hook has sent it back since
    loading      the skill of each Skill call that began a run and has not returned
    body_tokens  the length of the skills in its first prompt, until that call is charged
    last_asked   the key that let its latest call through
"""

from __future__ import annotations

from ....client.link import is_set
from ...hooks.lane import MAIN, Lane
from . import totals
from .transcript import News

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ....client.turn_base import Outcome
    from ...hooks.session import Json

# The host files compaction and its other calls outside the conversation as a subagent's.
SIDE_CALLS = "model-calls"
_CLOUDS = {"BEDROCK": "aws", "VERTEX": "google", "FOUNDRY": "azure"}


class Agent(Lane):
    @property
    def path(self) -> str:
        if self.agent == SIDE_CALLS:
            return f"{self._subagents}/{SIDE_CALLS}/calls.jsonl.record"
        return super().path if self.agent == MAIN else self.file(".jsonl")

    def file(self, suffix: str) -> str:
        return f"{self._subagents}/agent-{self.agent}{suffix}"

    def read(self, is_settled: bool) -> Outcome | None:
        entry = self.entry
        news = News(self.path, entry["cursor"], is_settled)
        if self.is_open:
            for skill in news.preloaded:
                self.turn.paste(skill)
            entry["body_tokens"] = entry.get("body_tokens", 0) + news.body_tokens
        for call in news.calls:
            self.charge_call(call)
        if news.sent_back_at:
            entry["called"] = max(news.sent_back_at, entry.get("called", ""))
            if news.sent_back_at >= entry.get("answered", ""):
                entry.pop("answered", None)
        at, outcome = news.ending
        return outcome if at > entry.get("begun", "") else None

    def end(self, outcome: Outcome) -> None:
        """A subagent's failure fires no hook, and the main thread's may come after SessionEnd."""
        if self.is_open:
            outcome = self.read(is_settled=True) or outcome
            outcome = "ok" if self.entry.pop("answered", None) else outcome
            super().end("error" if self.entry["cursor"].pop("has_failed", None) else outcome)

    @property
    def _subagents(self) -> str:
        return f"{super().path.removesuffix('.jsonl')}/subagents"

    def charge_call(self, call: Json) -> None:
        entry, usage = self.entry, call["usage"]
        more = {"model": call["model"], "provider": provider(call["model"])}
        more["host_cost_usd"] = call.get("host_cost_usd")
        totals.count(self.session, call["model"], usage)
        if call.get("is_rest"):
            more["asked"] = entry.get("last_asked")
        body_tokens = entry.pop("body_tokens", 0)
        if body_tokens or self.agent == SIDE_CALLS:
            # A lane's first prompt is charged to nobody, apart from the bodies in it.
            more["tokens"] = body_tokens + usage["output_tokens"]
        length = sum(count for name in totals.COUNTERS if isinstance(count := usage.get(name), int))
        entry["last_asked"] = self.charge(call["at"], call["key"], usage, length, **more)


def provider(model: str | None) -> str | None:
    """Who serves the host's calls. Behind a router, another maker's model has no known one."""
    for cloud, name in _CLOUDS.items():
        if is_set(f"CLAUDE_CODE_USE_{cloud}"):
            return name
    return "anthropic" if str(model or "claude").startswith("claude") else None
