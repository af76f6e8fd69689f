"""Puts past runs to the real kernel again, under another policy."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Final

from msgspec import structs

from skilld.config import Config
from skilld.daemon.clock import Windows, windows_at
from skilld.history.loops import UNEXPLAINED, Loops, without_advice
from skilld.history.policies import FOR_EVER_SECONDS, Policies
from skilld.history.reading import plausible
from skilld.history.run_trees import PastRun, end_ms_of, start_ms_of
from skilld.history.schedule import Request, Schedule
from skilld.history.spends import beyond, scaled, total_of
from skilld.history.stops import Stopped, Stops
from skilld.kernel import events, parking
from skilld.kernel.core import Kernel
from skilld.kernel.stored import take_changes
from skilld.kernel.turns.state import Place
from skilld.model import Answer, Call, Manifest, Outcome, Spend
from skilld.timestamps import timestamp

# With more trees than this at work at once, the next starts late.
MAX_OPEN_TREES: Final = 1000
_CUT_SHORT: Final = ("budget_exceeded", "cycle", "refused")
# Nobody is there to let such a run go on.
_PARKED: Final = ("held", "paused")


@dataclass
class Replay:
    """What a policy would have done. Close it after use."""

    runs: int = 0
    spent: Spend = field(default_factory=Spend)
    stops: Stops = field(default_factory=Stops)
    loops: Loops = field(default_factory=Loops)
    estimated_runs: int = 0
    # Stopped or refused at the time, so what they would have gone on to spend is unknown.
    runs_cut_short: int = 0

    def close(self) -> None:
        self.stops.close()


@dataclass(eq=False)
class _Tree:
    """A tree of runs that is being replayed."""

    root: PastRun
    requests: Iterator[Request]
    # How much later than in history it started.
    delay_ms: int
    parents: dict[PastRun, PastRun]
    ids: dict[PastRun, str] = field(default_factory=dict)
    charged: dict[PastRun, Spend] = field(default_factory=dict)
    stops: dict[PastRun, Answer] = field(default_factory=dict)


def replay(
    roots: Iterable[PastRun], policies: Policies, advance: Callable[[int], object]
) -> Replay:
    """Budgets, caps and the rules for jobs apply. Slots, locks and providers' limits do not."""
    result, config = Replay(), policies.config
    driver, trial = _Driver(policies, is_fine=True), _Driver(policies, is_fine=False)
    for root in roots:
        runs = list(root.tree())
        for run in runs:
            result.runs += 1
            result.spent.add(run.used)
            result.estimated_runs += run.estimated
            result.runs_cut_short += run.outcome in _CUT_SHORT
        loops = [run for run in runs if run.is_loop]
        result.loops.add(structs.replace(run, t=_ended(run)) for run in loops)
        # A trial with each run's spend in one piece is quick, but only if no tree affects another.
        if config.caps or config.jobs or loops or trial.stops_any(root):
            _note_stops(driver.open(root), result.stops)
        advance(1)
    _note_stops(driver.finish(), result.stops)
    return result


def _note_stops(trees: Iterable[_Tree], stops: Stops) -> None:
    for tree in trees:
        for run in tree.root.tree():
            if answer := tree.stops.get(run):
                why = answer.reason or "", answer.budget_field, answer.message or ""
            elif run.is_loop:
                why = "loop", None, run.message or UNEXPLAINED
            else:
                continue
            which = run.run, _ended(run), run.skill, run.job, run.profile, run.outcome
            saved = beyond(run.used, tree.charged.get(run, Spend()))
            stops.add(Stopped(*which, *why[:2], without_advice(why[2]), saved), run.is_good)


class _Driver:
    """Plays trees side by side, on history's own clock."""

    def __init__(self, policies: Policies, *, is_fine: bool) -> None:
        self._policies, self._is_fine = policies, is_fine
        self._config = _without_contention(policies.config)
        self._kernel = Kernel(self._config)
        # No client asks about an ended run, and a busy ledger has very many.
        self._kernel.board.endings.limit = MAX_OPEN_TREES
        self._windows: Windows | None = None
        self._opened = 0
        self._next: list[tuple[int, int, Request, _Tree]] = []

    def stops_any(self, root: PastRun) -> bool:
        return any(tree.stops for tree in [*self.open(root), *self.finish()])

    def open(self, root: PastRun) -> Iterator[_Tree]:
        """Begin a tree. Yields those that end before it, so take them all."""
        start_ms = plausible(start_ms_of(root))
        while self._next and (self._next[0][0] <= start_ms or len(self._next) >= MAX_OPEN_TREES):
            yield from self._step()
        delay_ms = max(0, self._kernel.board.now_ms - start_ms)
        requests = Schedule(self._is_fine).requests(root, start_ms + delay_ms)
        parents = {child: run for run in root.tree() for child in run.children}
        tree, first = _Tree(root, requests, delay_ms, parents), next(requests)
        self._opened += 1
        heapq.heappush(self._next, (first.at_ms, self._opened, first, tree))

    def finish(self) -> Iterator[_Tree]:
        while self._next:
            yield from self._step()

    def _step(self) -> Iterator[_Tree]:
        _, order, request, tree = heapq.heappop(self._next)
        if self._config.caps:
            self._turn_calendar(plausible(request.at_ms - tree.delay_ms) / 1000, request.at_ms)
        self._take(tree, request)
        if following := next(tree.requests, None):
            heapq.heappush(self._next, (following.at_ms, order, following, tree))
        else:
            # Nobody stores them, and untaken they would pile up.
            take_changes(self._kernel.board)
            yield tree

    def _turn_calendar(self, unix_seconds: float, now_ms: int) -> None:
        """Move the calendar, only forwards: the kernel keeps just this window and the last."""
        if self._windows is None or unix_seconds >= self._windows.end_seconds:
            self._windows = windows_at(unix_seconds, self._config)
            self._kernel.handle(self._windows.calendar, now_ms)

    def _take(self, tree: _Tree, request: Request) -> None:
        run, board = request.run, self._kernel.board
        if request.kind == "admit":
            self._admit(tree, request)
        elif (live := board.live(tree.ids.get(run, ""))) is None:
            return
        elif request.spend is None:
            if parking.holder(board, live):
                self._ask(tree, request, events.Checkpoint(live.id))
            self._ask(tree, request, events.Finish(live.id, _outcome(run, tree)))
        elif run not in tree.stops:
            self._spend(tree, request, request.spend)

    def _admit(self, tree: _Tree, request: Request) -> None:
        run = request.run
        parent = tree.parents.get(run)
        if _was_refused(run):
            return
        if parent in tree.stops:
            tree.stops[run] = tree.stops[parent]
            return
        skill, manifest = self._policy(run)
        event = events.Admit(skill, manifest, run.profile, run.origin, host=run.host, job=run.job)
        if parent is None:
            event.conversation, event.project = run.conversation, run.project
        else:
            event.parent, event.follows, event.detached = (
                tree.ids[parent],
                run.follows,
                run.detached,
            )
            # Only whether it had a lane of its own matters, for the limit on depth.
            event.lane = None if parent.lane == run.lane and not run.detached else f"{id(run)}"
        tree.ids[run] = self._ask(tree, request, event).run

    def _policy(self, run: PastRun) -> tuple[str | None, Manifest]:
        if run.skill is None:
            return None, Manifest()
        place = Place(host=run.host, profile=run.profile, workdir=run.project)
        skill, manifest = self._policies.find(run.skill, place, run.tier)
        return skill, structs.replace(manifest, priority=None, writes_to=())

    def _spend(self, tree: _Tree, request: Request, spend: Spend) -> None:
        """The checkpoint counts one call, and the charge brings the rest."""
        run, is_model_call = request.run, spend.model_calls > 0
        is_tool_call = spend.tool_calls > 0 and not is_model_call
        checkpoint = events.Checkpoint(tree.ids[run], is_tool_call)
        if is_model_call:
            checkpoint.reserve, checkpoint.provider, checkpoint.model = {}, run.provider, run.model
        self._ask(tree, request, checkpoint)
        if run in tree.stops:
            return
        rest = structs.replace(
            spend,
            tool_calls=spend.tool_calls - is_tool_call,
            model_calls=spend.model_calls - is_model_call,
        )
        if rest != Spend():
            self._ask(tree, request, events.Charge(tree.ids[run], _call(run, rest)))
        tree.charged.setdefault(run, Spend()).add(spend)

    def _ask(self, tree: _Tree, request: Request, event: events.Event) -> Answer:
        answer = self._kernel.handle(event, request.at_ms)[-1]
        assert isinstance(answer, Answer)
        if (answer.verdict == "stop" and answer.reason != "finished") or answer.reason in _PARKED:
            tree.stops.setdefault(request.run, answer)
        return answer


def _call(run: PastRun, spend: Spend) -> Call:
    """Each of the run's other models has its part of every call."""
    share = spend.billed_tokens, run.used.billed_tokens
    others = tuple(
        Call(scaled(part, *share), model=model, provider=run.provider)
        for model, part in (run.models or {}).items()
        if model != run.model
    )
    if others:
        spend = beyond(spend, total_of(other.spend for other in others))
    return Call(spend, model=run.model, provider=run.provider, side_calls=others)


def _outcome(run: PastRun, tree: _Tree) -> Outcome:
    """What counts towards a job's failures in a row."""
    if run in tree.stops:
        return "cancelled"
    return "ok" if run.is_good else "cancelled" if run.outcome == "cancelled" else "error"


def _was_refused(run: PastRun) -> bool:
    return run.outcome in _CUT_SHORT and run.used == Spend() and not (run.children or run.wall_ms)


def _ended(run: PastRun) -> str:
    return timestamp(plausible(end_ms_of(run)) / 1000)


def _without_contention(config: Config) -> Config:
    return structs.replace(
        config,
        mode="enforce",
        slots=None,
        provider_limits=(),
        caps=tuple(structs.replace(cap, scope="local") for cap in config.caps),
        lease_seconds=FOR_EVER_SECONDS,
        stop_grace_seconds=FOR_EVER_SECONDS,
    )
