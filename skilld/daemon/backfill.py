"""Work that the daemon did not see: clients' spooled usage, and hosts' imported history."""

import contextlib
import io
import logging
import os
import stat
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Final

import msgspec
import trio

from skilld import protocol
from skilld.daemon.clock import periods_holding, unix_seconds_of
from skilld.daemon.driver import Driver
from skilld.daemon.places import Places
from skilld.daemon.pricing import Pricing
from skilld.daemon.problems import Problems, cause_of
from skilld.daemon.rpc import Method, Request, Wait, when_ready
from skilld.daemon.skills import Skills
from skilld.daemon.slices import SLICE_SIZE
from skilld.daemon.turn_methods import TurnMethods
from skilld.errors import SkilldError
from skilld.kernel import events
from skilld.kernel.turns.state import admit_event
from skilld.ledger import reader
from skilld.locations import SPOOL_NAME, SPOOL_SUFFIXES, SPOOLED_TURN_SUFFIX
from skilld.protocol import ProtocolError
from skilld.text import counted
from skilld.timestamps import timestamp

# A line is a whole run, with its calls to price.
LINES_PER_SLICE: Final = 16

log = logging.getLogger("skilld")


class Backfills:
    def __init__(
        self, driver: Driver, skills: Skills, places: Places, pricing: Pricing, turns: TurnMethods
    ) -> None:
        self._driver, self._skills, self._places = driver, skills, places
        self._pricing, self._turns = pricing, turns
        self.problems = Problems()
        self.methods = {
            "record": Method(protocol.Backfill, self._record, self._before_record),
            "import": Method(protocol.Import, self._import),
        }

    async def collect_spool(self) -> None:
        """Count each spool file once, and remove it when its work is on disk.

        Its keys stop it counting twice meanwhile. Keys expire, so a file that cannot be removed
        is remembered in the journal for as long as it stays.
        """
        store = self._driver.store
        folder = store.folder / SPOOL_NAME
        try:
            files = await _spool_files(folder)
        except OSError as error:
            problem = f"Cannot read {folder}: {cause_of(error)}. Usage there is not counted"
            self.problems.report("spool", f"{problem} until it is a folder that skilld can read.")
            return
        kept: dict[str, bool] = {}
        fault = ""
        for name, path in files.items():
            is_whole = store.spooled.get(name)
            if is_whole is None:
                if store.problems:
                    continue
                is_whole = await self._collect(path)
                self._driver.commit()
            try:
                if store.problems:
                    kept[name] = is_whole
                elif is_whole:
                    path.unlink(missing_ok=True)
                elif os.path.lexists(path):
                    path.rename(path.with_suffix(".rejected"))
            except OSError as error:
                kept[name] = is_whole
                fault = fault or f"{path}: {cause_of(error)}"
            await trio.lowlevel.checkpoint()
        store.remember_spooled(kept)
        if fault:
            self.problems.report(
                "spool",
                f"Cannot remove {counted(len(kept), 'spool file')}, such as {fault}. Each was "
                f"counted once. Let skilld write to {folder}, or remove them.",
            )
        elif not kept:
            self.problems.resolve("spool", "The spool can be collected again.")

    async def _collect(self, path: Path) -> bool:
        is_whole = True
        try:
            # Reading a named pipe would wait for ever.
            if not stat.S_ISREG(path.stat().st_mode):
                raise OSError("it is not a regular file")
            lines = io.BytesIO(path.read_bytes())
        except OSError as error:
            if os.path.lexists(path):
                log.error("Cannot read %s: %s. It is kept as .rejected.", path, cause_of(error))
            return False
        is_turn = path.suffix == SPOOLED_TURN_SUFFIX
        method = self._turns.methods["turn.end"] if is_turn else self.methods["record"]
        count: Callable[[Any], object] = self._turns.end if is_turn else self._record
        for number, line in enumerate(filter(bytes.strip, lines), 1):
            if number % LINES_PER_SLICE == 0:
                self._driver.commit()
                await trio.lowlevel.checkpoint()
            try:
                params: Any = method.decode(line)
                if method.before and (wait := method.before(params)):
                    self._driver.commit()
                    await wait()
                await when_ready(self._driver, partial(count, params))
            except (ValueError, msgspec.DecodeError, RecursionError, ProtocolError) as error:
                log.error("Cannot read a line of %s: %s. It is kept as .rejected.", path, error)
                is_whole = False
        return is_whole

    def _before_record(self, params: protocol.Backfill) -> Wait | None:
        return next(filter(None, map(self._pricing.before_charge, params.calls)), None)

    def _record(self, params: protocol.Backfill, request: Request | None = None) -> dict[str, bool]:
        done_seconds = time.time() if params.t is None else unix_seconds_of(params.t)
        charges = tuple(
            events.Charge(
                call.run or "", self._pricing.call_if_any(call, done_seconds), key=call.key
            )
            for call in params.calls
        )
        place = self._places.of(params)
        is_new = not self._driver.board.is_repeat("record", "", params.key)
        event = events.Backfill(
            params.key,
            admit_event(place, self._skills.find(params.skill, None, place)),
            charges,
            timestamp(done_seconds),
            params.wall_ms,
            params.tool_calls,
            request is None or bool(params.wall_ms or params.tool_calls),
            periods_holding(done_seconds, self._driver.config),
            params.run,
        )
        self._driver.tell(event)
        return {"recorded": is_new}

    def _import(self, params: protocol.Import, _: Request) -> dict[str, int]:
        for record in params.records:
            unix_seconds_of(record.t)
        skipped = reader.Skipped()
        reader.decode(msgspec.json.Encoder().encode_lines(params.records), skipped)
        if skipped.damaged or skipped.newer:
            fault = skipped.first_fault or "`v` is newer than this daemon's"
            message = f"Invalid `records`, which no report could read: {fault}"
            raise ProtocolError(protocol.INVALID_PARAMS, message)
        try:
            self._driver.store.append_imported(params.records)
        except (OSError, SkilldError) as error:
            message = f"Cannot write the ledger: {cause_of(error)}."
            raise ProtocolError(protocol.UNAVAILABLE, message) from None
        self._driver.catch_up()
        return {"imported": len(params.records)}


async def _spool_files(folder: Path) -> dict[str, Path]:
    """Oldest first, each under its name and size, so that a file that has grown is read again."""
    files = {}
    with contextlib.suppress(FileNotFoundError):
        for number, path in enumerate(map(folder.joinpath, sorted(os.listdir(folder))), 1):
            if number % SLICE_SIZE == 0:
                await trio.lowlevel.checkpoint()
            if path.suffix in SPOOL_SUFFIXES:
                with contextlib.suppress(FileNotFoundError):
                    files[f"{path.name!a} {path.lstat().st_size}"] = path
    return files
