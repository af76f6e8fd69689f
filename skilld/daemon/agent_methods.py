"""The methods that agents call: each translates its request into one kernel event."""

import time
from typing import Final

from msgspec import structs

from skilld import protocol
from skilld.daemon import lock_paths
from skilld.daemon.driver import Driver
from skilld.daemon.holds import Holds
from skilld.daemon.pricing import Pricing
from skilld.daemon.rpc import Method, Request
from skilld.daemon.skills import Skills
from skilld.daemon.ties import Ties
from skilld.kernel import events
from skilld.kernel.run import Ending
from skilld.model import Answer, Manifest, Record, host_of_lane
from skilld.protocol import ProtocolError
from skilld.timestamps import timestamp

MAX_HEARD_PROFILES: Final = 1000


class AgentMethods:
    """
    Attributes:
        heard: for each profile, the monotonic time at which it last admitted a run.
    """

    def __init__(
        self, driver: Driver, skills: Skills, pricing: Pricing, holds: Holds, ties: Ties
    ) -> None:
        self.heard: dict[str, float] = {}
        # The host of each run whose lane does not show it.
        self._hosts: dict[str, str] = {}
        self._driver, self._skills, self._pricing = driver, skills, pricing
        self._holds, self._ties = holds, ties
        self.methods = {
            "admit": Method(protocol.Admit, self._admit, skills.before_admit),
            "resolve": Method(protocol.Resolve, self._resolve, skills.before_admit),
            "checkpoint": Method(protocol.Checkpoint, self._checkpoint),
            "charge": Method(protocol.Charge, self._charge, pricing.before_charge),
            "renew": Method(protocol.Renew, self._renew),
            "acquire": Method(protocol.Locks, self._acquire),
            "release": Method(protocol.Locks, self._release),
            "finish": Method(protocol.Finish, self._finish),
        }

    def _admit(self, params: protocol.Admit, request: Request) -> object:
        host = self._host(params)
        event = self._admit_event(params, host)
        answer = self._driver.ask(event)
        if host is not None and not answer.read:
            self._remember_host(answer.run, host)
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

    def _resolve(self, params: protocol.Resolve, _: Request) -> dict[str, str]:
        profile, workdir = self._place(params)
        return {"skill": self._skills.own_name(params.skill, profile, workdir, self._host(params))}

    def _place(self, params: protocol.Admit | protocol.Resolve) -> tuple[str, str | None]:
        """The profile and the workdir, which are the parent's unless given."""
        if params.workdir is not None and (params.workdir[0] != "/" or "\0" in params.workdir):
            raise ProtocolError(protocol.INVALID_PARAMS, "`workdir` must be an absolute path.")
        parent = None if params.parent is None else self._driver.board.live(params.parent)
        profile = params.profile or (parent.profile if parent else "default")
        return profile, params.workdir or (parent.workdir if parent else None)

    def _host(self, params: protocol.Admit | protocol.Resolve) -> str | None:
        """The host given, else the lane's, else the parent's, unless another profile is named."""
        host = params.host or host_of_lane(params.lane)
        profile, run_id = params.profile, params.parent
        while host is None and run_id and (run := self._driver.board.live(run_id)):
            if profile not in (None, run.profile):
                break
            host = self._hosts.get(run.id) or host_of_lane(run.lane)
            profile, run_id = run.profile, run.parent
        return host

    def _remember_host(self, run_id: str, host: str) -> None:
        runs = self._driver.board.runs
        if run_id in runs and host != host_of_lane(runs[run_id].lane):
            self._hosts[run_id] = host
            if len(self._hosts) > 2 * len(runs):
                self._hosts = {live: self._hosts[live] for live in self._hosts if live in runs}

    def _admit_event(self, params: protocol.Admit, host: str | None) -> events.Admit:
        profile, workdir = self._place(params)
        if profile in self.heard or len(self.heard) < MAX_HEARD_PROFILES:
            self.heard[profile] = time.monotonic()
        skill, manifest, cycle = self._skills.policy(params.skill, profile, workdir, host)
        carried = params.carried_skill
        return events.Admit(
            skill,
            self._with_resolved_paths(manifest, workdir) if manifest.writes_to else manifest,
            params.profile,
            params.origin,
            params.lane,
            params.workdir,
            params.parent,
            params.follows,
            params.detached,
            params.load,
            params.pasted_tokens,
            carried and self._skills.own_name(carried, profile, workdir, host),
            cycle,
            params.key,
        )

    def _with_resolved_paths(self, manifest: Manifest, workdir: str | None) -> Manifest:
        paths = lock_paths.resolve(manifest.writes_to, workdir, self._driver.config.lock_root)
        return structs.replace(manifest, writes_to=paths)

    def _checkpoint(self, params: protocol.Checkpoint, request: Request) -> object:
        reservation = self._pricing.reservation(params)
        is_tool = params.tool is not None
        event = events.Checkpoint(
            params.run, is_tool, reservation, params.key, params.provider, params.model
        )
        return self._holds.answer(request, self._driver.ask(event), event, params.wait_ms)

    def _charge(self, params: protocol.Charge, _: Request) -> Answer:
        call = self._pricing.call(params)
        event = events.Charge(
            params.run, call, params.fingerprint, params.key, params.provider, params.retry_after_ms
        )
        return self._driver.ask(event)

    def _renew(self, params: protocol.Renew, request: Request) -> object:
        answer = self._driver.ask(events.Renew(params.run, params.approval))
        if params.pid is not None and answer.state != "done":
            self._ties.to_process(params.run, params.pid, request.connection)
        return self._holds.answer(request, answer, events.Renew(params.run), params.wait_ms)

    def _acquire(self, params: protocol.Locks, request: Request) -> object:
        event = events.Acquire(params.run, self._paths(params))
        return self._holds.answer(request, self._driver.ask(event), event, params.wait_ms)

    def _release(self, params: protocol.Locks, request: Request) -> object:
        paths = self._paths(params)
        self._holds.withdraw(params.run, paths)
        answer = self._driver.ask(events.Release(params.run, paths))
        return self._holds.answer(request, answer, events.Poll(params.run), params.wait_ms)

    def _paths(self, params: protocol.Locks) -> tuple[str, ...]:
        run = self._driver.board.live(params.run)
        workdir = run.workdir if run else None
        return lock_paths.resolve(params.paths, workdir, self._driver.config.lock_root)

    def _finish(self, params: protocol.Finish, _: Request) -> Record:
        self._driver.tell(events.Finish(params.run, params.outcome, params.partial))
        ending = self._driver.board.find(params.run)
        assert isinstance(ending, Ending)
        # A deferred run has no ledger line, and so was never given a time.
        ending.record.t = ending.record.t or timestamp(time.time())
        return ending.record
