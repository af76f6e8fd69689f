"""This machine's copy of every pool in Redis."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Final

import msgspec

from skilld.daemon.fleet.messages import Copy, Part, Reply
from skilld.kernel.amounts import CAPPED
from skilld.kernel.caps import Caps
from skilld.kernel.events import Pool, Standing

HOUR_MS: Final = 3_600_000
# How long a cap's pool outlives its last change: past the end of the longest such window.
EXPIRY_MS: Final = {
    "hour": 3 * HOUR_MS,
    "day": 48 * HOUR_MS,
    "week": 8 * 24 * HOUR_MS,
    "month": 32 * 24 * HOUR_MS,
}
NO_PART: Final = Part()


def name_of(pool: Pool) -> str:
    return msgspec.json.encode(pool).decode()


def expiry_ms(pool: Pool) -> int:
    period, _, label = pool.window.partition(" ")
    return int(label) + EXPIRY_MS["hour"] if period == "rolling" else EXPIRY_MS.get(period, 0)


class Replica:
    def __init__(self, machine: str) -> None:
        self.epoch = self.version = 0
        self.pools: dict[Pool, dict[str, Part]] = {}
        self._machine = machine
        self._silences_ms: dict[str, int] = {}
        self._age_ms = 0
        # What Redis had before it lost its data, until it has been given back.
        self._forgotten: dict[Pool, dict[str, Part]] = {}
        # For each other machine, what it claims of the caps' pools and has not spent.
        self._unspent: dict[str, dict[Pool, int]] = {}
        # The sum of those for the machines that are lost, kept until either changes.
        self._lost: list[str] = []
        self._stranded: dict[Pool, int] = {}

    def update(self, reply: Reply) -> list[Pool]:
        """Returns the pools that changed."""
        if reply.epoch != self.epoch:
            for pool in filter(expiry_ms, self.pools):
                self._forgotten.setdefault(pool, {}).update(self.others(pool))
            self.pools, self._unspent, self._lost, self._stranded = {}, {}, [], {}
        else:
            self._forgotten = {}
        self.epoch, self.version = reply.epoch, reply.version
        self._silences_ms, self._age_ms = reply.silences_ms, reply.age_ms
        changed = dict(reply.pools)
        self.pools.update(changed)
        for pool in filter(expiry_ms, changed):
            self._note_unspent(pool)
        return list(changed)

    def forget_past(self, caps: Caps) -> None:
        for pool in list(self.pools):
            window = caps.windows.get(_period(pool))
            if window is not None and pool.window < window.label:
                del self.pools[pool]
                self._note_unspent(pool)

    def copies(self) -> list[Copy]:
        forgotten = self._forgotten.items()
        return [Copy(name_of(pool), parts, expiry_ms(pool)) for pool, parts in forgotten if parts]

    def own(self, pool: Pool) -> Part:
        return self.pools.get(pool, {}).get(self._machine, NO_PART)

    def others(self, pool: Pool) -> Iterator[tuple[str, Part]]:
        return (item for item in self.pools.get(pool, {}).items() if item[0] != self._machine)

    def heard(self, pool: Pool, within_ms: int) -> Iterator[Part]:
        return (part for name, part in self.others(pool) if self._silence_ms(name) <= within_ms)

    def machines(self, within_ms: int) -> int:
        return sum(silence_ms <= within_ms for silence_ms in self._silences_ms.values())

    def stranded(self, after_ms: int) -> dict[Pool, int]:
        lost = [machine for machine in self._unspent if self._silence_ms(machine) > after_ms]
        if lost != self._lost:
            total: Counter[Pool] = Counter()
            for machine in lost:
                total.update(self._unspent[machine])
            self._lost, self._stranded = lost, dict(total)
        return self._stranded

    def standings(self, pools: Iterable[Pool], caps: Caps) -> Iterator[Standing]:
        """Of the pools that belong to a fleet cap here, in its current window."""
        for pool in pools:
            if pool.meter in CAPPED and caps.is_current(pool):
                meter, others = pool.meter, [part for _, part in self.others(pool)]
                yield Standing(
                    pool.name,
                    pool.each,
                    {meter: self.own(pool).spent},
                    {meter: sum(part.spent for part in others)},
                    {meter: sum(part.extra for part in others)},
                    {meter: max(part.forgiven for part in (*others, self.own(pool)))},
                )

    def _note_unspent(self, pool: Pool) -> None:
        unspent = {name: part.claim - part.spent for name, part in self.others(pool)}
        for machine in self._unspent.keys() | unspent.keys():
            amounts, amount = self._unspent.setdefault(machine, {}), max(unspent.get(machine, 0), 0)
            if amounts.pop(pool, 0) != amount and machine in self._lost:
                self._lost, self._stranded = [], {}
            if amount:
                amounts[pool] = amount

    def _silence_ms(self, machine: str) -> int:
        return self._silences_ms.get(machine, self._age_ms)


def _period(pool: Pool) -> str:
    return pool.window.partition(" ")[0]
