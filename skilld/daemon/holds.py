"""Replies held back, for up to `wait_ms`, until there is something better to say than `wait`."""

from functools import partial
from itertools import islice
from typing import Final

import trio

from skilld.daemon.connection import Connection
from skilld.daemon.driver import Driver
from skilld.daemon.rpc import HELD, Request, error_reply
from skilld.daemon.slices import SLICE_SIZE
from skilld.kernel.events import Acquire, Event, Pin, Renew
from skilld.model import Answer, TurnAnswer

# Past either limit a request is answered at once, and its client asks again.
MAX_HELD: Final = 100_000
MAX_HELD_PER_RUN: Final = 256


class Hold:
    __slots__ = ("again", "answer", "request", "run", "scope")

    def __init__(self, request: Request, answer: Answer | TurnAnswer, again: Event) -> None:
        # The id is a view of its line, and would keep all of that in memory.
        request.id = request.id.copy()
        self.request, self.answer, self.again = request, answer, again
        self.run = answer.run or ""
        self.scope = trio.CancelScope()


class Holds:
    def __init__(self, driver: Driver, nursery: trio.Nursery) -> None:
        self.count = 0
        self._driver = driver
        self._nursery = nursery
        self._of_run: dict[str, list[Hold]] = {}
        self._of_connection: dict[Connection, dict[Hold, None]] = {}
        driver.on_woken.append(self._wake)

    def answer(
        self, request: Request, answer: Answer | TurnAnswer, again: Event, wait_ms: int
    ) -> object:
        """`answer`, or `HELD` if the event `again` may get a better one in time."""
        if not wait_ms or _is_final(answer, again):
            return answer
        hold, connection = Hold(request, answer, again), request.connection
        if self.count >= MAX_HELD or len(self._of_run.get(hold.run, ())) >= MAX_HELD_PER_RUN:
            return answer
        if connection not in self._of_connection:
            self._of_connection[connection] = {}
            connection.on_close.append(partial(self._drop, connection))
        self._of_connection[connection][hold] = None
        self._of_run.setdefault(hold.run, []).append(hold)
        self.count += 1
        self._driver.tell(Pin(hold.run, 1))
        self._nursery.start_soon(self._expire, hold, wait_ms)
        return HELD

    def withdraw(self, run: str, paths: tuple[str, ...]) -> None:
        """Answer each held `acquire` of these paths now, or it would ask for them again."""
        for hold in list(self._of_run.get(run, ())):
            if isinstance(hold.again, Acquire) and not set(paths).isdisjoint(hold.again.paths):
                self._reply(hold)

    def _wake(self, run: str) -> None:
        if run in self._of_run:
            for hold in list(self._of_run[run]):
                self._ask_again(hold, may_wait=True)

    async def _expire(self, hold: Hold, wait_ms: int) -> None:
        with hold.scope:
            await trio.sleep(wait_ms / 1000)
        if not hold.scope.cancel_called:
            self._ask_again(hold, may_wait=False)
            self._driver.commit()

    async def _drop(self, connection: Connection) -> None:
        """A client that has only stopped writing still gets its replies."""
        while holds := list(islice(self._of_connection[connection], SLICE_SIZE)):
            for hold in holds:
                self._reply(hold)
            self._driver.commit()
            await trio.lowlevel.checkpoint()
        del self._of_connection[connection]

    def _ask_again(self, hold: Hold, *, may_wait: bool) -> None:
        try:
            before, answer = hold.answer, self._driver.tell(hold.again)
        except Exception as error:
            # A daemon that was frozen can find that the run has both ended and been forgotten.
            reply = error_reply(self._driver, "serve a held request", error)
            self._forget(hold)
            hold.request.connection.reply_error(hold.request.id, *reply)
            return
        assert answer is not None
        if type(answer) is Answer and type(before) is Answer:
            # The kernel says these once, and the client has not heard them yet.
            answer.skill, answer.warning = before.skill, answer.warning or before.warning
            if before.partials:
                answer.partials = before.partials + (answer.partials or [])
        hold.answer = answer
        # A turn that now waits for another of its runs would not be woken here.
        if not may_wait or answer.run != hold.run or _is_final(answer, hold.again):
            self._reply(hold)

    def _reply(self, hold: Hold) -> None:
        self._forget(hold)
        hold.request.connection.reply(hold.request.id, hold.answer)

    def _forget(self, hold: Hold) -> None:
        run, connection = hold.run, hold.request.connection
        hold.scope.cancel()
        self.count -= 1
        del self._of_connection[connection][hold]
        self._of_run[run].remove(hold)
        if not self._of_run[run]:
            del self._of_run[run]
        self._driver.tell(Pin(run, -1))


def _is_final(answer: Answer | TurnAnswer, again: Event) -> bool:
    return answer.verdict == "stop" if isinstance(again, Renew) else answer.verdict != "wait"
