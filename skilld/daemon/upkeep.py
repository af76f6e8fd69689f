"""Sends committed replies, and does the slow disk work off the request path."""

import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Final

import trio

from skilld.daemon.connection import Connection, Outbox
from skilld.daemon.driver import Driver
from skilld.ledger.archive import tidy

SYNC_SECONDS: Final = 1
INSPECT_SECONDS: Final = 2
# With no requests at all, spooled usage and expired ledgers are still seen to this often.
IDLE_SECONDS: Final = 60
TIDY_SECONDS: Final = 3600

log = logging.getLogger("skilld")


class Upkeep:
    def __init__(self, driver: Driver, outbox: Outbox) -> None:
        self._driver, self._store, self._outbox = driver, driver.store, outbox
        self._awaiting_sync: list[dict[Connection, list[bytes]]] = []
        self._is_dirty = False
        self._is_syncing = False
        self._sync_wanted = trio.Event()
        self._repair_wanted = trio.Event()
        self._awaiting_activity = trio.lowlevel.ParkingLot()
        self._rotated = trio.Event()
        driver.on_commit.append(self._committed)
        self._store.on_damage = self._damaged

    async def sync_forever(self) -> None:
        while True:
            with trio.move_on_after(SYNC_SECONDS if self._store.problems else IDLE_SECONDS):
                await self._sync_wanted.wait()
            if not self._syncs_always:
                with trio.move_on_after(SYNC_SECONDS):
                    await self._repair_wanted.wait()
            await self._repair()
            self._sync_wanted, self._is_dirty, self._is_syncing = trio.Event(), False, True
            batches, self._awaiting_sync = self._awaiting_sync, []
            await self._store.sync()
            self._is_syncing = False
            if self._store.needs_repair:
                batches, self._awaiting_sync = [], batches + self._awaiting_sync
            elif not self._is_dirty:
                # Whatever was answered meanwhile changed nothing, and has waited long enough.
                batches, self._awaiting_sync = batches + self._awaiting_sync, []
            for batch in batches:
                _send(batch)
            await self._shrink_files()

    async def inspect_forever(self, *inspections: Callable[[], None]) -> None:
        """Find what was removed under an idle daemon, which no write would notice."""
        while True:
            await trio.sleep(INSPECT_SECONDS)
            for inspect in inspections:
                inspect()
            if self._store.problems:
                self._sync_wanted.set()

    async def tidy_forever(self) -> None:
        while True:
            self._rotated = trio.Event()
            days, now = self._driver.config.ledger.retention_days, datetime.now(UTC)
            try:
                if self._store.holds_folder:
                    await trio.to_thread.run_sync(
                        tidy, self._store.folder, days, now, abandon_on_cancel=True
                    )
            except OSError as error:
                log.error("Cannot compress or expire the rotated ledgers: %s", error)
            with trio.move_on_after(TIDY_SECONDS):
                await self._rotated.wait()

    async def after_activity(self, job: Callable[[], Awaitable[None]]) -> None:
        """Do the job now, and again soon after any request."""
        while True:
            await job()
            with trio.move_on_after(IDLE_SECONDS):
                await self._awaiting_activity.park()
            await trio.sleep(SYNC_SECONDS)

    @property
    def _syncs_always(self) -> bool:
        return self._driver.config.ledger.sync == "always"

    def _committed(self, wrote: bool) -> None:
        if wrote and not self._is_dirty:
            self._is_dirty = True
            self._sync_wanted.set()
        if not self._outbox.staged:
            return
        if self._awaiting_activity:
            self._awaiting_activity.unpark_all()
        awaits_sync = self._syncs_always and (self._is_dirty or self._is_syncing)
        if awaits_sync or self._store.needs_repair:
            self._awaiting_sync.append(self._outbox.take())
        else:
            _send(self._outbox.take())

    def _damaged(self) -> None:
        self._sync_wanted.set()
        self._repair_wanted.set()

    async def _repair(self) -> None:
        await self._store.repair(self._driver.snapshot)
        self._repair_wanted = trio.Event()
        if not self._syncs_always:
            batches, self._awaiting_sync = self._awaiting_sync, []
            for batch in batches:
                _send(batch)

    async def _shrink_files(self) -> None:
        if self._store.wants_compaction:
            await self._store.compact(self._driver.snapshot)
        if self._store.ledger_bytes >= self._driver.config.ledger.rotate_megabytes * 1_000_000:
            self._store.rotate()
            self._rotated.set()


def _send(batch: dict[Connection, list[bytes]]) -> None:
    for connection, replies in batch.items():
        connection.send(replies)
