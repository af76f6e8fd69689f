"""One activation of a skill, and the moves that it may make."""

from typing import Final, Literal

from msgspec import Struct, field

from skilld.kernel.amounts import Amounts
from skilld.model import BudgetField, Origin, Outcome, Record, Spend, State, Tier

MOVES: Final[dict[State, tuple[State, ...]]] = {
    "queued": ("running", "done"),
    "running": ("calling", "blocked", "suspended", "done"),
    "calling": ("suspended", "done"),
    "blocked": ("calling", "suspended", "done"),
    "suspended": ("running", "calling", "done"),
    "done": (),
}

MAX_STORY_LINES: Final = 32

# Milliseconds since the run was submitted, and what happened.
Story = tuple[tuple[int, str], ...]
# A cap's name, and the value of its `each` ("" for a shared cap).
Share = tuple[str, str]
# What a model call can lack room in: a share of a cap, or the budget of the run with this id.
Room = Share | str
Pause = Literal["approval", "reserved", "provider", "allowance"]
Parking = Literal["paused", "held", "quota"]


class Stop(Struct, frozen=True, omit_defaults=True, gc=False):
    reason: str
    outcome: Outcome
    message: str
    budget_field: BudgetField | None = None
    cycle: tuple[str, ...] | None = None


class Lack(Struct, frozen=True, gc=False):
    """Why a model call must wait. A provider's limits have a line of their own, and no `room`."""

    pause: Pause
    message: str
    room: Room | None = None


class Permit(Struct, omit_defaults=True, gc=False):
    """One model call's room under the provider limits that match it."""

    provider: str | None
    model: str | None
    limits: tuple[str, ...]
    tokens: int
    asked_ms: int
    granted_ms: int = 0
    missed_turn: bool = False


class JobRecord(Struct, frozen=True, omit_defaults=True, gc=False):
    """A job's failures in a row, and the cost and billed tokens of its latest good runs."""

    failures: int = 0
    spends: tuple[tuple[int, int], ...] = ()


class Run(Struct, eq=False, omit_defaults=True, gc=False):
    """Runs name each other by id, so that each can be journaled alone."""

    # Frozen at admission.
    id: str
    serial: int
    skill: str | None
    tier: Tier | None
    profile: str
    origin: Origin
    lane: str
    submitted_ms: int
    priority: int
    declares_priority: bool = False
    depends_on: tuple[str, ...] = ()
    workdir: str | None = None
    key: str | None = None
    carried_skill: str | None = None
    host: str | None = None
    job: str | None = None
    conversation: str | None = None
    project: str | None = None
    # The run of its job: itself or an ancestor.
    job_run: str | None = None
    # How long it is held when its budget is spent. Without this it is stopped at once.
    hold_ms: int | None = None
    # The turn that it is a frame of.
    turn: str | None = None
    parent: str | None = None
    follows: bool = False
    detached: bool = False
    pasted: bool = False
    # Lanes between this run and its root.
    depth: int = 0
    # The ancestors that wait for this run, nearest first. They share its locks and its lease.
    callers: tuple[str, ...] = ()
    # The ancestors whose budgets it draws on, nearest first.
    sponsors: tuple[str, ...] = ()
    # The skills pasted just before it, which take equal parts of its spend.
    pasted_with: tuple[str, ...] = ()

    # Scheduling.
    state: State = "queued"
    since_ms: int = 0
    started_ms: int | None = None
    # Greater than that of every run below it in its lane.
    height: int = 0
    # The highest priority among the runs that wait on this one.
    borrowed: int = 0
    preemptions: int = 0
    preempted: bool = False
    wants: tuple[str, ...] = ()
    # What it asked to `acquire` while waiting for something else. It asks again once running.
    will_want: tuple[str, ...] = ()
    holds: tuple[str, ...] = ()
    holding_since_ms: int = 0
    # What it writes to without a lock, from its start to its end.
    advisory: tuple[str, ...] = ()
    stop: Stop | None = None
    stopped_ms: int = 0
    parked: Parking | None = None
    # The stop that it is held back from, and until when.
    held: tuple[Stop, int] | None = None

    # The call tree. A done run stays on the board until `children` is empty.
    children: tuple[str, ...] = ()
    awaited_children: int = 0
    live_descendants: int = 0
    activations: dict[str, int] = {}
    reread: tuple[str, ...] = ()
    refusals: dict[str, int] = {}

    # Budgets. `drawn` and `reserved` include descendants, and only the meters in `limits`.
    # A run that goes on from an earlier one starts with what that drew, wall time too.
    limits: Amounts = {}
    drawn: Amounts = {}
    reserved: Amounts = {}
    shares: tuple[Share, ...] = ()
    # The provider and model that it last asked for, where a cap or a reserve depends on those.
    target: tuple[str | None, str | None] | None = None
    # What the model call in flight has set aside.
    reservation: Amounts | None = None
    # The permit that it waits for, kept so that asking again costs no place, and the one it has.
    asking: Permit | None = None
    permit: Permit | None = None
    # A model call was counted when it was permitted, so its charge does not count it again.
    permitted: bool = False
    pasted_tokens: int = 0
    is_warned_of_budget: bool = False
    # On a job's run: what all of it has spent, and the first stop of any of it.
    job_spend: Spend | None = None
    job_stop: Stop | None = None

    # The run's own account.
    spend: Spend = field(default_factory=Spend)
    models: dict[str, Spend] = {}
    provider: str | None = None
    estimated: bool = False
    wall_ms: int = 0
    # Runs now executing on this run's wall time, and when `wall_ms` was last brought up to date.
    ticking: int = 0
    ticked_ms: int = 0
    pause: Pause | None = None
    wait_ms: int = 0
    met_lock: bool = False
    lock_wait_ms: int = 0
    approval_ms: int = 0
    warning: str | None = None
    story: Story = ()
    would_wait: str | None = None
    would_stop: str | None = None
    would_save_tokens: int = 0
    would_save_nano_usd: int = 0

    @property
    def effective_priority(self) -> int:
        return self.priority if self.priority > self.borrowed else self.borrowed

    @property
    def is_fresh_root(self) -> bool:
        """Nothing waits for such a run, so it can stand in line without closing a cycle."""
        return self.parent is None and self.state == "queued"

    @property
    def tree(self) -> str:
        """The id under which this run's lease is kept."""
        return self.callers[-1] if self.callers else self.id

    @property
    def name(self) -> str:
        return "(no skill)" if self.skill is None else self.skill

    @property
    def title(self) -> str:
        """How a message about one run names another."""
        return f"{self.name} (profile {self.profile}, run {self.id})"


class Ending(Struct, omit_defaults=True, gc=False):
    """What is remembered of a run, so that late and repeated requests get an answer."""

    record: Record
    story: Story = ()
    shares: tuple[Share, ...] = ()
    sponsors: tuple[str, ...] = ()
    permitted: bool = False
