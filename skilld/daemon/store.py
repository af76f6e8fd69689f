"""Makes the kernel's changes and the ledger's lines durable together.

The journal is the one commit point. An entry holds the changes of a step and the ledger lines
that it produced; the lines are appended to the ledger afterwards. Once the ledger is synced, a
mark in the journal says so. Recovery reads the ledger from the last mark only, and adds the lines
that are missing, so each run has exactly one and a restart does not slow down as the ledger grows.

Another program may remove, replace or cut either file, so each is checked before it is written.
A ledger is opened anew on the spot. A journal has to be rewritten from memory: that is `repair`,
and no reply may leave while `needs_repair`.
"""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Final

import msgspec
import trio
from msgspec import Raw, Struct

from skilld.daemon.problems import WriteFailures
from skilld.daemon.recent_lines import RecentLines
from skilld.errors import SkilldError
from skilld.kernel.stored import Stored
from skilld.ledger import journal
from skilld.ledger.appender import Appender, sync_folder
from skilld.ledger.archive import archive_path
from skilld.ledger.copies import copied_runs, run_of
from skilld.ledger.locks import StateLock
from skilld.locations import LEDGER_NAME
from skilld.model import Record
from skilld.text import counted

MIN_COMPACT_BYTES: Final = 16 * 1024 * 1024
MAX_UNWRITTEN_LINES: Final = 100_000

Snapshot = Callable[[], Iterator[Stored]]

log = logging.getLogger("skilld")


class Mark(Struct):
    """The oldest `lines` of those journaled are safe in the ledger, which was then this long."""

    lines: int
    ledger_bytes: int


class Entry(Struct, omit_defaults=True):
    state: Stored | None = None
    lines: list[Raw] = []
    mark: Mark | None = None
    # Runs that a power cut brought back to life although the ledger has their line.
    recorded: list[str] = []
    # All the spool files that are counted but could not be removed, and whether each was whole.
    spooled: dict[str, bool] | None = None


class Store:
    """Holds the state folder. Read `history` to its end and call `recover` before anything else."""

    def __init__(self, state: Path) -> None:
        self.folder = state
        self.dropped_lines = 0
        self.spooled: dict[str, bool] = {}
        self.needs_repair = False
        self.on_damage: Callable[[], None] = lambda: None
        self._damages = 0
        self._path = state / journal.JOURNAL_NAME
        self._encoder = msgspec.json.Encoder()
        self._lock = StateLock(state)
        with contextlib.ExitStack() as undo:
            undo.callback(self._lock.close)
            self._lock.take()
            self._ledger = Appender(state / LEDGER_NAME)
            undo.pop_all()
        # None while it lacks a change, and so has to be written anew.
        self._journal: Appender | None = None
        self._journal_was_replaced = False
        self._failures = WriteFailures(state)
        self._unsynced: list[Raw] = []
        # How many of the last of those are not in the ledger at all.
        self._unwritten = 0
        self._marked_bytes = 0
        self._recent = RecentLines(state)
        self._recorded: set[str] = set()
        self._snapshot_bytes = 0
        # What is committed while a new journal is being written.
        self._later: list[bytes] | None = None

    @property
    def problems(self) -> list[str]:
        return list(self._failures.values())

    @property
    def write_errors(self) -> int:
        return self._failures.count

    @property
    def holds_folder(self) -> bool:
        return self._lock.is_held

    @property
    def ledger_bytes(self) -> int:
        return self._ledger.size_bytes

    @property
    def wants_compaction(self) -> bool:
        limit_bytes = max(MIN_COMPACT_BYTES, 3 * self._snapshot_bytes)
        return self._journal is None or self._journal.size_bytes > limit_bytes

    def history(self) -> Iterator[Stored]:
        self._marked_bytes = self._ledger.size_bytes
        for entry in journal.read(self._path, Entry):
            if entry.mark is not None:
                del self._unsynced[: entry.mark.lines]
                self._marked_bytes = entry.mark.ledger_bytes
            self._unsynced += [line.copy() for line in entry.lines]
            self._recorded.update(entry.recorded)
            if entry.spooled is not None:
                self.spooled = entry.spooled
            if entry.state is not None:
                yield entry.state

    async def recover(self, live_runs: set[str], snapshot: Snapshot) -> None:
        with self._failures.guard("ledger"):
            self._ledger.mend_last_line()
        if self._marked_bytes > self._ledger.size_bytes:
            self._marked_bytes = 0
        missing = {run_of(bytes(line)): line for line in self._unsynced}
        if missing or live_runs:
            with self._ledger.path.open("rb") as ledger:
                ledger.seek(self._marked_bytes)
                for run in map(run_of, ledger):
                    missing.pop(run, None)
                    if run in live_runs:
                        self._recorded.add(run)
        if missing:
            # The ledger may have been rotated between their writing and their mark.
            for run in copied_runs(self.folder, {*missing}, self._path.stat().st_mtime) or ():
                del missing[run]
        self._recorded &= live_runs
        self._unsynced = [line for line in self._unsynced if run_of(bytes(line)) not in missing]
        self._unsynced += missing.values()
        self._unwritten = len(missing)
        # Marked now, or a daemon that keeps being killed would read the same lines each time.
        await self.sync()
        await self.compact(snapshot)

    def commit(self, changes: Stored | None, records: list[Record]) -> None:
        """Never raises: agents go on with a full disk, and `problems` says so."""
        if not records:
            self._write_journal(Entry(changes))
            return
        if self._recorded:
            records = [record for record in records if record.run not in self._recorded]
        if self._unwritten + len(records) > MAX_UNWRITTEN_LINES and "ledger" in self._failures:
            self.dropped_lines += len(records)
            records = []
        self._add_lines(changes, [Raw(self._encoder.encode(record)) for record in records])

    def append_imported(self, records: tuple[Record, ...]) -> None:
        """These belong to no run, so they pass the journal by. Raises `OSError`, `SkilldError`."""
        self._append([Raw(self._encoder.encode(record)) for record in records])

    def remember_spooled(self, spooled: dict[str, bool]) -> None:
        if spooled != self.spooled:
            self.spooled = spooled
            self._write_journal(Entry(spooled=spooled))

    def inspect(self) -> None:
        """Notice what other programs have done to the files, without waiting for a write."""
        self._check_journal()
        with self._failures.guard("lock"):
            self._lock.take()
        if not self._unwritten:
            with self._failures.guard("ledger"):
                self._follow_ledger()

    async def repair(self, snapshot: Snapshot) -> None:
        """One attempt, after which `problems` has whatever is still wrong."""
        while self.needs_repair:
            damages = self._damages
            if missing := await self._recent.uncopied():
                self._add_lines(None, missing)
            if self._journal is None:
                await self.compact(snapshot)
            self.needs_repair = damages != self._damages

    async def sync(self) -> None:
        """Only one task at a time may call this, `repair`, `compact` or `rotate`."""
        self._write_ledger()
        if (current := self._journal) is not None:
            try:
                await trio.to_thread.run_sync(current.sync)
            except OSError as error:
                # After a failed sync, what the file holds is unknown.
                self._drop_journal(error)
        self.inspect()
        ledger = self._ledger
        mark = Mark(len(self._unsynced) - self._unwritten, ledger.size_bytes)
        with self._failures.guard("ledger's last lines"):
            if mark.lines or mark.ledger_bytes != self._marked_bytes:
                try:
                    await trio.to_thread.run_sync(ledger.sync)
                except OSError:
                    if ledger is self._ledger:
                        raise
                # One that was given up meanwhile was synced, marked and closed then.
                if ledger is self._ledger:
                    self._mark(mark)

    async def compact(self, snapshot: Snapshot) -> None:
        """Replace the journal with a snapshot, and with what is committed while that is taken."""
        try:
            self._lock.take()
            lines = await self._encode(snapshot())
            fresh = await trio.to_thread.run_sync(journal.draft, self._path, lines)
            self._install(fresh)
        except (OSError, SkilldError) as error:
            self._failures.fail("journal", error)
            return
        finally:
            self._later = None
        stale, self._journal, self._snapshot_bytes = self._journal, fresh, sum(map(len, lines))
        if stale is not None:
            # Closing it frees its blocks, which takes as long as hundreds of requests.
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(stale.close)
        try:
            await trio.to_thread.run_sync(sync_folder, self.folder)
        except OSError as error:
            self._failures.fail("journal", error)
        else:
            if self._journal is not None:
                self._failures.mend("journal")

    def rotate(self) -> None:
        """The journal must first owe the old file nothing, or recovery would repeat its lines."""
        if self._unwritten or self._journal is None:
            return
        with self._failures.guard("rotated ledger"):
            self._sync_and_mark()
            if self._journal is not None and self._ledger.is_intact:
                os.rename(self._ledger.path, archive_path(self.folder, datetime.now(UTC)))
                self._reopen_ledger()

    async def finish(self, snapshot: Snapshot) -> None:
        """Write all that can be written, before stopping.

        Raises:
            SkilldError: something acknowledged is in no file. It says what.
        """
        self.inspect()
        await self.repair(snapshot)
        await self.sync()
        if self._failures:
            await self.compact(snapshot)
        lost_lines, losses = self.dropped_lines, []
        if self._journal is None:
            lost_lines += self._unwritten
            losses.append("the changes to live runs and cap totals since the journal failed")
        elif self._unwritten:
            log.warning("The next start adds %s.", counted(self._unwritten, "ledger line"))
        if lost_lines:
            losses.append(f"up to {counted(lost_lines, 'ledger line')}")
        if losses:
            headline = f"stopped, and lost {', and '.join(losses)}."
            advice = f"Make sure that {self.folder} can be written before the next start."
            raise SkilldError(" ".join([headline, advice]))

    def close(self) -> None:
        self._ledger.close()
        if self._journal is not None:
            self._journal.close()
        self._lock.close()

    async def _encode(self, parts: Iterator[Stored]) -> list[bytes]:
        """Requests are served between parts, which agree only with those requests' entries."""
        first = Entry(next(parts), self._unsynced, Mark(0, self._marked_bytes), [*self._recorded])
        first.spooled = self.spooled or None
        lines = [journal.frame(self._encoder.encode(first))]
        self._later = []
        for part in parts:
            lines.append(journal.frame(self._encoder.encode(Entry(part))))
            await trio.lowlevel.checkpoint()
        meanwhile, self._later = self._later, []
        return lines + meanwhile

    def _install(self, fresh: Appender) -> None:
        try:
            self._check_journal()
            self._lock.take()
            if self._journal_was_replaced and (kept := journal.set_aside(self._path)):
                log.warning("What was in the journal's place is kept as %s.", kept)
        except (OSError, SkilldError):
            fresh.close()
            raise
        journal.install(fresh, self._path, b"".join(self._later or ()))
        self._journal_was_replaced = False

    def _follow_ledger(self) -> None:
        """Open what is at the ledger's path, if that is not the file as we left it."""
        if self._ledger.is_intact:
            return
        was_cut = not self._ledger.was_moved
        self._reopen_ledger(was_cut)
        log.warning(
            "Another program %s %s. Reports count only the lines that are in it now, and new ones.",
            "changed" if was_cut else "moved or removed",
            self._ledger.path,
        )

    def _sync_and_mark(self) -> None:
        self._ledger.sync()
        self._mark(Mark(len(self._unsynced) - self._unwritten, self._ledger.size_bytes))
        if self._journal is not None:
            self._journal.sync()

    def _reopen_ledger(self, was_cut: bool = False) -> None:
        self._lock.take()
        fresh = Appender(self._ledger.path)
        with contextlib.ExitStack() as undo:
            undo.callback(fresh.close)
            fresh.end_last_line()
            self._sync_and_mark()
            undo.pop_all()
        self._ledger.close()
        self._ledger = fresh
        self._recent.turn_over(was_cut)
        if was_cut:
            self._want_repair()
        self._mark(Mark(0, fresh.size_bytes))
        sync_folder(self.folder)

    def _mark(self, mark: Mark) -> None:
        del self._unsynced[: mark.lines]
        self._marked_bytes = mark.ledger_bytes
        self._write_journal(Entry(mark=mark))

    def _add_lines(self, changes: Stored | None, lines: list[Raw]) -> None:
        self._write_journal(Entry(changes, lines))
        self._unsynced += lines
        self._unwritten += len(lines)
        self._write_ledger()

    def _write_journal(self, entry: Entry) -> None:
        line = journal.frame(self._encoder.encode(entry))
        if self._later is not None:
            self._later.append(line)
        self._check_journal()
        if self._journal is not None:
            try:
                self._journal.append(line)
            except OSError as error:
                self._drop_journal(error)

    def _check_journal(self) -> None:
        if self._journal is not None and not self._journal.is_intact:
            self._journal_was_replaced = True
            self._drop_journal(OSError("another program removed or changed it"))
            self._want_repair()

    def _want_repair(self) -> None:
        self._damages += 1
        self.needs_repair = True
        self.on_damage()

    def _drop_journal(self, error: OSError) -> None:
        if self._journal is not None:
            self._journal.close()
            self._journal = None
        self._failures.fail("journal", error)

    def _write_ledger(self) -> None:
        if self._unwritten:
            try:
                self._append(self._unsynced[-self._unwritten :])
            except (OSError, SkilldError) as error:
                self._failures.fail("ledger", error)
            else:
                self._unwritten = 0
                self._failures.mend("ledger")

    def _append(self, lines: list[Raw]) -> None:
        text = b"\n".join([*lines, b""])
        self._follow_ledger()
        self._ledger.append(text)
        # It can go between the check and the write.
        if self._ledger.was_deleted and self._ledger.was_moved:
            self._follow_ledger()
            self._ledger.append(text)
        self._recent.extend(lines)
