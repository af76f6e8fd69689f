"""What `skilld status` shows. `docs/watching.md` describes it."""

from msgspec import Struct

from skilld.model import BudgetField, Outcome, PauseRule, QuotaReading
from skilld.protocol.base import Params, WaitMs
from skilld.protocol.checkup import Finding


class Ask(Params):
    """`wait_ms` is how long the ledger may take to read."""

    wait_ms: WaitMs = 0


class Spending(Struct):
    """The runs that ended in a period, and the live ones."""

    runs: int
    tokens: int
    cost_usd: float | None
    subscription_usd: float
    unpriced: bool
    estimated: bool


class CapOutlook(Struct):
    """The limit of a cap that is fullest, in its fullest account."""

    name: str
    each: str | None
    per: str
    action: str
    field: BudgetField
    spent: float
    limit: float
    resets_at: str
    # At the window's pace so far. None if it lasts until it resets.
    runs_out_at: str | None
    estimated: bool = False
    unpriced: bool = False


class HeldRun(Struct):
    run: str
    name: str


class PastStop(Struct):
    """The last stop of one job or skill for one reason, and how many there were."""

    t: str
    run: str
    name: str
    outcome: Outcome
    reason: str | None
    count: int


class Glance(Struct):
    at: str
    # None with no daemon, which leaves only the ledger's figures and the findings.
    mode: str | None = None
    # None until the ledger has been read.
    today: Spending | None = None
    month: Spending | None = None
    projected_month_usd: float | None = None
    live_runs: int = 0
    caps: list[CapOutlook] = []
    quotas: list[QuotaReading] = []
    pauses: list[PauseRule] = []
    held: list[HeldRun] = []
    stops: list[PastStop] = []
    findings: list[Finding] = []


class Worded(Struct):
    """The reply to `glance`: the figures, a screen of text, and a status line."""

    figures: Glance
    lines: list[str]
    line: str
