"""The running sums behind a report. Each can absorb another, so that files add up in parallel."""

import struct
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from itertools import repeat
from typing import Final

from skilld.model import NANO_PER_USD, Record, to_nano_usd

COUNTERS: Final = (
    "tool_calls",
    "wall_ms",
    "wait_ms",
    "subscription_calls",
    "budget_stops",
    "estimated_tokens",
    "unpriced_tokens",
)
# Up to here, sorting two parts together is cheaper than searching both.
_SMALL_PART: Final = 256


def lacks_price(line: Record) -> bool:
    """Whether a line is unpriced. One that spent nothing needs no price."""
    return bool(
        line.unpriced_calls or (line.cost_usd is None and (line.tokens or line.model_calls))
    )


# Not msgspec's structs, whose fields take twice as long to assign.
@dataclass(slots=True)
class Amount:
    """Tokens and their price. `unpriced` says that the price is of only some of them."""

    tokens: int = 0
    nano_usd: int = 0
    unpriced: bool = False
    runs: int = 0
    estimated: bool = False
    # The part of the price that a subscription covers.
    subscription_nano_usd: int = 0

    @property
    def cost_usd(self) -> float | None:
        return None if self.unpriced and not self.nano_usd else self.nano_usd / NANO_PER_USD

    @property
    def subscription_usd(self) -> float:
        return self.subscription_nano_usd / NANO_PER_USD

    @property
    def paid_usd(self) -> float | None:
        paid = max(self.nano_usd - self.subscription_nano_usd, 0)
        return None if self.cost_usd is None else paid / NANO_PER_USD

    def add_run(self, tokens: int, cost_usd: float | None, unpriced: bool) -> None:
        self.tokens += tokens
        self.nano_usd += to_nano_usd(cost_usd or 0)
        self.unpriced |= unpriced
        self.runs += 1

    def add_line(self, line: Record) -> None:
        self.add_run(line.tokens, line.cost_usd, lacks_price(line))
        self.runs -= line.source == "late"
        self.estimated |= line.estimated
        self.subscription_nano_usd += to_nano_usd(line.subscription_usd)

    def absorb(self, other: "Amount") -> None:
        self.estimated |= other.estimated
        self.tokens += other.tokens
        self.nano_usd += other.nano_usd
        self.unpriced |= other.unpriced
        self.runs += other.runs
        self.subscription_nano_usd += other.subscription_nano_usd


@dataclass(slots=True)
class Sample:
    """Whole numbers whose exact quantiles are wanted, at eight bytes each.

    They are kept as sorted parts, not as one list: a quantile is found by bisecting on its value.
    """

    parts: "list[array[int]]" = field(default_factory=list)

    def extend(self, values: list[int]) -> None:
        if values:
            # Twice as quick as making the array from the list.
            self.parts.append(array("q", struct.pack(f"{len(values)}q", *sorted(values))))

    def absorb(self, other: "Sample") -> None:
        for part in other.parts:
            if self.parts and len(self.parts[-1]) + len(part) <= _SMALL_PART:
                self.extend([*self.parts.pop(), *part])
            else:
                self.parts.append(part)

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def median(self) -> float | None:
        if not (count := len(self)):
            return None
        low, upper_rank = self._ranked((count + 1) // 2), count // 2 + 1
        twice = low + (low if self._at_most(low) >= upper_rank else self._ranked(upper_rank))
        return twice / 2 if twice % 2 else twice // 2

    def p95(self) -> int | None:
        """The smallest value that at least 95% of the values do not exceed."""
        return self._ranked(-(-95 * len(self) // 100)) if self.parts else None

    def _ranked(self, rank: int) -> int:
        if len(self.parts) == 1:
            return self.parts[0][rank - 1]
        values = range(max(part[-1] for part in self.parts) + 1)
        return bisect_left(values, rank, key=self._at_most)

    def _at_most(self, value: int) -> int:
        return sum(map(bisect_right, self.parts, repeat(value)))


@dataclass(slots=True)
class Usage:
    """Billed tokens and their price, by kind. `unsplit_nano_usd` came with no such split."""

    model_calls: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    input_nano_usd: int = 0
    cache_read_nano_usd: int = 0
    cache_write_nano_usd: int = 0
    output_nano_usd: int = 0
    unsplit_nano_usd: int = 0

    def absorb(self, other: "Usage") -> None:
        for name in self.__dataclass_fields__:
            setattr(self, name, getattr(self, name) + getattr(other, name))


# The model, the host, the profile, and whether the lines split their price by kind.
UsageKey = tuple[str | None, str | None, str, bool]


@dataclass(slots=True)
class Sums:
    """One group's lines, added up."""

    daily: dict[date, Amount] = field(default_factory=dict)
    usage: defaultdict[UsageKey, Usage] = field(default_factory=lambda: defaultdict(Usage))
    run_tokens: Sample = field(default_factory=Sample)
    unpriced: bool = False
    estimated: bool = False
    tool_calls: int = 0
    wall_ms: int = 0
    wait_ms: int = 0
    subscription_calls: int = 0
    # What lines count in `tokens` beyond their billed kinds, as a plain count does.
    kindless_tokens: int = 0
    assumed_nano_usd: int = 0
    budget_stops: int = 0
    estimated_tokens: int = 0
    unpriced_tokens: int = 0

    def own(self) -> Amount:
        return Amount(
            tokens=sum(amount.tokens for amount in self.daily.values()),
            nano_usd=sum(amount.nano_usd for amount in self.daily.values()),
            unpriced=self.unpriced,
            runs=len(self.run_tokens),
            estimated=self.estimated,
            subscription_nano_usd=sum(day.subscription_nano_usd for day in self.daily.values()),
        )

    def absorb(self, other: "Sums") -> None:
        for day, amount in other.daily.items():
            self.daily.setdefault(day, Amount()).absorb(amount)
        for key, usage in other.usage.items():
            self.usage[key].absorb(usage)
        self.run_tokens.absorb(other.run_tokens)
        self.unpriced |= other.unpriced
        self.estimated |= other.estimated
        for name in (*COUNTERS, "kindless_tokens", "assumed_nano_usd"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
