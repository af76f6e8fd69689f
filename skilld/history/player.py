"""Puts past turns to a kernel that only observes, which gives the lines that live work would."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import merge
from operator import itemgetter
from typing import Final

from msgspec import structs

from skilld.config import BudgetSection, Config
from skilld.history.policies import FOR_EVER_SECONDS, Policies
from skilld.history.reading import clean_name
from skilld.history.spends import MAX_HOST_USD, weight_of
from skilld.history.steps import Load, ModelCall, Prompt, Step, ToolCall
from skilld.history.turns import HashedResult, Turn
from skilld.kernel.core import Kernel
from skilld.kernel.events import Ended
from skilld.kernel.stored import take_changes
from skilld.kernel.turns import events, frames
from skilld.kernel.turns.state import Place, Skill
from skilld.model import UNLIMITED, Call, Record
from skilld.pricing.calls import price_call, quote_for
from skilld.pricing.prices import Prices
from skilld.pricing.usage import read_usage
from skilld.projects import project_of
from skilld.protocol import ModelUse
from skilld.timestamps import timestamp

# Long enough for the kernel to forget the runs that have ended.
_BETWEEN_TURNS_MS: Final = 660_000
_WOULD_STOP: Final = "Would have been stopped: "


class _End(Step):
    pass


@dataclass(eq=False)
class _Open:
    """A turn that is being played."""

    turn: Turn
    statement: events.Statement
    reports: list[events.Report] = field(default_factory=list)
    lines: list[Record] = field(default_factory=list)
    runs: int = 0
    # What the kernel said of its loop, if it is one.
    finding: str | None = None


_Moment = tuple[int, _Open, Step]


class Player:
    def __init__(self, host: str, policies: Policies, prices: Prices) -> None:
        self._host, self._policies, self._prices = host, policies, prices
        self._kernel = Kernel(_only_watching(policies.config))
        self._serial = 0
        # The history's time less the kernel's, whose clock cannot go back for the next chat.
        self._offset_ms = 0
        # By the kernel's id: each run's turn, and the id that it has in every import.
        self._runs: dict[str, tuple[_Open, str]] = {}

    def play(self, turn: Turn) -> Iterator[tuple[Turn, list[Record]]]:
        """The turn and those of its subagents, each with its lines, in the order of their ends."""
        board = self._kernel.board
        self._offset_ms = turn.start_ms - board.now_ms - _BETWEEN_TURNS_MS
        for at_ms, playing, step in self._moments(turn, turn.start_ms, None, is_detached=False):
            if event := self._event(playing, step):
                self._send(playing, event, at_ms)
            if isinstance(step, _End):
                yield playing.turn, playing.lines
        self._runs.clear()
        # Nobody stores them, and untaken they would pile up.
        take_changes(board)

    def _moments(
        self, turn: Turn, start_ms: int, parent: _Open | None, *, is_detached: bool
    ) -> Iterator[_Moment]:
        self._serial += 1
        place = self._place(turn, parent is not None, is_detached)
        above = parent.statement if parent else None
        playing = _Open(turn, events.Statement(f"t{self._serial}", place, parent=above))
        yield start_ms, playing, Prompt(start_ms)
        own = ((step.at_ms, playing, step) for step in turn.steps)
        asked_ms = sorted(call.at_ms for call in turn.calls) if turn.subagents else []
        subagents = [self._delegated(turns, playing, asked_ms) for turns in turn.subagents]
        end = (turn.end_ms, playing, _End(turn.end_ms))
        yield from merge(own, *subagents, [end], key=itemgetter(0))

    def _delegated(
        self, turns: Iterable[Turn], parent: _Open, asked_ms: list[int]
    ) -> Iterator[_Moment]:
        """A subagent was waited for, unless its parent went on or ended while it worked."""
        for number, turn in enumerate(turns):
            start_ms = turn.start_ms
            if number == 0 and not turn.is_side:
                start_ms = min(start_ms, parent.turn.end_ms)
            later = bisect_right(asked_ms, start_ms)
            until_ms = asked_ms[later] if later < len(asked_ms) else parent.turn.end_ms
            is_detached = turn.is_side or turn.end_ms >= until_ms
            yield from self._moments(turn, start_ms, parent, is_detached=is_detached)

    def _place(self, turn: Turn, has_parent: bool, is_detached: bool) -> Place:
        workdir = turn.workdir if turn.workdir and "\0" not in turn.workdir else None
        conversation = turn.conversation or (None if has_parent else turn.lane)
        place = Place(
            # A side call is no new turn of its lane, which would end the one under way.
            lane=None if turn.is_side else turn.lane,
            host=self._host,
            profile=clean_name(turn.profile),
            origin=turn.origin,
            job=turn.job and clean_name(turn.job),
            conversation=conversation and clean_name(conversation),
            workdir=workdir,
            project=workdir and clean_name(project_of(workdir.encode(errors="replace").decode())),
            detached=is_detached,
        )
        carried = turn.carried and self._skill(turn.carried, place)
        return structs.replace(place, carried_skill=carried.name) if carried else place

    def _event(self, playing: _Open, step: Step) -> events.TurnEvent | None:
        """The request that an adapter would make now. What it would only report has to wait."""
        turn, reports = playing.statement, playing.reports
        event: events.TurnEvent = events.PollTurn(turn=turn)
        match step:
            case ToolCall():
                reports.append(events.CalledTool(step.name))
                return None
            case HashedResult():
                reports.append(events.Returned(step.result))
                return None
            case ModelCall(is_side=False):
                playing.reports = [events.Used(self._priced(step))]
                return events.AskModel(turn=turn, reports=tuple(reports))
            case ModelCall():
                reports.append(events.Used(self._priced(step)))
            case Load() if skill := self._skill(step, turn.place):
                reports.append(events.Loaded(skill))
            case _End():
                event = events.EndTurn(turn=turn)
                event.outcome = "cancelled" if playing.turn.is_interrupted else "ok"
        event.reports, playing.reports = tuple(reports), []
        return event

    def _priced(self, step: ModelCall) -> Call:
        config, host_usd, is_estimated = self._policies.config, step.host_cost_usd, step.estimated
        if step.host_rate and not quote_for(step.model, step.provider, self._prices, config):
            host_usd, is_estimated = step.host_rate * weight_of(read_usage(step.usage)), True
        use = ModelUse(
            usage=step.usage,
            model=step.model,
            provider=step.provider,
            host_cost_usd=host_usd if host_usd and 0 < host_usd <= MAX_HOST_USD else None,
            subscription=step.subscription,
            estimated=is_estimated,
            tokens=step.tokens,
        )
        call = price_call(use, self._prices, config, step.at_ms / 1000)
        call.is_side = step.is_side
        return call

    def _skill(self, load: Load, place: Place) -> Skill | None:
        name = clean_name(load.skill or "") or self._policies.name_of_file(load.path, place)
        if not name:
            return None
        name, manifest = self._policies.find(name, place)
        manifest = structs.replace(manifest, budget=UNLIMITED, writes_to=())
        return Skill(name, manifest, pasted_tokens=load.pasted_tokens)

    def _send(self, playing: _Open, event: events.TurnEvent, at_ms: int) -> None:
        effects = self._kernel.handle(event, at_ms - self._offset_ms)
        self._watch(playing)
        for effect in effects:
            if isinstance(effect, Ended):
                self._keep(effect.record, playing)

    def _watch(self, playing: _Open) -> None:
        """Name the turn's new runs, and have all of them add up what follows a loop."""
        board = self._kernel.board
        turn = board.turns.get(playing.statement.id)
        runs = frames.runs(board, turn) if turn else []
        looping = next((run for run in runs if run.would_stop == "loop"), None)
        if looping and playing.finding is None:
            told = (line for _, line in reversed(looping.story) if line.startswith(_WOULD_STOP))
            playing.finding = next(told, "").removeprefix(_WOULD_STOP)
        for run in runs:
            self._named(run.id, playing)
            # A run notes only its first stop, and one for a deferral must not hide a loop.
            run.would_stop = None if playing.finding is None else "loop"

    def _named(self, run: str, playing: _Open) -> tuple[_Open, str]:
        if run not in self._runs:
            key = playing.turn.key
            self._runs[run] = playing, f"{key}-{playing.runs}" if playing.runs else key
            playing.runs += 1
        return self._runs[run]

    def _keep(self, line: Record, asking: _Open) -> None:
        playing, line.run = self._named(line.run, asking)
        turn = playing.turn
        line.t = timestamp((self._kernel.board.now_ms + self._offset_ms) / 1000)
        line.parent = self._in_ledger(line.parent)
        line.sponsor = line.parent and line.sponsor and (self._in_ledger(line.sponsor) or "")
        line.lane, line.would_wait = turn.lane, None
        line.estimated = line.estimated or turn.is_estimated
        if line.source != "late":
            line.source = "import"
        if line.would_stop != "loop":
            line.would_stop, line.would_save_tokens, line.would_save_usd = None, 0, 0.0
        elif line.skill is None:
            line.message = playing.finding or None
        playing.lines.append(line)

    def _in_ledger(self, run: str | None) -> str | None:
        """A run that was governed live has some other id there."""
        playing, name = self._runs.get(run or "", (None, None))
        return None if playing is None or playing.turn.is_counted else name


def _only_watching(config: Config) -> Config:
    """What shapes a line or finds a loop, and no other limit."""
    return Config(
        mode="observe",
        lease_seconds=FOR_EVER_SECONDS,
        max_depth=10**9,
        max_descendants=10**9,
        max_repeats=config.max_repeats,
        loops=config.loops,
        origins={
            name: structs.replace(origin, budget=BudgetSection())
            for name, origin in config.origins.items()
        },
        profiles=config.profiles,
        subscriptions=config.subscriptions,
    )
