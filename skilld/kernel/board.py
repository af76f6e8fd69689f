"""All of the kernel's state, and the ways of looking things up in it."""

import sys
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any, Final

from msgspec import Struct, field

from skilld.config import Config
from skilld.kernel.allowances import Allowances
from skilld.kernel.caps import Caps
from skilld.kernel.events import Effect, UnknownRunError
from skilld.kernel.paths import PathIndex
from skilld.kernel.providers import Providers
from skilld.kernel.queue import CallQueue, PathQueue, Sorted, WaitQueue, victim_order
from skilld.kernel.recent import Changes, Recent
from skilld.kernel.run import MAX_STORY_LINES, Ending, JobRecord, Room, Run
from skilld.kernel.score import Habits, Score
from skilld.kernel.timers import Timers
from skilld.kernel.turns.state import Turn
from skilld.model import Partial, PauseRule, QuotaReading

MINUTE_MS: Final = 60_000
DAY_MS: Final = 24 * 60 * MINUTE_MS
RECENTS: Final = ("endings", "keys", "contexts", "abandoned", "closed_turns", "deferred", "jobs")


def _recent(limit: int, keep_ms: int) -> Any:
    return field(default_factory=lambda: Recent(limit, keep_ms))


class Board(Struct, eq=False):
    config: Config
    id_prefix: str
    allowances: Allowances
    caps: Caps
    now_ms: int = 0
    unix_offset_ms: int = 0

    # What follows from `config`.
    observing: bool = False
    slots: int | None = None
    lease_ms: int = 0

    # Journaled, like the caps.
    serial: int = 0
    runs: dict[str, Run] = {}
    endings: Recent[Ending] = _recent(limit=100_000, keep_ms=10 * MINUTE_MS)
    # Request keys that took effect, each with its run.
    keys: Recent[str] = _recent(limit=100_000, keep_ms=DAY_MS)
    # For each lane, the tokens of its last prompt and output.
    contexts: Recent[int] = _recent(limit=10_000, keep_ms=30 * DAY_MS)
    # Paths whose holder was lost, each with its name, or "" once the next was told.
    abandoned: Recent[str] = _recent(limit=1_000, keep_ms=30 * DAY_MS)
    # A turn is here while its own run lives, and then among the closed ones.
    turns: dict[str, Turn] = {}
    closed_turns: Recent[Turn] = _recent(limit=10_000, keep_ms=10 * MINUTE_MS)
    # For each lane, the skills that its last turn deferred and never loaded.
    deferred: Recent[tuple[str, ...]] = _recent(limit=1_000, keep_ms=30 * DAY_MS)
    jobs: Recent[JobRecord] = _recent(limit=10_000, keep_ms=62 * DAY_MS)
    pauses: list[PauseRule] = []
    quotas: list[QuotaReading] = []
    providers: Providers = field(default_factory=Providers)
    changed: dict[str, Run | None] = {}
    changed_turns: dict[str, Turn | None] = {}
    changed_recents: Changes = field(default_factory=lambda: Changes(dict))
    has_new_fleet: bool = False
    has_new_holds: bool = False

    # Indexes, which a restart rebuilds from the runs.
    admit_keys: dict[str, str] = {}
    lanes: dict[str, list[Run]] = {}
    lane_turns: dict[str, Turn] = {}
    runners: Sorted = field(default_factory=lambda: Sorted(victim_order))
    lock_holders: PathIndex[list[Run]] = field(default_factory=lambda: PathIndex(list))
    advisory_holders: PathIndex[list[Run]] = field(default_factory=lambda: PathIndex(list))
    lock_waiters: PathIndex[PathQueue] = field(default_factory=lambda: PathIndex(PathQueue))
    # For a held path, once its holder has borrowed from them: who waits for anything inside it.
    inner_waiters: dict[str, Sorted] = {}
    lane_waiters: dict[str, WaitQueue] = {}
    # Runs that lacked only a slot when last looked at. Each is checked again before it starts.
    ready: WaitQueue = field(default_factory=WaitQueue)
    # Each call with what it lacks, which a restart forgets. One that was woken is in no line.
    room_waiters: dict[Run, Room] = {}
    room_lines: dict[Room, Sorted] = {}
    # Those that were woken, and whose lines stand still until they have asked again.
    room_turns: dict[Run, None] = {}
    provider_waiters: CallQueue = field(default_factory=CallQueue)
    # Those of them for which room is being kept.
    provider_turns: dict[Run, None] = {}
    # Each run asked to give up its slot, with the waiter that gets it (None repays overdraft).
    victims: dict[Run, Run | None] = {}
    # The waiters that are lent a slot if they get none in time.
    claimants: dict[Run, None] = {}
    parked: dict[Run, None] = {}
    held: dict[Run, None] = {}
    job_runs: dict[str, dict[str, None]] = {}
    leases: dict[str, int] = {}
    timers: Timers = field(default_factory=Timers)

    # Not kept across a restart.
    pins: dict[str, int] = {}
    partials: dict[str, list[Partial]] = {}
    fingerprints: dict[str, dict[str, int]] = {}
    # By turn, or else by the first run in the lane.
    scores: dict[str, Score] = {}
    closed_scores: dict[str, Score] = {}
    habits: dict[str, Habits] = {}
    counts: Counter[str] = field(default_factory=Counter)

    # What this step has produced, and what `settle` has yet to look at. Dicts keep order.
    effects: list[Effect] = []
    unsettled: bool = False
    stale_priorities: dict[Run, None] = {}
    stale_runs: dict[Run, None] = {}
    stale_lanes: dict[str, None] = {}
    stale_paths: dict[str, None] = {}
    stale_rooms: dict[Room, None] = {}
    stale_providers: bool = False

    # The backlog: what this step may still do, and what is left for later steps.
    slice_size: int = sys.maxsize
    starts_left: int = sys.maxsize
    timers_left: int = sys.maxsize
    offers_left: int = sys.maxsize
    stale_trees: deque[Run] = field(default_factory=deque)
    stale_parked: dict[Run, None] = {}

    def __post_init__(self) -> None:
        self.adopt(self.config)
        for name, table in self.recents().items():
            table.report_to(self.changed_recents, name)

    def adopt(self, config: Config) -> None:
        self.config = config
        self.observing = config.mode == "observe"
        self.slots = None if self.observing else config.slots
        self.lease_ms = round(config.lease_seconds * 1000)

    @property
    def unix_ms(self) -> int:
        return self.now_ms + self.unix_offset_ms

    def has_free_slot(self) -> bool:
        return self.slots is None or len(self.runners) < self.slots

    def after(self, seconds: float, since_ms: int | None = None) -> int:
        return (self.now_ms if since_ms is None else since_ms) + round(seconds * 1000)

    def new_id(self) -> str:
        self.serial += 1
        return f"{self.id_prefix}-{self.serial}"

    def live(self, run_id: str) -> Run | None:
        run = self.runs.get(run_id)
        return run if run is not None and run.state != "done" else None

    def find(self, run_id: str) -> Run | Ending:
        run = self.runs.get(run_id)
        if run is not None and run.state != "done":
            return run
        if ending := self.endings.get(run_id):
            return ending
        raise UnknownRunError(run_id)

    def touch(self, run: Run) -> None:
        """Journal the run with this step. One that has left the board must not come back."""
        if run.state != "done" or run.id in self.runs:
            self.changed[run.id] = run

    def find_turn(self, turn_id: str) -> Turn | None:
        return self.turns.get(turn_id) or self.closed_turns.get(turn_id)

    def touch_turn(self, turn: Turn) -> None:
        """Journal the turn with this step."""
        if turn.id in self.turns:
            self.changed_turns[turn.id] = turn
        else:
            self.closed_turns.put(turn.id, turn, self.now_ms)

    def recents(self) -> dict[str, Recent[Any]]:
        """The tables that forget, by their names here and in the journal."""
        return {name: getattr(self, name) for name in RECENTS}

    def mark_providers(self) -> None:
        if self.provider_waiters or self.provider_turns:
            self.stale_providers = self.unsettled = True

    def tell(self, run: Run, line: str) -> None:
        run.story = (*run.story[1 - MAX_STORY_LINES :], (self.now_ms - run.submitted_ms, line))
        self.touch(run)

    def warn(self, run: Run, text: str) -> None:
        """Pass this on to the run's model, once."""
        run.warning = f"{run.warning} {text}" if run.warning and text not in run.warning else text
        self.tell(run, text)

    def pause(self, rule: PauseRule) -> None:
        if rule not in self.pauses:
            self.pauses, self.has_new_holds = [*self.pauses, rule], True

    def is_repeat(self, method: str, run_id: str, key: str | None) -> bool:
        return key is not None and f"{method} {run_id} {key}" in self.keys.entries

    def remember(self, method: str, run_id: str, key: str | None) -> None:
        if key is not None:
            self.keys.put(f"{method} {run_id} {key}", "", self.now_ms)

    def top(self, lane: str) -> Run | None:
        stack = self.lanes.get(lane)
        return stack[-1] if stack else None

    def holders(self, paths: tuple[str, ...]) -> Iterator[tuple[str, Run]]:
        for path in paths:
            for held, holders in self.lock_holders.overlapping(path):
                for holder in holders:
                    yield held, holder

    def ancestry(self, run: Run) -> list[Run]:
        """From the root down to the run itself."""
        chain = [run]
        while (parent := chain[-1].parent) is not None:
            chain.append(self.runs[parent])
        return chain[::-1]

    def descendants(self, run: Run, *, detached: bool) -> list[Run]:
        """Parents before their children. With `detached`, done runs are among them."""
        found = [run]
        for member in found:
            for child in map(self.runs.__getitem__, member.children):
                if detached or not (child.detached or child.state == "done"):
                    found.append(child)
        return found[1:]

    def payers(self, run: Run) -> list[Run]:
        """Every run whose budget and wall time this one uses, itself first."""
        if not run.pasted_with:
            payers = [run]
            for sponsor in run.sponsors:
                payers.append(self.runs[sponsor])
            return payers
        ids = dict.fromkeys((run.id, *run.pasted_with, *run.sponsors))
        for peer in run.pasted_with:
            ids.update(dict.fromkeys(self.runs[peer].sponsors))
        return [self.runs[run_id] for run_id in ids]
