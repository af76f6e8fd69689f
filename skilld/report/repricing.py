"""Prices a line's unpriced calls as it is read, at today's rates. The ledger stays as it is."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Final

from msgspec import structs

from skilld.config import PriceSection
from skilld.errors import SkilldError
from skilld.ledger.reader import Line
from skilld.model import Spend
from skilld.pricing.prices import Prices
from skilld.pricing.terms import Terms

KINDS: Final = ("input", "cache_read", "cache_write", "output")
_KIND_SUMS: Final = tuple(f"{kind}_nano_usd" for kind in KINDS)
_SAMPLE: Final = Spend(0, 0, 1, 10_000, 10_000, 10_000, 10_000)
_MAX_FIGURE: Final = 10**24


class Repricer:
    """
    Attributes:
        fault: why the list prices could not be read.
    """

    def __init__(self, state: Path, overrides: Mapping[str, PriceSection]) -> None:
        self.fault: str | None = None
        self._state, self._overrides = state, overrides

    @cached_property
    def _prices(self) -> Prices:
        prices = Prices(self._state, self._overrides)
        try:
            prices.prepare()
        except SkilldError as error:
            self.fault = str(error)
        return prices

    def rates(self, model: str | None) -> list[int]:
        """What equally many tokens of each kind cost. Empty if the model is unknown."""
        if model is None or (quote := self._prices.quote(model, None)) is None:
            return []
        priced = quote.priced(_SAMPLE, Terms())
        return [getattr(priced, name) for name in _KIND_SUMS]

    def fill(self, lines: Iterable[Line]) -> None:
        for line in lines:
            if (line.unpriced_calls or line.cost_usd is None) and self._knows_a_model_of(line):
                self._fill(line)

    def _knows_a_model_of(self, line: Line) -> bool:
        if line.models:
            return any(self._prices.quote(model, line.provider) for model in line.models)
        return bool(
            line.model and _has_usage(line) and self._prices.quote(line.model, line.provider)
        )

    def _fill(self, line: Line) -> None:
        whole = line.spend()
        if line.cost_usd is None and not whole.unpriced_calls:
            whole.unpriced_calls = max(whole.model_calls, 1)
        for model, part in (line.models or {line.model or "": whole}).items():
            if gain := self._gain(line, model, part):
                part.add(gain)
                if part is not whole:
                    whole.add(gain)
        if whole.unpriced_calls <= 0:
            whole.unpriced_calls = whole.assumed_nano_usd = 0
        line.set_spend(whole)

    def _gain(self, line: Line, model: str, part: Spend) -> Spend | None:
        """What pricing one model's unpriced calls adds. A line has only the sums of its calls."""
        quote = self._prices.quote(model, line.provider)
        is_sound = all(0 <= figure < _MAX_FIGURE for figure in structs.astuple(part))
        if not (quote and is_sound and part.unpriced_calls and _has_usage(part)):
            return None
        priced = quote.priced(part, Terms(), line.t.timestamp())
        calls = max(part.model_calls, part.unpriced_calls)
        gain = Spend(unpriced_calls=-part.unpriced_calls, assumed_nano_usd=-part.assumed_nano_usd)
        for name in ("cost_nano_usd", *_KIND_SUMS):
            setattr(gain, name, getattr(priced, name) * part.unpriced_calls // calls)
        covered_calls = min(part.subscription_calls, calls)
        gain.subscription_nano_usd = gain.cost_nano_usd * covered_calls // calls
        is_tiered = any(len(tariff.rates) > 1 for tariff in quote.tariffs)
        line.estimated |= part.unpriced_calls < calls or (is_tiered and calls > 1)
        return gain


def _has_usage(used: Line | Spend) -> bool:
    return bool(
        used.input_tokens or used.output_tokens or used.cache_read_tokens or used.cache_write_tokens
    )
