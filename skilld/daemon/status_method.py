"""`status`: every live run and lock, counted without keeping an agent waiting.

A large board is read a slice at a time, with requests served in between. Its rows can then be a
few milliseconds apart in age, and a run that ends before its turn is left out.
"""

import time
from collections.abc import Iterable
from typing import Final

import trio
from msgspec import structs

from skilld import protocol
from skilld.daemon.driver import Driver
from skilld.daemon.rpc import awaited
from skilld.daemon.slices import json_array, json_object, slices
from skilld.kernel import views
from skilld.kernel.events import Ended
from skilld.kernel.run import Run
from skilld.protocol.status import RunStatus
from skilld.report.subtrees import Subtrees

# Up to here, the reply is built in one step, and so shows one moment.
AT_ONCE_ROWS: Final = 200


class StatusMethod:
    def __init__(self, driver: Driver, heard: dict[str, float]) -> None:
        self.methods = {"status": awaited(protocol.Params, self._status)}
        self._driver, self._heard = driver, heard
        # However many ask at once, an agent's request waits for one slice.
        self._one_at_a_time = trio.Lock()
        self._subtrees = Subtrees()
        driver.observers[Ended].append(lambda ended: self._subtrees.add(ended.record))

    def rows(self, runs: Iterable[Run]) -> list[RunStatus]:
        """The rows of those that are still live."""
        board = self._driver.board
        return self._completed([views.run_status(board, r) for r in runs if r.state != "done"])

    def _completed(self, rows: list[RunStatus]) -> list[RunStatus]:
        for row in rows:
            row.ended_below = self._subtrees.below(row.run)
        return rows

    async def _status(self, _: protocol.Params) -> object:
        board = self._driver.board
        if len(board.runs) + len(board.lock_holders.values) <= AT_ONCE_ROWS:
            self._driver.catch_up()
            self._driver.commit()
            status = views.status(board)
            self._completed(status.runs)
            status.heard = self._seconds_since_heard()
            return status
        async with self._one_at_a_time:
            self._driver.catch_up()
            self._driver.commit()
            runs = await json_array(map(self.rows, slices(list(board.runs.values()))))
            paths = list(board.lock_holders.values)
            locks = await json_array(views.locks(board, some) for some in slices(paths))
        rest = views.status_with(board, [], [])
        rest.heard = self._seconds_since_heard()
        return json_object({**structs.asdict(rest), "runs": runs, "locks": locks})

    def _seconds_since_heard(self) -> dict[str, float]:
        now = time.monotonic()
        return {profile: round(now - at, 3) for profile, at in self._heard.items()}
