"""The methods with which operators look and steer."""

from collections.abc import Callable
from typing import Final

from skilld import __version__, protocol
from skilld.daemon.driver import Driver
from skilld.daemon.rpc import Method, Request, Wait, awaited
from skilld.daemon.slices import SLICE_SIZE, Pieces, json_array, json_object
from skilld.kernel import events, views
from skilld.kernel.amounts import limits_of
from skilld.model import Answer, Budget, PauseRule, QuotaReading
from skilld.protocol import ProtocolError
from skilld.protocol.status import Explanation

MAX_PAUSES: Final = 1000


class OperatorMethods:
    def __init__(
        self,
        driver: Driver,
        health: Callable[[], dict[str, list[str]]],
        refresh_fleet: Wait | None,
    ) -> None:
        self._driver, self._health, self._refresh_fleet = driver, health, refresh_fleet
        self.methods = {
            "hello": Method(protocol.Params, self._hello),
            "explain": Method(protocol.OfRun, self._explain),
            "kill": Method(protocol.OfRun, self._kill),
            "renice": Method(protocol.Renice, self._renice),
            "extend": Method(protocol.Extend, self._extend),
            "pause": Method(protocol.Pause, self._pause),
            "resume": Method(protocol.Pause, self._resume),
            "quota": Method(protocol.Quota, self._quota),
            "caps": awaited(protocol.Params, self._caps),
            "adjust_cap": awaited(protocol.AdjustCap, self._adjust_cap),
        }

    def _hello(self, *_: object) -> dict[str, object]:
        config = self._driver.config
        return {
            "protocol": protocol.PROTOCOL,
            "features": protocol.FEATURES,
            "version": __version__,
            "mode": config.mode,
            "lease_seconds": config.lease_seconds,
            "slots": config.slots,
            **self._health(),
        }

    def _explain(self, params: protocol.OfRun, _: Request) -> Explanation:
        self._driver.catch_up()
        return views.explain(self._driver.board, params.run)

    def _kill(self, params: protocol.OfRun, _: Request) -> Answer:
        return self._driver.ask(events.Kill(params.run))

    def _renice(self, params: protocol.Renice, _: Request) -> Answer:
        return self._driver.ask(events.Renice(params.run, params.priority))

    def _extend(self, params: protocol.Extend, _: Request) -> Answer:
        extra = Budget(
            params.tokens,
            params.tool_calls,
            params.wall_seconds,
            params.model_calls,
            params.cost_usd,
            params.billed_tokens,
        )
        return self._driver.ask(events.Extend(params.run, limits_of(extra)))

    def _pause(self, params: protocol.Pause, _: Request) -> dict[str, list[PauseRule]]:
        if len(self._driver.board.pauses) >= MAX_PAUSES:
            message = f"There are {MAX_PAUSES:,} pauses already. Resume some, or use a glob."
            raise ProtocolError(protocol.INVALID_PARAMS, message)
        self._driver.tell(events.Pause(PauseRule(params.origin, params.profile, params.job)))
        return {"pauses": self._driver.board.pauses}

    def _resume(self, params: protocol.Pause, _: Request) -> dict[str, list[PauseRule]]:
        self._driver.tell(events.Resume(PauseRule(params.origin, params.profile, params.job)))
        return {"pauses": self._driver.board.pauses}

    def _quota(self, params: protocol.Quota, _: Request) -> dict[str, list[QuotaReading]]:
        reading = params.provider, params.window, params.used_percent, params.resets_in_ms
        self._driver.tell(events.Quota(*reading))
        return {"quotas": self._driver.board.quotas}

    async def _caps(self, _: protocol.Params) -> Pieces:
        if self._refresh_fleet:
            await self._refresh_fleet()
        return await self._accounts()

    async def _accounts(self) -> Pieces:
        self._driver.catch_up()
        self._driver.commit()
        return json_object({"caps": await json_array(views.caps(self._driver.board, SLICE_SIZE))})

    async def _adjust_cap(self, params: protocol.AdjustCap) -> Pieces:
        if self._refresh_fleet:
            await self._refresh_fleet()
        caps = self._driver.board.caps.sections
        if params.name not in caps:
            known = ", ".join(caps) or "none"
            message = f"There is no cap `{params.name}`. The caps are: {known}."
            raise ProtocolError(protocol.INVALID_PARAMS, message)
        for field in ("tokens", "billed_tokens", "cost_usd", "model_calls"):
            if getattr(params, field) and getattr(caps[params.name], f"max_{field}") is None:
                message = f"The cap `{params.name}` has no max_{field} to raise."
                raise ProtocolError(protocol.INVALID_PARAMS, message)
        extra = Budget(
            max_tokens=params.tokens,
            max_billed_tokens=params.billed_tokens,
            max_cost_usd=params.cost_usd,
            max_model_calls=params.model_calls,
        )
        self._driver.tell(
            events.AdjustCap(params.name, params.each, params.reset, limits_of(extra))
        )
        return await self._accounts()
