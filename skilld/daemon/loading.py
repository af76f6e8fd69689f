"""`plan` and `activate`. They read files and search, so their work is done on a thread."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Final, TypeVar

import msgspec
import trio
from msgspec import Raw

from skilld import protocol
from skilld.catalog.library import Catalog
from skilld.catalog.loading.activation import activate
from skilld.catalog.loading.lane import Lane
from skilld.catalog.loading.lanes import Lanes, Seat
from skilld.catalog.loading.observing import observed
from skilld.catalog.loading.results import Activation, Load, Plan
from skilld.daemon.driver import Driver
from skilld.daemon.rpc import Method, awaited, when_ready
from skilld.daemon.skills import Skills
from skilld.hosts import host_of_lane
from skilld.kernel.turns.state import Place
from skilld.model import DEFAULT_PROFILE, Tier
from skilld.protocol import ProtocolError
from skilld.protocol.loading import ActivateParams, OfLane, PlanParams

MAX_MEASURED_PROFILES: Final = 100
MAX_LOGGED_WARNINGS: Final = 100

Result = TypeVar("Result")

log = logging.getLogger("skilld")


class Loading:
    def __init__(self, driver: Driver, skills: Skills) -> None:
        self._driver, self._skills = driver, skills
        self._lanes = Lanes()
        self._one_at_a_time = trio.Lock()
        self._latest_tokens: dict[str, Counter[tuple[Tier, Load]]] = {}
        self._logged: set[str] = set()
        self.methods = {
            "plan": _awaited(PlanParams, self._plan),
            "activate": _awaited(ActivateParams, self._activate),
        }

    async def forget_idle_lanes(self) -> None:
        self._lanes.forget_idle(trio.current_time())

    def prompt_tokens(self) -> dict[tuple[str, Tier, Load], int]:
        """The estimated tokens of each profile's latest plan, by profile, tier and load."""
        return {
            (profile, tier, load): tokens
            for profile, counts in self._latest_tokens.items()
            for (tier, load), tokens in counts.items()
        }

    async def _plan(self, params: PlanParams) -> Plan:
        await self._look_at_disk(params)
        async with self._one_at_a_time:
            lane, profile, *_ = await self._take_seat(params, new_snapshot=True)
            config = self._driver.config
            lane.describe(params.transport, params.tools)
            plan = await _on_thread(lane.plan, config, params.prompt, params.loaded)
            if config.mode == "observe":
                plan = await _on_thread(observed, plan, lane.snapshot)
            self._measure(profile, plan)
            self._warn_once(profile, lane.bodies.meta_overflow(config))
        return plan

    async def _activate(self, params: ActivateParams) -> Activation:
        config = self._driver.config
        is_observing = config.mode == "observe"
        if is_observing or self._lanes.find(params.lane, trio.current_time()) is None:
            await self._look_at_disk(params)
        async with self._one_at_a_time:
            lane = (await self._take_seat(params, new_snapshot=is_observing)).lane
            lane.hold(params.loaded)
            return await _on_thread(activate, lane, params.skill, params.explicit, config)

    def _place(self, params: OfLane) -> tuple[Place, Seat | None]:
        """With the lane's earlier seat, which fills in what the request leaves out."""
        earlier = self._lanes.find(params.lane, trio.current_time())
        host = params.host or (earlier.host if earlier else host_of_lane(params.lane))
        if earlier and (host != earlier.host or params.profile not in (None, earlier.profile)):
            earlier = None
        profile = params.profile or (earlier.profile if earlier else DEFAULT_PROFILE)
        workdir = params.workdir or (earlier.workdir if earlier else None)
        return Place(host=host, profile=profile, workdir=workdir), earlier

    async def _take_seat(self, params: OfLane, new_snapshot: bool) -> Seat:
        place, earlier = self._place(params)
        if earlier is not None and not new_snapshot:
            snapshot = earlier.lane.snapshot
        else:
            snapshot = self._lanes.snapshot_of(await self._catalog(place))
        lane, profile = (
            earlier.lane if earlier else Lane(snapshot),
            place.profile or DEFAULT_PROFILE,
        )
        lane.snapshot = snapshot
        seat = Seat(lane, profile, place.host, place.workdir, trio.current_time())
        self._lanes.keep(params.lane, seat)
        return seat

    async def _look_at_disk(self, params: OfLane) -> None:
        """A snapshot must include an edit made just before it."""
        place, _ = self._place(params)
        # The other half of the client's time is for the work that follows.
        with trio.move_on_after(params.wait_ms / 1000 / 2):
            await self._skills.look_now(place)
        # A first reading is waited for here, where it keeps no other lane waiting.
        await self._catalog(place)

    async def _catalog(self, place: Place) -> Catalog:
        return await when_ready(
            self._driver, partial(self._skills.catalog, place, may_be_stale=True)
        )

    def _measure(self, profile: str, plan: Plan) -> None:
        if profile in self._latest_tokens or len(self._latest_tokens) < MAX_MEASURED_PROFILES:
            counts = self._latest_tokens[profile] = Counter()
            for entry in plan.skills:
                if entry.load != "hidden":
                    counts[entry.tier, entry.load] += entry.estimated_tokens

    def _warn_once(self, profile: str, warning: str | None) -> None:
        if warning and warning not in self._logged and len(self._logged) < MAX_LOGGED_WARNINGS:
            self._logged.add(warning)
            log.warning("Profile %r: %r", profile, warning)


async def _on_thread(work: Callable[..., Result], *arguments: object) -> Result:
    return await trio.to_thread.run_sync(work, *arguments, abandon_on_cancel=True)


def _awaited(params_type: type[OfLane], work: Callable[[Any], Awaitable[object]]) -> Method:
    async def guarded(params: OfLane) -> Raw:
        try:
            return Raw(msgspec.json.encode(await work(params)))
        except Exception:
            # No run depends on a lane's snapshot, so the daemon can go on without this one.
            log.exception("Could not load skills for the lane %r.", params.lane)
            message = "The skills could not be loaded; the daemon's log has the cause."
            raise ProtocolError(protocol.INTERNAL_ERROR, message) from None

    return awaited(params_type, guarded)
