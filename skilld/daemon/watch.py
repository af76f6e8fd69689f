"""`subscribe`: sends frames to whoever watches, and never keeps an agent waiting for it.

With no subscriber there is no task and no observer. A frame is built a slice at a time, with
requests served in between, so its rows can be a few milliseconds apart in age.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

import trio
from msgspec import structs

from skilld.daemon.connection import Connection
from skilld.daemon.driver import Driver
from skilld.daemon.rpc import Method, Request
from skilld.daemon.slices import SLICE_SIZE, JsonArray, json_object, slices
from skilld.daemon.status_method import StatusMethod
from skilld.daemon.todays_spend import SpendBySkill, TodaysSpend
from skilld.kernel import views
from skilld.kernel.run import Run
from skilld.protocol import UNAVAILABLE, ProtocolError
from skilld.protocol.checkup import Finding, sentences
from skilld.protocol.subscription import MIN_INTERVAL_MS, Subscribe, Summary

MAX_SUBSCRIBERS: Final = 16
# After a frame, the daemon rests this many times as long as it worked on it.
REST_PER_WORK: Final = 19


@dataclass
class _Subscriber:
    interval_seconds: float
    due_seconds: float = 0


class Watch:
    def __init__(
        self,
        driver: Driver,
        nursery: trio.Nursery,
        status: StatusMethod,
        findings: Callable[[], list[Finding]],
    ) -> None:
        self.methods = {"subscribe": Method(Subscribe, self._subscribe)}
        self._driver, self._nursery, self._status = driver, nursery, status
        self._subscribers: dict[Connection, _Subscriber] = {}
        self._findings, self._is_publishing = findings, False

    def _subscribe(self, params: Subscribe, request: Request) -> dict[str, int]:
        connection = request.connection
        if connection not in self._subscribers:
            if len(self._subscribers) >= MAX_SUBSCRIBERS:
                message = f"The daemon already has {MAX_SUBSCRIBERS} subscribers. Close one."
                raise ProtocolError(UNAVAILABLE, message)
            connection.on_close.append(partial(self._unsubscribe, connection))
        self._subscribers[connection] = _Subscriber(params.interval_ms / 1000)
        if not self._is_publishing:
            self._is_publishing = True
            self._nursery.start_soon(self._driver.persist, "send a frame", self._publish)
        return {"interval_ms": params.interval_ms}

    async def _unsubscribe(self, connection: Connection) -> None:
        del self._subscribers[connection]

    async def _publish(self) -> None:
        while self._subscribers:
            today = TodaysSpend(self._driver.config.timezone)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(today.keep, self._driver)
                while self._subscribers and today.is_current(self._driver.config.timezone):
                    await self._serve_those_due(today)
                nursery.cancel_scope.cancel()
        self._is_publishing = False

    async def _serve_those_due(self, today: TodaysSpend) -> None:
        """One that has not read its last frame is passed over, so nothing piles up for it."""
        now, due = trio.current_time(), []
        for connection, subscriber in self._subscribers.items():
            if subscriber.due_seconds <= now and not connection.is_behind:
                # The frame that has today's figures should not be kept waiting.
                subscriber.due_seconds = now + subscriber.interval_seconds if today.is_read else now
                due.append(connection)
        work_seconds = await self._send_frame(due, today) if due else 0
        await trio.sleep(max(MIN_INTERVAL_MS / 1000, work_seconds * REST_PER_WORK))

    async def _send_frame(self, connections: list[Connection], today: TodaysSpend) -> float:
        """Returns the processor time that it took."""
        started, work_seconds = time.thread_time(), 0.0
        for _ in self._frame_slices(connections, today):
            work_seconds += time.thread_time() - started
            await trio.lowlevel.checkpoint()
            started = time.thread_time()
        return work_seconds + time.thread_time() - started

    def _frame_slices(self, connections: list[Connection], today: TodaysSpend) -> Iterator[None]:
        driver = self._driver
        driver.catch_up()
        driver.commit()
        # Taken in one step, so that each run is in either the sums or the list.
        by_skill = today.by_skill.copy() if today.is_read else None
        runs = [run for run in driver.board.runs.values() if run.state != "done"]
        for some in slices(runs):
            self._send_runs(connections, some, by_skill)
            yield
        caps = JsonArray()
        for accounts in views.caps(driver.board, SLICE_SIZE):
            caps.extend(accounts)
            yield
        summary = structs.asdict(self._summary(today, by_skill))
        self._send(connections, "summary", {**summary, "caps": caps})

    def _send_runs(
        self, connections: list[Connection], runs: Sequence[Run], by_skill: SpendBySkill | None
    ) -> None:
        self._send(connections, "runs", {"runs": self._status.rows(runs)})
        if by_skill is not None:
            for run in runs:
                spend, amount = run.spend, by_skill.of(run.skill)
                amount.add_run(spend.tokens, spend.cost_usd, spend.unpriced_calls > 0)
                amount.estimated |= run.estimated

    def _summary(self, today: TodaysSpend, by_skill: SpendBySkill | None) -> Summary:
        board = self._driver.board
        return Summary(
            mode=board.config.mode,
            slots=board.config.slots,
            slots_in_use=len(board.runners),
            caps=[],
            endings=today.endings,
            below_endings=today.below_endings,
            today=None if by_skill is None else by_skill.ranked(),
            problems=[*sentences(self._findings(), "problem"), *today.problems],
        )

    def _send(self, connections: list[Connection], method: str, params: dict[str, object]) -> None:
        encoded = json_object(params)
        for connection in connections:
            connection.notify(method, encoded)
        self._driver.commit()
