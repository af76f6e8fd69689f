"""Puts past runs to the real kernel again, under another policy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Final

from msgspec import structs

from skilld.config import Config
from skilld.daemon.clock import Windows, windows_at
from skilld.history.past import PastRun
from skilld.history.policies import Policies
from skilld.history.reading import plausible
from skilld.history.schedule import Schedule, Step
from skilld.history.spends import beyond, total_of
from skilld.hosts import host_of_lane
from skilld.kernel import events
from skilld.kernel.core import Kernel
from skilld.kernel.stored import take_changes
from skilld.kernel.turns.state import Place
from skilld.model import Answer, Manifest, Spend

# Past clients did not go silent, and none is kept waiting, so these timers must never fire.
_FOR_EVER_SECONDS: Final = 10**15
# Long enough for the kernel to forget the runs that have ended.
_BETWEEN_TREES_MS: Final = 3_600_000
_CUT_SHORT: Final = ("budget_exceeded", "cycle", "refused")


@dataclass
class Stopped:
    """A run that the policy would have stopped or not started, and the spend so saved."""

    run: PastRun
    reason: str
    message: str
    budget_field: str | None
    saved: Spend


@dataclass
class Replay:
    runs: int = 0
    spent: Spend = field(default_factory=Spend)
    stopped: list[Stopped] = field(default_factory=list)
    estimated_runs: int = 0
    # Stopped or refused at the time, so what they would have gone on to spend is unknown.
    runs_cut_short: int = 0

    @property
    def saved(self) -> Spend:
        return total_of(stopped.saved for stopped in self.stopped)


def replay(roots: list[PastRun], policies: Policies, advance: Callable[[int], object]) -> Replay:
    """Trees are replayed one at a time, so budgets and caps apply, and slots and locks do not."""
    result, driver = Replay(), _Driver(policies)
    for root in roots:
        for run in root.tree():
            result.runs += 1
            result.spent.add(run.spend)
            result.estimated_runs += run.estimated
            result.runs_cut_short += run.outcome in _CUT_SHORT
        result.stopped += driver.play(root)
        advance(1)
    return result


class _Driver:
    def __init__(self, policies: Policies) -> None:
        self._policies = policies
        self._config = _without_contention(policies.config)
        self._kernel = Kernel(self._config)
        self._now_ms = 0
        self._windows: Windows | None = None
        self._live: dict[PastRun, str] = {}
        self._parents: dict[PastRun, PastRun] = {}
        self._charged: dict[PastRun, Spend] = {}
        self._stops: dict[PastRun, Answer] = {}

    def play(self, root: PastRun) -> list[Stopped]:
        # A trial with each run's spend in one piece is quick, but would count towards caps.
        if not self._config.caps and not self._play(root, Schedule(fine=False)):
            return []
        return self._play(root, Schedule(fine=True))

    def _play(self, root: PastRun, schedule: Schedule) -> list[Stopped]:
        runs = list(root.tree())
        self._parents = {child: run for run in runs for child in run.children}
        self._charged, self._stops, self._live = {run: Spend() for run in runs}, {}, {}
        # The kernel's clock never runs back, although trees overlap in history.
        start_ms = self._now_ms + _BETWEEN_TREES_MS
        offset_ms = root.end_ms - root.wall_ms - start_ms
        self._kernel.handle(events.Tick(), start_ms)
        for step in schedule.steps(root, start_ms):
            self._now_ms = step.at_ms
            if self._config.caps:
                self._turn_calendar(plausible(step.at_ms + offset_ms) / 1000)
            self._take(step)
        # Nobody stores them, and untaken they would pile up.
        take_changes(self._kernel.board)
        return [self._stopped(run) for run in runs if run in self._stops]

    def _turn_calendar(self, unix_seconds: float) -> None:
        """Only forwards: the kernel keeps just the current window and the one before."""
        if self._windows is None or unix_seconds >= self._windows.end_seconds:
            self._windows = windows_at(unix_seconds, self._config)
            self._kernel.handle(self._windows.calendar, self._now_ms)

    def _take(self, step: Step) -> None:
        run = step.run
        if step.kind == "admit":
            self._admit(run)
        elif run not in self._live:
            return
        elif step.spend is None:
            self._ask(run, events.Finish(self._live[run]))
        elif run not in self._stops:
            self._spend(run, self._live[run], step.spend)

    def _admit(self, run: PastRun) -> None:
        parent = self._parents.get(run)
        if _was_refused(run):
            return
        if parent in self._stops:
            self._stops[run] = self._stops[parent]
            return
        skill, manifest = self._policy(run)
        # Only whether it had a lane of its own matters, for the limit on depth.
        shares_lane = parent is not None and parent.lane == run.lane and not run.detached
        event = events.Admit(
            skill,
            manifest,
            run.profile,
            run.origin,
            lane=None if shares_lane else f"lane {id(run)}",
            parent=None if parent is None else self._live[parent],
            follows=run.follows and parent is not None,
            detached=run.detached and parent is not None,
        )
        answer = self._ask(run, event)
        if answer.state != "done":
            self._live[run] = answer.run

    def _policy(self, run: PastRun) -> tuple[str | None, Manifest]:
        if run.skill is None:
            return None, Manifest()
        skill, manifest = self._policies.find(
            run.skill, Place(host=host_of_lane(run.lane), profile=run.profile), run.tier
        )
        return skill, structs.replace(manifest, priority=None, writes_to=())

    def _spend(self, run: PastRun, run_id: str, spend: Spend) -> None:
        """The checkpoint counts one call, and the charge brings the rest."""
        is_model_call = spend.model_calls > 0
        is_tool_call = spend.tool_calls > 0 and not is_model_call
        checkpoint = events.Checkpoint(
            run_id, tool=is_tool_call, reserve={} if is_model_call else None
        )
        if self._ask(run, checkpoint).verdict == "stop":
            return
        rest = beyond(spend, Spend(tool_calls=int(is_tool_call), model_calls=int(is_model_call)))
        if rest != Spend():
            self._ask(run, events.Charge(run_id, events.Call(rest)))
        self._charged[run].add(spend)

    def _ask(self, run: PastRun, event: events.Event) -> Answer:
        answer = self._kernel.handle(event, self._now_ms)[-1]
        assert isinstance(answer, Answer)
        if answer.verdict == "stop" and answer.reason != "finished":
            self._stops.setdefault(run, answer)
        return answer

    def _stopped(self, run: PastRun) -> Stopped:
        saved = beyond(run.spend, self._charged[run])
        answer = self._stops[run]
        return Stopped(run, answer.reason or "", answer.message or "", answer.budget_field, saved)


def _was_refused(run: PastRun) -> bool:
    return run.outcome in _CUT_SHORT and run.spend == Spend() and not (run.children or run.wall_ms)


def _without_contention(config: Config) -> Config:
    return structs.replace(
        config,
        mode="enforce",
        slots=None,
        caps=tuple(structs.replace(cap, scope="local") for cap in config.caps),
        lease_seconds=_FOR_EVER_SECONDS,
        stop_grace_seconds=_FOR_EVER_SECONDS,
    )
