"""The methods that agent loops call: each translates its request into one kernel event."""

import time
from collections.abc import Iterator

from skilld.daemon.agent_methods import result_of
from skilld.daemon.clock import periods_holding, unix_seconds_of
from skilld.daemon.driver import Driver
from skilld.daemon.holds import Holds
from skilld.daemon.places import Places
from skilld.daemon.pricing import Pricing
from skilld.daemon.rpc import Method, Request, Wait
from skilld.daemon.skills import Skills
from skilld.daemon.ties import Ties
from skilld.kernel.turns import events
from skilld.kernel.turns.state import Place
from skilld.model import TurnAnswer
from skilld.protocol import turns
from skilld.timestamps import timestamp


class TurnMethods:
    def __init__(
        self,
        driver: Driver,
        skills: Skills,
        places: Places,
        pricing: Pricing,
        holds: Holds,
        ties: Ties,
    ) -> None:
        self._driver, self._skills, self._places = driver, skills, places
        self._pricing, self._holds, self._ties = pricing, holds, ties
        self.methods = {
            "turn.model": Method(turns.Model, self._model, self.before),
            "turn.tool": Method(turns.Tool, self._tool, self.before),
            "turn.poll": Method(turns.Poll, self._poll, self.before),
            "turn.end": Method(turns.End, self.end, self.before),
        }

    def before(self, params: turns.OfTurn) -> Wait | None:
        """Rates for its usage, if those are still being built."""
        for report in params.reports:
            if type(report) is turns.UsageReport and (wait := self._pricing.before_charge(report)):
                return wait
        return None

    def end(self, params: turns.End, _: Request | None = None) -> TurnAnswer:
        ended_seconds = time.time() if params.t is None else unix_seconds_of(params.t)
        turn = self._statement(params.turn)
        event = events.EndTurn(
            turn=turn,
            reports=tuple(self._reports(params, turn.place, ended_seconds)),
            outcome=params.outcome,
            t=timestamp(ended_seconds),
            wall_ms=params.wall_ms,
        )
        if params.t is not None:
            event.periods = periods_holding(ended_seconds, self._driver.config)
        return self._driver.ask_turn(event)

    def _model(self, params: turns.Model, request: Request) -> object:
        reserve, price = self._pricing.estimate(params.reserve, params)
        event = events.AskModel(
            turn=self._statement(params.turn),
            reserve=reserve,
            provider=params.provider,
            model=params.model,
            price=price,
        )
        return self._ask(event, params, request)

    def _tool(self, params: turns.Tool, request: Request) -> object:
        turn = self._statement(params.turn)
        load = self._skills.find(params.load, params.load_path, turn.place)
        return self._ask(events.AskTool(turn=turn, tool=params.tool, load=load), params, request)

    def _poll(self, params: turns.Poll, request: Request) -> object:
        turn = self._statement(params.turn)
        event = events.PollTurn(turn=turn, idle=params.idle, approval=params.approval)
        return self._ask(event, params, request)

    def _ask(self, event: events.TurnEvent, params: turns.Ask, request: Request) -> object:
        event.key = params.key
        event.reports = tuple(self._reports(params, event.turn.place))
        answer = self._driver.ask_turn(event)
        stated = params.turn
        if (stated.pid or stated.tied) and (turn := self._driver.board.turns.get(stated.id)):
            self._tie(turn.frames[0].run or "", stated, request)
        if not answer.unheard:
            event.reports = ()
        return self._holds.answer(request, answer, event, params.wait_ms)

    def _tie(self, run: str, stated: turns.Statement, request: Request) -> None:
        """A process is the better tie, since its connections may come and go."""
        is_tied = stated.pid and self._ties.to_process(run, stated.pid, request.connection)
        if stated.tied and not is_tied:
            self._ties.to_connection(run, request.connection)

    def _statement(self, stated: turns.Statement) -> events.Statement:
        parent = self._statement(stated.parent) if stated.parent else None
        if turn := self._driver.board.turns.get(stated.id):
            place = turn.place
            if (stated.detached, stated.fork) == (place.detached, place.fork):
                # Its frames stand, and nothing but a change of place could make it open again.
                return events.Statement(stated.id, place, stated.round, (), parent)
        place = self._places.of_turn(stated, parent.place if parent else None)
        skills = (
            self._skills.find(
                skill.name, None, place, 0 if skill.pasted else None, may_be_stale=True
            )
            for skill in stated.skills
        )
        return events.Statement(stated.id, place, stated.round, tuple(filter(None, skills)), parent)

    def _reports(
        self, params: turns.OfTurn, place: Place, unix_seconds: float | None = None
    ) -> Iterator[events.Report]:
        for stated in params.reports:
            if report := self._report(stated, place, unix_seconds):
                report.key, report.after_ms = stated.key, stated.after_ms
                yield report

    def _report(
        self, stated: turns.Report, place: Place, unix_seconds: float | None
    ) -> events.Report | None:
        if type(stated) is turns.UsageReport:
            call = self._pricing.call_or_estimate(stated, unix_seconds)
            call.is_side = stated.side
            return events.Used(call, stated.asked, stated.retry_after_ms)
        if type(stated) is turns.ResultReport:
            result = result_of(stated)
            return events.Returned(result) if result else None
        if type(stated) is turns.LoadReport:
            skill = self._skills.find(stated.skill, stated.path, place, stated.pasted_tokens)
            return events.Loaded(skill) if skill else None
        if type(stated) is turns.ToolReport:
            return events.CalledTool(stated.tool)
        assert type(stated) is turns.DoneReport
        return events.Done(stated.outcome)
