"""The kernel's one driver: gives it the time, carries out its effects, and commits its changes."""

import contextlib
import logging
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Final

import trio

from skilld.config import Config
from skilld.daemon.clock import Windows, windows_at
from skilld.daemon.store import Store
from skilld.kernel import backlog, stored
from skilld.kernel.core import Kernel
from skilld.kernel.events import (
    Calendar,
    Configure,
    Effect,
    Ended,
    Event,
    PassOver,
    RealTime,
    Tick,
    UnknownRunError,
    Woken,
)
from skilld.kernel.turns.events import TurnEvent
from skilld.model import Answer, Record, TurnAnswer
from skilld.timestamps import timestamp

NO_WINDOWS: Final = Windows(Calendar({}), 0, 0)
# No timer counts the machine's sleep, so the real time is read this often while a call waits on it.
# The two clocks may also drift this far apart before the kernel is told.
REAL_TIME_MS: Final = 1000
RETRY_SECONDS: Final = 5

log = logging.getLogger("skilld")


class BrokenInvariantError(Exception):
    """The kernel failed half way through an event. Nothing more may be answered or written."""


class Driver:
    """Nothing here awaits, so steps never interleave. One commit covers every event before it.

    Attributes:
        observers: by the type of effect that each is given, once it is committed.
        on_woken: each is given the id of a run whose standing may have changed.
        on_commit: each is called after every commit, and told whether it wrote anything.
        unix_offset_ms: the Unix time less the kernel's, as of the last event.
    """

    def __init__(self, kernel: Kernel, store: Store) -> None:
        self.kernel, self.board, self.store = kernel, kernel.board, store
        self.observers: defaultdict[type[Effect], list[Callable[[Any], None]]] = defaultdict(list)
        self.on_woken: list[Callable[[str], None]] = []
        self.on_commit: list[Callable[[bool], None]] = []
        self.unix_offset_ms = 0
        # Whoever caught the first error, the board stays unfit to use.
        self._broken: Exception | None = None
        self._clock = trio.lowlevel.current_clock()
        self._epoch_ms = self.board.now_ms - int(self._clock.current_time() * 1000)
        self._windows = NO_WINDOWS
        self._records: list[Record] = []
        self._effects: list[Effect] = []
        self._woken: dict[str, None] = {}
        self._alarm = trio.CancelScope()
        self._alarm_ms: float = math.inf
        self._awaiting_review = trio.lowlevel.ParkingLot()

    @property
    def config(self) -> Config:
        return self.board.config

    def ask(self, event: Event) -> Answer:
        answer = self.tell(event)
        assert type(answer) is Answer
        return answer

    def ask_turn(self, event: TurnEvent) -> TurnAnswer:
        answer = self.tell(event)
        assert type(answer) is TurnAnswer
        return answer

    def tell(self, event: Event) -> Answer | TurnAnswer | None:
        """Apply an event. Nobody may be told of its result before `commit`."""
        now_ms = self._epoch_ms + int(self._clock.current_time() * 1000)
        self._keep_real_time(now_ms)
        return self._handle(event, now_ms)

    def survive(self, what: str, error: Exception) -> None:
        """Log a fault of the shell, which costs only `what`. A broken invariant is raised again."""
        if self._broken is not None:
            raise BrokenInvariantError from self._broken
        log.error("Could not %s. The daemon goes on.", what, exc_info=error)

    @contextlib.contextmanager
    def surviving(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.survive(what, error)

    async def persist(self, what: str, job: Callable[[], Awaitable[None]]) -> None:
        """Do the job, and after a fault start it again."""
        while True:
            with self.surviving(what):
                return await job()
            await trio.sleep(RETRY_SECONDS)

    def catch_up(self) -> None:
        """Bring the board's clock and cap windows up to now, before looking at it."""
        self.tell(Tick())

    def configure(self, config: Config) -> None:
        self.tell(Configure(config))
        # Only now, or they would be worked out again from the old caps and timezone.
        self._windows = NO_WINDOWS
        self.catch_up()

    async def wait_configured(self) -> None:
        """Until every live run is under the configuration, which may take many slices."""
        while self.board.stale_trees:
            await self._awaiting_review.park()

    def snapshot(self) -> Iterator[stored.Stored]:
        """By its end, every event that a part shows has been committed."""
        self.commit()
        yield from stored.snapshot(self.board)
        self.commit()

    def commit(self) -> None:
        if self._broken is not None:
            raise BrokenInvariantError from self._broken
        while self._woken:
            woken, self._woken = self._woken, {}
            for run in woken:
                for listener in self.on_woken:
                    listener(run)
            if self.board.room_turns and not self._woken:
                self.tell(PassOver())
        changes = stored.take_changes(self.board)
        wrote = changes is not None or bool(self._records)
        if wrote:
            self.store.commit(changes, self._records)
            self._records = []
        # Replies leave here, and the rest is done while the client wakes up.
        for callback in self.on_commit:
            callback(wrote)
        if self._effects:
            effects, self._effects = self._effects, []
            for effect in effects:
                for observer in self.observers[type(effect)]:
                    try:
                        observer(effect)
                    except Exception as error:
                        self.survive("pass on what happened", error)
        if backlog.is_behind(self.board):
            self._wake_by(self.board.now_ms)
        elif (next_ms := self.board.timers.next_ms) is not None and next_ms < self._alarm_ms:
            self._wake_by(next_ms)
        if self.board.provider_waiters or self.board.room_waiters or self.board.parked:
            self._wake_by(self.board.now_ms + REAL_TIME_MS)

    async def run_timers(self) -> None:
        while True:
            self._alarm, self._alarm_ms = trio.CancelScope(), math.inf
            self.catch_up()
            self.commit()
            self._awaiting_review.unpark_all()
            with self._alarm:
                await trio.sleep_forever()

    def _wake_by(self, at_ms: int) -> None:
        if at_ms < self._alarm_ms:
            self._alarm_ms = at_ms
            # Half a millisecond late, so that rounding never wakes us before the timer is due.
            self._alarm.deadline = (at_ms - self._epoch_ms + 0.5) / 1000

    def _keep_real_time(self, now_ms: int) -> None:
        unix_seconds, windows = time.time(), self._windows
        if self.board.caps.sections and not (
            windows.start_seconds <= unix_seconds < windows.end_seconds
        ):
            self._windows = windows_at(unix_seconds, self.config)
            self._handle(self._windows.calendar, now_ms)
        unix_offset_ms = int(unix_seconds * 1000) - now_ms
        if abs(unix_offset_ms - self.unix_offset_ms) >= REAL_TIME_MS:
            self.unix_offset_ms = unix_offset_ms
            self._handle(RealTime(unix_offset_ms), now_ms)

    def _handle(self, event: Event, now_ms: int) -> Answer | TurnAnswer | None:
        if self._broken is not None:
            raise BrokenInvariantError from self._broken
        try:
            effects = self.kernel.handle(event, now_ms)
        except UnknownRunError:
            raise
        except Exception as error:
            self._broken = error
            raise BrokenInvariantError from error
        # An `isinstance` that fails takes five times as long on msgspec's classes.
        for effect in effects:
            if type(effect) is Answer or type(effect) is TurnAnswer:
                return effect
            if type(effect) is Woken:
                self._woken[effect.run] = None
                continue
            if type(effect) is Ended:
                self._records.append(effect.record)
                effect.record.t = effect.record.t or timestamp(time.time())
            self._effects.append(effect)
        return None
