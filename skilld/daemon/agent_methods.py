"""The methods that agents call: each translates its request into one kernel event."""

import time
from functools import partial
from typing import Final

import trio

from skilld import protocol
from skilld.catalog import lock_paths
from skilld.daemon.driver import Driver
from skilld.daemon.holds import Holds
from skilld.daemon.places import Places
from skilld.daemon.pricing import Pricing
from skilld.daemon.rpc import Method, Request
from skilld.daemon.skills import Skills
from skilld.daemon.ties import Ties
from skilld.kernel import events
from skilld.kernel.run import Ending
from skilld.kernel.turns.state import admit_event
from skilld.model import Answer, Record
from skilld.timestamps import timestamp

# Each folder in a path is looked up on the disk. A request with more is resolved in a thread.
MAX_FOLDERS_ON_LOOP: Final = 256


class AgentMethods:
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
            "admit": Method(protocol.Admit, self._admit),
            "resolve": Method(protocol.Resolve, self._resolve),
            "checkpoint": Method(protocol.Checkpoint, self._checkpoint),
            "charge": Method(protocol.Charge, self._charge, pricing.before_charge),
            "renew": Method(protocol.Renew, self._renew),
            "acquire": Method(protocol.Locks, self._acquire, work=self._resolved),
            "release": Method(protocol.Locks, self._release, work=self._resolved),
            "finish": Method(protocol.Finish, self._finish),
        }

    def _admit(self, params: protocol.Admit, request: Request) -> object:
        event = self._admit_event(params)
        answer = self._driver.ask(event)
        if event.skill != params.skill:
            answer.skill = event.skill
        if answer.state != "done" and not answer.read:
            if params.tied:
                self._ties.to_connection(answer.run, request.connection)
            elif params.pid is not None:
                self._ties.to_process(answer.run, params.pid, request.connection)
        if answer.verdict != "wait":
            return answer
        return self._holds.answer(request, answer, events.Poll(answer.run), params.wait_ms)

    def _admit_event(self, params: protocol.Admit) -> events.Admit:
        place = self._places.of_run(params)
        event = admit_event(place, self._skills.find(params.skill, None, place))
        # Only the kernel remembers the profile of a parent that has ended.
        event.profile, event.parent, event.key = params.profile, params.parent, params.key
        event.follows, event.detached = params.follows, params.detached
        event.load, event.pasted_tokens = params.load, params.pasted_tokens
        return event

    def _resolve(self, params: protocol.Resolve, _: Request) -> dict[str, str]:
        place = self._places.of(params, self._driver.board.live(params.parent or ""))
        return {"skill": self._skills.catalog(place).own_name(params.skill)}

    def _checkpoint(self, params: protocol.Checkpoint, request: Request) -> object:
        is_tool = params.tool is not None
        event = events.Checkpoint(
            params.run, is_tool, None, params.key, params.provider, params.model, params.tool
        )
        if params.reserve is not None:
            event.reserve, event.price = self._pricing.estimate(params.reserve, params)
        return self._holds.answer(request, self._driver.ask(event), event, params.wait_ms)

    def _charge(self, params: protocol.Charge, _: Request) -> Answer:
        is_guess = params.estimated and params.usage is None and not params.context_tokens
        if is_guess and (run := self._driver.board.live(params.run)) and (asked := run.reservation):
            # The adapters of 0.1.0 give the size of the prompt only when they ask.
            params.context_tokens = max(asked["billed_tokens"] - asked["tokens"], 0)
        call, result = self._pricing.call_if_any(params), result_of(params)
        event = events.Charge(params.run, call, result, params.key, params.retry_after_ms)
        return self._driver.ask(event)

    def _renew(self, params: protocol.Renew, request: Request) -> object:
        answer = self._driver.ask(events.Renew(params.run, params.approval))
        if params.pid is not None and answer.state != "done":
            self._ties.to_process(params.run, params.pid, request.connection)
        return self._holds.answer(request, answer, events.Renew(params.run), params.wait_ms)

    def _acquire(self, params: protocol.Locks, request: Request) -> object:
        event = events.Acquire(params.run, params.paths)
        return self._holds.answer(request, self._driver.ask(event), event, params.wait_ms)

    def _release(self, params: protocol.Locks, request: Request) -> object:
        self._holds.withdraw(params.run, params.paths)
        answer = self._driver.ask(events.Release(params.run, params.paths))
        return self._holds.answer(request, answer, events.Poll(params.run), params.wait_ms)

    async def _resolved(self, params: protocol.Locks) -> protocol.Locks:
        run = self._driver.board.live(params.run)
        workdir, root = run.workdir if run else None, self._driver.config.lock_root
        resolve = partial(lock_paths.resolve, params.paths, workdir, root)
        folders = sum(f"{workdir}/{path}".count("/") for path in params.paths)
        if folders <= MAX_FOLDERS_ON_LOOP:
            params.paths = resolve()
        else:
            params.paths = await trio.to_thread.run_sync(resolve, abandon_on_cancel=True)
        return params

    def _finish(self, params: protocol.Finish, _: Request) -> Record:
        self._driver.tell(events.Finish(params.run, params.outcome, params.partial))
        ending = self._driver.board.find(params.run)
        assert isinstance(ending, Ending)
        # A deferred run has no ledger line, and so was never given a time.
        ending.record.t = ending.record.t or timestamp(time.time())
        return ending.record


def result_of(params: protocol.Call | protocol.ToolResult) -> events.Result | None:
    if params.fingerprint is None:
        return None
    return events.Result(
        params.fingerprint, params.shape, params.arguments, params.failed, params.duration_ms
    )
