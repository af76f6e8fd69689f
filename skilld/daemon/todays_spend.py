"""Today's spend by skill, and the latest endings: from the ledger at first, then as runs end."""

import heapq
import os
from collections import deque
from collections.abc import Generator
from contextlib import closing
from datetime import datetime
from io import BufferedReader
from itertools import islice
from pathlib import Path
from typing import Final
from zoneinfo import ZoneInfo

import trio

from skilld.daemon.driver import Driver
from skilld.errors import SkilldError
from skilld.kernel.events import Ended
from skilld.ledger import reader
from skilld.ledger.conversion import as_record
from skilld.ledger.reader import Line
from skilld.model import Record
from skilld.protocol.status import Subtree
from skilld.protocol.subscription import CostCentre, Today
from skilld.report.subtrees import Subtrees
from skilld.report.sums import Amount

MAX_SKILLS: Final = 2_000
MAX_COST_CENTRES: Final = 100
MAX_ENDINGS: Final = 50
OTHER_SKILLS: Final = "(other)"


class SpendBySkill:
    def __init__(self) -> None:
        self._by_skill: dict[str | None, Amount] = {}

    def of(self, skill: str | None) -> Amount:
        if skill not in self._by_skill:
            if len(self._by_skill) >= MAX_SKILLS:
                skill = OTHER_SKILLS
            self._by_skill.setdefault(skill, Amount())
        return self._by_skill[skill]

    def copy(self) -> "SpendBySkill":
        copy = SpendBySkill()
        for skill, amount in self._by_skill.items():
            copy.of(skill).absorb(amount)
        return copy

    def ranked(self) -> Today:
        total = Amount()
        for amount in self._by_skill.values():
            total.absorb(amount)
        dearest = heapq.nlargest(
            MAX_COST_CENTRES,
            self._by_skill.items(),
            key=lambda entry: (entry[1].nano_usd, entry[1].tokens),
        )
        return Today(_centre(None, total), [_centre(*entry) for entry in dearest])


class TodaysSpend:
    """The runs that ended on one day, which is the day when it was made."""

    def __init__(self, timezone: str | None) -> None:
        self.by_skill = SpendBySkill()
        self.is_read = False
        self.problems: list[str] = []
        self._timezone = timezone
        self._midnight = _last_midnight(timezone)
        self._endings = deque[Record](maxlen=MAX_ENDINGS)
        self._subtrees = Subtrees()

    @property
    def endings(self) -> list[Record]:
        """The latest first."""
        return list(self._endings)

    @property
    def below_endings(self) -> dict[str, Subtree]:
        roots = (record.run for record in self._endings if record.parent is None)
        return {root: below for root in roots if (below := self._subtrees.below(root))}

    def is_current(self, timezone: str | None) -> bool:
        return timezone == self._timezone and _last_midnight(timezone) == self._midnight

    async def keep(self, driver: Driver) -> None:
        """Count the ledger up to this instant and each run that ends after it, until cancelled."""
        driver.commit()
        driver.observers[Ended].append(self._observe)
        try:
            await self._read(driver.store.folder)
            await trio.sleep_forever()
        finally:
            driver.observers[Ended].remove(self._observe)

    def _observe(self, effect: Ended) -> None:
        # Spooled work can be days old.
        if datetime.fromisoformat(effect.record.t) >= self._midnight:
            self._count(effect.record)
            if effect.record.source != "late":
                self._endings.appendleft(effect.record)

    async def _read(self, state: Path) -> None:
        earlier = deque[Line](maxlen=MAX_ENDINGS)
        try:
            with reader.naming_failures(state), reader.snapshot(state) as (rotated, current):
                span = range(os.fstat(current.fileno()).st_size if current else 0)
                with closing(self._chunks(rotated, current, span)) as chunks:
                    # Decoding in the thread too would make each request wait its turn for the GIL.
                    while chunk := await trio.to_thread.run_sync(next, chunks, b""):
                        earlier.extend(self._count_chunk(chunk))
        except SkilldError as error:
            self.problems.append(f"Today's figures are too low: {error}.")
        room = MAX_ENDINGS - len(self._endings)
        self._endings.extend(map(as_record, islice(reversed(earlier), room)))
        self.is_read = True

    def _chunks(
        self, rotated: list[Path], current: BufferedReader | None, span: range
    ) -> Generator[bytes, None, None]:
        for path in rotated:
            with reader.open_file(path) as file:
                if os.fstat(file.fileno()).st_mtime >= self._midnight.timestamp():
                    yield from reader.chunks(file, reader.Skipped())
        if current:
            yield from reader.chunks(current, reader.Skipped(), span)

    def _count_chunk(self, chunk: bytes) -> list[Line]:
        """Returns the endings among its lines."""
        lines = [x for x in reader.decode(chunk, reader.Skipped()) if x.t >= self._midnight]
        for line in lines:
            self._count(line)
        return [line for line in lines if line.source in ("live", "spool")]

    def _count(self, record: Record) -> None:
        self.by_skill.of(record.skill).add_line(record)
        self._subtrees.add(record)


def _last_midnight(timezone: str | None) -> datetime:
    now = datetime.now(ZoneInfo(timezone) if timezone else None)
    return now.replace(hour=0, minute=0, second=0, microsecond=0, fold=0).astimezone()


def _centre(skill: str | None, amount: Amount) -> CostCentre:
    return CostCentre(
        skill, amount.runs, amount.tokens, amount.cost_usd, amount.unpriced, amount.estimated
    )
