"""What goes into the kernel, and what comes out.

Names are looked up, paths resolved and calls priced before an event is made.
"""

from typing import Literal, NamedTuple

from msgspec import Struct

from skilld.config import Config, OutageRule
from skilld.kernel.amounts import Amounts
from skilld.model import (
    Answer,
    EventName,
    Manifest,
    Origin,
    Outcome,
    PauseRule,
    Record,
    Spend,
    Tier,
    TurnAnswer,
)
from skilld.model import Call as Call

NO_MANIFEST = Manifest()

# What a model's calls cost.
Price = Literal["paid", "free", "unknown"]


class Event(Struct, gc=False):
    pass


class Admit(Event):
    skill: str | None
    # `writes_to` holds absolute paths.
    manifest: Manifest = NO_MANIFEST
    profile: str | None = None
    origin: Origin | None = None
    lane: str | None = None
    workdir: str | None = None
    parent: str | None = None
    follows: bool = False
    detached: bool = False
    load: bool = False
    pasted_tokens: int | None = None
    carried_skill: str | None = None
    dependency_cycle: tuple[str, ...] | None = None
    key: str | None = None
    host: str | None = None
    job: str | None = None
    conversation: str | None = None
    project: str | None = None
    # The turn that the run is a frame of, and what that frame's earlier runs drew.
    turn: str | None = None
    drawn: Amounts | None = None
    # It carries on earlier work, so it is neither a new prompt nor a new tick of its job.
    continues: bool = False


class Checkpoint(Event):
    run: str
    tool: bool = False
    # Marks a model call.
    reserve: Amounts | None = None
    key: str | None = None
    provider: str | None = None
    model: str | None = None
    # The tool's.
    name: str | None = None
    price: Price = "paid"


class Result(Struct, gc=False):
    """A tool call and its result, as hashes. `docs/protocol.md` describes each field."""

    fingerprint: str
    shape: str | None = None
    arguments: str | None = None
    failed: bool = False
    duration_ms: int = 0


class Charge(Event):
    run: str
    call: Call | None = None
    result: Result | None = None
    key: str | None = None
    retry_after_ms: int | None = None
    # The call was counted when it was permitted, and what is reserved now is for a later one.
    is_overtaken: bool = False


class Backfill(Event):
    """Work that a client did while the daemon was away."""

    key: str | None
    who: Admit
    charges: tuple[Charge, ...]
    t: str = ""
    wall_ms: int = 0
    tool_calls: int = 0
    # False for a call that the host made on the side, with the daemon there.
    is_ungoverned: bool = False
    # The kinds of cap window that still hold the time when it was done, if not all of them.
    periods: tuple[str, ...] | None = None
    # A run that is still at this work, so that its budget pays too.
    run: str | None = None


class Renew(Event):
    run: str
    approval: bool | None = None


class Poll(Event):
    """Asks how a run stands, and is no safe point."""

    run: str


class Acquire(Event):
    run: str
    paths: tuple[str, ...]


class Release(Event):
    run: str
    paths: tuple[str, ...]


class Finish(Event):
    run: str
    outcome: Outcome = "ok"
    partial: str | None = None


class Kill(Event):
    run: str


class Renice(Event):
    run: str
    priority: int


class Extend(Event):
    run: str
    amounts: Amounts


class Pin(Event):
    """A held request, tied connection or watched process began or ceased to vouch for a run."""

    run: str
    change: Literal[1, -1]


class Lose(Event):
    """The run's tied client went away."""

    run: str


class Window(Struct, frozen=True, gc=False):
    """The current hour, day, week, month or rolling window. Labels of one kind sort by time."""

    label: str
    resets_at: str
    # For a rolling window: the Unix times at which its buckets lapse, the current one's last.
    lapses: dict[int, str] = {}


class Calendar(Event):
    windows: dict[str, Window]
    unix_ms: int = 0


class RealTime(Event):
    """The Unix time less the kernel's. It grows while the machine sleeps or the daemon is down."""

    unix_offset_ms: int


class Pause(Event):
    rule: PauseRule


class Resume(Event):
    rule: PauseRule


class Quota(Event):
    provider: str
    window: str
    used_percent: float
    resets_in_ms: int


class AdjustCap(Event):
    """Changes one cap until its window ends. Without `each`, all of its accounts."""

    name: str
    each: str | None = None
    reset: bool = False
    extra: Amounts = {}


class Pool(NamedTuple):
    """One meter of a limit that machines share. A provider limit has no `each` or `window`."""

    name: str
    meter: str
    each: str = ""
    window: str = ""


class Standing(Struct, gc=False):
    """The fleet's record of one account in its current window. `caps.Account` has the meanings."""

    cap: str
    each: str
    settled: Amounts
    spent_elsewhere: Amounts
    extra_elsewhere: Amounts
    forgiven: Amounts


class PassOver(Event):
    """Each held reply that was woken has asked again, so any other woken call is not coming."""


class HandBack(Event):
    """Of these pools, this is all that stays in hand. The rest is for other machines."""

    in_hand: dict[Pool, int]


class Allot(Event):
    """The fleet has answered."""

    drawn: dict[Pool, int]
    standings: tuple[Standing, ...]
    stranded: dict[Pool, int]
    paused: frozenset[str]
    machines: int


class CutOff(Event):
    """The fleet cannot be reached. The rule holds until the next `Allot`."""

    rule: OutageRule


class Configure(Event):
    config: Config


class Tick(Event):
    """Time has passed."""


class Ended(Struct, gc=False):
    """A line for the ledger. The driver fills in an empty `t`."""

    record: Record


class Woken(Struct, gc=False):
    """A request held for this run may now get another answer."""

    run: str


class Spent(Struct, gc=False):
    skill: str | None
    tier: Tier | None
    profile: str
    origin: Origin
    model: str | None
    spend: Spend
    host: str | None = None
    job: str | None = None


class Waited(Struct, gc=False):
    """A run was given a slot, after this long without one."""

    origin: Origin
    profile: str
    wait_ms: int
    for_lock: bool


class Ungoverned(Struct, gc=False):
    """Spend that happened while the daemon was away."""

    spend: Spend
    job: str | None


class Alert(Struct, gc=False):
    """Something that people want to be told."""

    event: EventName
    message: str
    details: dict[str, object]


Effect = Answer | TurnAnswer | Ended | Woken | Spent | Waited | Alert | Ungoverned


class UnknownRunError(LookupError):
    """The event names a run that never existed, or ended too long ago. Nothing was changed."""
