"""What the daemon shows of itself. `docs/protocol.md` describes each field."""

from msgspec import Struct

from skilld.model import (
    NANO_PER_USD,
    BudgetField,
    Origin,
    Outcome,
    PauseRule,
    QuotaReading,
    Record,
    State,
    Tier,
)

Figures = dict[BudgetField, int | float]


class Setback(Struct, frozen=True, gc=False):
    """A run that did not end well."""

    run: str
    skill: str | None
    outcome: Outcome
    reason: str | None

    @property
    def is_stop(self) -> bool:
        """Whether skilld ended it, as opposed to its failing by itself."""
        return self.reason is not None or self.outcome not in ("error", "cancelled")


class Subtree(Struct, frozen=True, gc=False):
    """Some runs of one call tree, added up."""

    runs: int
    tokens: int
    tool_calls: int
    cost_nano_usd: int
    unpriced: bool
    estimated: bool
    setback: Setback | None = None

    @property
    def cost_usd(self) -> float | None:
        is_unknown = self.unpriced and not self.cost_nano_usd
        return None if is_unknown else self.cost_nano_usd / NANO_PER_USD


class RunStatus(Struct, gc=False):
    run: str
    skill: str | None
    profile: str
    state: State
    priority: int
    tokens: int
    tool_calls: int
    effective_priority: int
    tier: Tier | None
    origin: Origin
    parent: str | None
    lane: str
    model_calls: int
    cost_usd: float | None
    wall_ms: int
    wait_ms: int
    age_ms: int
    preemptions: int
    # `used` includes descendants, and has the same fields as `limits`.
    limits: Figures
    used: Figures
    holds: tuple[str, ...]
    wants: tuple[str, ...]
    host: str | None = None
    job: str | None = None
    conversation: str | None = None
    project: str | None = None
    provider: str | None = None
    stopped: bool = False
    reason: str | None = None
    message: str | None = None
    blocker: str | None = None
    position: int | None = None
    unpriced: bool = False
    estimated: bool = False
    ended_below: Subtree | None = None


class LockStatus(Struct, gc=False):
    path: str
    holders: list[str]
    waiters: int


class Status(Struct):
    runs: list[RunStatus]
    locks: list[LockStatus]
    slots: int | None
    slots_in_use: int
    mode: str
    heard: dict[str, float] = {}
    pauses: list[PauseRule] = []
    quotas: list[QuotaReading] = []


class CapStatus(Struct, gc=False):
    name: str
    each: str | None
    per: str
    scope: str
    resets_at: str
    limits: Figures
    spent: Figures
    reserved: Figures
    left: Figures
    action: str = "stop"
    estimated_calls: int = 0
    uncounted_calls: int = 0


class StoryLine(Struct, gc=False):
    after_ms: int
    text: str


class Explanation(Struct, omit_defaults=True):
    story: list[StoryLine]
    live: RunStatus | None = None
    record: Record | None = None
