"""`glance` and `chat_status`: how things stand, in figures and in words.

The month's ledger is first read when somebody asks, in a thread, and after that only its new lines.
"""

import threading
from datetime import datetime
from typing import Final

import trio

from skilld.daemon.checkup import Checkup
from skilld.daemon.driver import Driver
from skilld.daemon.notify.inert import inert
from skilld.daemon.rpc import awaited
from skilld.daemon.slices import SLICE_SIZE, in_slices, slices
from skilld.kernel import views
from skilld.protocol.glance import Ask, CapOutlook, Glance, HeldRun, Worded
from skilld.report.glance_text import worded
from skilld.report.outlook import Month, cap_outlooks, gravest_outlooks, now_in
from skilld.report.sums import Amount
from skilld.text import NO_SKILL

LEAST_WAIT_MS: Final = 1000
CHAT_IS_OFF: Final = "This command is off. The operator can set chat_status = true in skilld.toml."


class GlanceMethods:
    def __init__(self, driver: Driver, checkup: Checkup) -> None:
        self.methods = {
            "glance": awaited(Ask, self._glance),
            "chat_status": awaited(Ask, self._chat_status),
        }
        self._driver, self._checkup = driver, checkup
        self._month: Month | None = None
        self._month_key: object = None
        self._one_at_a_time, self._in_use = trio.Lock(), threading.Lock()

    def close(self) -> None:
        if self._month is not None:
            self._month.feed.close()

    async def _chat_status(self, params: Ask) -> dict[str, object]:
        if not self._driver.config.chat_status:
            return {"enabled": False, "text": CHAT_IS_OFF}
        lines = (await self._glance(params)).lines
        return {"enabled": True, "text": "\n".join(map(inert, lines))}

    async def _glance(self, params: Ask) -> Worded:
        driver, board = self._driver, self._driver.board
        driver.catch_up()
        driver.commit()
        now = now_in(board.config.timezone)
        glance = Glance(now.isoformat(), board.config.mode)
        with trio.move_on_after(max(params.wait_ms, LEAST_WAIT_MS) / 1000):
            async with self._one_at_a_time:
                month = await trio.to_thread.run_sync(
                    self._read, board.config.timezone, now, abandon_on_cancel=True
                )
                month.fill(glance, await self._live(), now)
        glance.live_runs = sum(run.state != "done" for run in board.runs.values())
        glance.caps = await self._cap_outlooks(now)
        rest = views.status_with(board, [], [])
        glance.quotas, glance.pauses = rest.quotas, rest.pauses
        glance.held = [HeldRun(run.id, run.job or run.skill or NO_SKILL) for run in board.held]
        glance.findings[:0] = self._checkup.findings()
        return worded(glance)

    def _read(self, timezone: str | None, now: datetime) -> Month:
        with self._in_use:  # A thread that was too slow for its caller reads on, for the next.
            key = timezone, now.year, now.month
            if self._month is None or key != self._month_key:
                self.close()
                self._month, self._month_key = Month(self._driver.store.folder, timezone, now), key
            self._month.catch_up(now)
            return self._month

    async def _cap_outlooks(self, now: datetime) -> list[CapOutlook]:
        found: list[CapOutlook] = []
        accounts = views.caps(self._driver.board, SLICE_SIZE)
        await in_slices(accounts, lambda some: found.extend(cap_outlooks(some, now)))
        return gravest_outlooks(found)

    async def _live(self) -> Amount:
        live = Amount()
        for some in slices([r for r in self._driver.board.runs.values() if r.state != "done"]):
            for run in some:
                spend = run.spend
                live.add_run(spend.tokens, spend.cost_usd, spend.unpriced_calls > 0)
                live.subscription_nano_usd += spend.subscription_nano_usd
                live.estimated |= run.estimated
            await trio.lowlevel.checkpoint()
        return live
