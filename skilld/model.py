"""The values that the kernel, the catalog and the ledger share."""

from typing import Final, Literal, get_args

from msgspec import Struct, structs

Tier = Literal["meta", "platform", "engineering", "domain", "creative"]
Origin = Literal["interactive", "cron", "background"]
State = Literal["queued", "running", "calling", "blocked", "suspended", "done"]
Verdict = Literal["go", "wait", "stop"]
TurnVerdict = Literal["go", "wait", "refuse", "wrap_up", "stop", "over"]
Outcome = Literal[
    "ok", "error", "cancelled", "budget_exceeded", "cycle", "deadlock", "refused", "lost"
]
BudgetField = Literal["tokens", "tool_calls", "model_calls", "wall_ms", "cost_usd", "billed_tokens"]
EventName = Literal[
    "run_stopped",
    "run_held",
    "job_failing",
    "unusual_spend",
    "cap_warning",
    "cap_reached",
    "deadlock",
    "ungoverned",
    "config_rejected",
    "test",
]
Source = Literal["live", "late", "spool", "import"]

TIERS: Final[tuple[Tier, ...]] = get_args(Tier)
ORIGINS: Final[tuple[Origin, ...]] = get_args(Origin)
OUTCOMES: Final[tuple[Outcome, ...]] = get_args(Outcome)

DEFAULT_PROFILE: Final = "default"
DEFAULT_PRIORITY: Final = 50
DEFAULT_TIER: Final[Tier] = "domain"
ORIGIN_PRIORITY: Final[dict[Origin, int]] = {"interactive": 50, "cron": 30, "background": 10}

LEDGER_VERSION: Final = 1
NANO_PER_USD: Final = 1_000_000_000


def to_nano_usd(usd: float) -> int:
    """Money is added up in whole billionths of a dollar, so that sums never drift."""
    return round(usd * NANO_PER_USD)


class Budget(Struct, frozen=True, omit_defaults=True, gc=False):
    """What one run may use. `None` is unlimited, and 0 is none."""

    max_tokens: int | None = None
    max_tool_calls: int | None = None
    max_wall_seconds: float | None = None
    max_model_calls: int | None = None
    max_cost_usd: float | None = None
    max_billed_tokens: int | None = None


UNLIMITED: Final = Budget()


class Manifest(Struct, frozen=True, omit_defaults=True, gc=False):
    """A skill's policy. `None` marks a field that nobody declared."""

    priority: int | None = None
    tier: Tier | None = None
    budget: Budget = UNLIMITED
    writes_to: tuple[str, ...] = ()
    depends_on: tuple[str, ...] = ()
    transports: tuple[str, ...] = ()
    # Those of `writes_to` that make nobody wait in a host's turn: they may be another tool's.
    advisory: tuple[str, ...] = ()
    # Only the operator sets these.
    on_budget: Literal["stop", "hold"] | None = None
    hold_seconds: float | None = None


class Spend(Struct, omit_defaults=True, gc=False):
    """What was used. `tokens` is what a run added to its conversation; the rest was billed."""

    tokens: int = 0
    tool_calls: int = 0
    model_calls: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cost_nano_usd: int = 0
    unpriced_calls: int = 0
    # The part of `cache_write_tokens` that is kept for an hour.
    hour_cache_write_tokens: int = 0
    # Parts of the cost. The rest is fees, and prices that came with no count of tokens.
    input_nano_usd: int = 0
    cache_read_nano_usd: int = 0
    cache_write_nano_usd: int = 0
    output_nano_usd: int = 0
    # What limits in dollars were charged for the unpriced calls. It is no part of the cost.
    assumed_nano_usd: int = 0
    # The calls that a subscription covers, and their part of the cost.
    subscription_calls: int = 0
    subscription_nano_usd: int = 0

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def billed_tokens(self) -> int:
        """The provider's count, or `tokens` where a client reported nothing else."""
        return max(self.prompt_tokens + self.output_tokens, self.tokens)

    @property
    def cost_usd(self) -> float | None:
        """The cost in dollars. An unknown model is unpriced, never free."""
        if (self.unpriced_calls or self.assumed_nano_usd) and not self.cost_nano_usd:
            return None
        return self.cost_nano_usd / NANO_PER_USD

    def covered(self) -> "Spend":
        """One call's spend, as that of a call that a subscription covers."""
        if not (self.billed_tokens or self.cost_nano_usd):
            return self
        return structs.replace(self, subscription_calls=1, subscription_nano_usd=self.cost_nano_usd)

    def add(self, other: "Spend") -> None:
        # Most fields of most calls are 0, and testing one is much quicker than adding it.
        self.tokens += other.tokens
        if other.tool_calls or other.model_calls:
            self.tool_calls += other.tool_calls
            self.model_calls += other.model_calls
        if other.input_tokens or other.output_tokens:
            self.input_tokens += other.input_tokens
            self.output_tokens += other.output_tokens
        if other.cache_read_tokens or other.cache_write_tokens:
            self.cache_read_tokens += other.cache_read_tokens
            self.cache_write_tokens += other.cache_write_tokens
            self.hour_cache_write_tokens += other.hour_cache_write_tokens
        if other.cost_nano_usd or other.unpriced_calls or other.assumed_nano_usd:
            self.cost_nano_usd += other.cost_nano_usd
            self.unpriced_calls += other.unpriced_calls
            self.input_nano_usd += other.input_nano_usd
            self.cache_read_nano_usd += other.cache_read_nano_usd
            self.cache_write_nano_usd += other.cache_write_nano_usd
            self.output_nano_usd += other.output_nano_usd
            self.assumed_nano_usd += other.assumed_nano_usd
        if other.subscription_calls or other.subscription_nano_usd:
            self.subscription_calls += other.subscription_calls
            self.subscription_nano_usd += other.subscription_nano_usd


class Call(Struct, gc=False):
    """One call's spend. Unless `counted`, its `tokens` come from the growth of the prompt."""

    spend: Spend
    counted: bool = True
    has_usage: bool = False
    model: str | None = None
    estimated: bool = False
    provider: str | None = None
    # What the provider billed besides within the same request, such as for an advisor model.
    side_calls: "tuple[Call, ...]" = ()
    # The host made it for itself, as for compression, so it is no step of the conversation.
    is_side: bool = False


class Answer(Struct, omit_defaults=True, gc=False):
    """The daemon's decision about one request. `docs/protocol.md` describes each field."""

    run: str
    verdict: Verdict
    state: State
    reason: str | None = None
    message: str | None = None
    budget_field: BudgetField | None = None
    cycle: tuple[str, ...] | None = None
    skill: str | None = None
    read: bool = False
    warning: str | None = None
    partials: "list[Partial] | None" = None


class PauseRule(Struct, frozen=True, omit_defaults=True, gc=False):
    """The work that `skilld pause` holds. `None` is any."""

    origin: Origin | None = None
    profile: str | None = None
    job: str | None = None

    @property
    def spelled(self) -> str:
        named = [f"{name} {value}" for name, value in structs.asdict(self).items() if value]
        return f"the work of {', '.join(named)}" if named else "all work"


class QuotaReading(Struct, frozen=True, gc=False):
    """How full a subscription's window is, and the Unix time at which it resets."""

    provider: str
    window: str
    used_percent: float
    resets_ms: int


class TurnSkill(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    pasted: bool = False


class TurnAnswer(Struct, omit_defaults=True, gc=False):
    """The daemon's decision about a turn's request. `docs/protocol.md` describes each field."""

    verdict: TurnVerdict
    run: str | None = None
    reason: str | None = None
    message: str | None = None
    budget_field: BudgetField | None = None
    cycle: tuple[str, ...] | None = None
    marker: str | None = None
    text: str | None = None
    notes: tuple[str, ...] = ()
    skills: tuple[TurnSkill, ...] = ()
    deferred: tuple[str, ...] = ()
    interrupt: bool = False
    near_limit: bool = False
    out_of_calls: bool = False
    unheard: bool = False


class Partial(Struct, frozen=True, gc=False):
    """What a child had done when it ended, on its way to the parent."""

    run: str
    skill: str | None
    outcome: Outcome
    partial: str


class Record(Struct, omit_defaults=True, gc=False):
    """One ledger line. `docs/storage.md` describes each field."""

    t: str
    skill: str | None
    priority: int
    tier: Tier | None
    tokens: int
    tool_calls: int
    wall_ms: int
    outcome: Outcome
    budget_field: BudgetField | None
    run: str
    parent: str | None
    profile: str
    v: int
    origin: Origin
    wait_ms: int
    cost_usd: float | None
    model_calls: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    unpriced_calls: int = 0
    hour_cache_write_tokens: int = 0
    input_usd: float = 0.0
    cache_read_usd: float = 0.0
    cache_write_usd: float = 0.0
    output_usd: float = 0.0
    assumed_usd: float = 0.0
    subscription_calls: int = 0
    subscription_usd: float = 0.0
    model: str | None = None
    # Set only when the run used several models.
    models: dict[str, Spend] | None = None
    estimated: bool = False
    lock_wait_ms: int = 0
    approval_ms: int = 0
    preemptions: int = 0
    reason: str | None = None
    message: str | None = None
    cycle: tuple[str, ...] | None = None
    lane: str | None = None
    host: str | None = None
    job: str | None = None
    conversation: str | None = None
    project: str | None = None
    provider: str | None = None
    follows: bool = False
    detached: bool = False
    # The nearest run whose budget this one drew on, where that is not `parent`; "" for none.
    sponsor: str | None = None
    carried_skill: str | None = None
    # `late` lines add spend to the ended run named by `parent`, and are not runs themselves.
    source: Source = "live"
    # What `observe` mode let pass, and what the run spent after it would have been stopped.
    would_wait: str | None = None
    would_stop: str | None = None
    would_save_tokens: int = 0
    would_save_usd: float = 0.0

    def spend(self) -> Spend:
        return Spend(
            **{name: getattr(self, name) for name in _COUNTS},
            **{nano: to_nano_usd(getattr(self, usd) or 0) for nano, usd in _SUMS.items()},
        )

    def set_spend(self, spend: Spend) -> None:
        for name in _COUNTS:
            setattr(self, name, getattr(spend, name))
        for nano, usd in _SUMS.items():
            # A zero is left out of the line only if it is the default itself.
            if (amount := getattr(spend, nano)) or getattr(self, usd):
                setattr(self, usd, amount / NANO_PER_USD)
        self.cost_usd = spend.cost_usd


# A line has each field of `Spend`: a count under the same name, and a sum in dollars.
_SUMS: Final = {n: n.replace("_nano", "") for n in Spend.__struct_fields__ if "_nano" in n}
_COUNTS: Final = tuple(name for name in Spend.__struct_fields__ if name not in _SUMS)
