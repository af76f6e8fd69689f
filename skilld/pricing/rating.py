"""Applies a model's rates to one call."""

import re
import time
from collections.abc import Iterable
from fractions import Fraction
from typing import Final

from msgspec import Struct, structs

from skilld.config import PriceSection
from skilld.model import Spend, to_nano_usd
from skilld.pricing.table import HOUR_WRITE_FACTOR, SPECIAL_KINDS, Model, Rates, Tariff
from skilld.pricing.terms import Terms

_MILLION: Final = 1_000_000
# What genai-prices leaves out: Anthropic's published terms, which Claude Code applies too.
US_ONLY_FACTOR: Final = Fraction(11, 10)
WEB_SEARCH_NANO_USD: Final = 10_000_000
_EARLY_FAST_MODELS: Final = re.compile(r"opus-4[-.][67](?!\d|.*fast)")
_EARLY_FAST_FACTOR: Final = 6
# For a model that is not listed: what these modes cost with most that are.
_USUAL_FACTORS: Final = {"fast": Fraction(2), "batch": Fraction(1, 2), "flex": Fraction(1, 2)}


class Quote(Struct, frozen=True, gc=False):
    """A model's rates. The operator's own are for plain calls, and vary as the `listed` ones do."""

    model: str
    tariffs: tuple[Tariff, ...]
    listed: Model | None = None
    is_own: bool = False

    @property
    def is_free(self) -> bool:
        for tariff in self.tariffs:
            for rates in tariff.rates:
                if not _is_free(rates):
                    return False
        return True

    def priced(self, spend: Spend, terms: Terms, unix_seconds: float | None = None) -> Spend:
        """`spend` with its cost. If it sums several calls, their mean prompt chooses the rates."""
        calls = max(spend.model_calls, spend.unpriced_calls, 1)
        rates, factor = self._rates(terms.mode, spend.prompt_tokens // calls, unix_seconds)
        if terms.is_us_only:
            factor *= US_ONLY_FACTOR
        hour_writes = min(spend.hour_cache_write_tokens, spend.cache_write_tokens)
        per_million = [
            spend.input_tokens * rates.input,
            spend.cache_read_tokens * rates.cache_read,
            (spend.cache_write_tokens - hour_writes) * rates.cache_write
            + hour_writes * rates.hour_cache_write,
            spend.output_tokens * rates.output,
        ]
        if terms.special:
            per_million[0] = _of_kind("input", spend.input_tokens, rates, terms)
            per_million[1] = _of_kind("cache_read", spend.cache_read_tokens, rates, terms)
            per_million[3] = _of_kind("output", spend.output_tokens, rates, terms)
        parts = scaled(per_million, factor.numerator, _MILLION * factor.denominator)
        fees = calls * rates.call_nano_usd
        if terms.web_searches and not _is_free(rates):
            fees += terms.web_searches * (rates.web_search_nano_usd or WEB_SEARCH_NANO_USD)
        return with_cost(spend, sum(parts) + fees, parts)

    def plain_nano_usd(self, prompt: int, output: int, unix_seconds: float | None = None) -> int:
        """The cost of one call of so many tokens, with nothing cached and on no special terms."""
        rates = _rates_for(self.tariffs, prompt, unix_seconds)
        per_million = prompt * rates.input + output * rates.output
        return (per_million + _MILLION // 2) // _MILLION + rates.call_nano_usd

    def _rates(
        self, mode: str | None, prompt_tokens: int, unix_seconds: float | None
    ) -> tuple[Rates, Fraction | int]:
        """The rates, and what they are to be multiplied by."""
        rates = _rates_for(self.tariffs, prompt_tokens, unix_seconds)
        if mode is None:
            return rates, 1
        if self.listed is None:
            return rates, _USUAL_FACTORS.get(mode, 1)
        if mode not in self.listed.modes:
            is_early = mode == "fast" and _EARLY_FAST_MODELS.search(self.model.lower())
            return rates, _EARLY_FAST_FACTOR if is_early else 1
        varied = _rates_for(self.listed.modes[mode], prompt_tokens, unix_seconds)
        if not self.is_own:
            return varied, 1
        plain = _rates_for(self.listed.tariffs, prompt_tokens, unix_seconds)
        return rates, Fraction(varied.input, plain.input) if plain.input else 1


def own_quote(section: PriceSection, model: str = "", listed: Model | None = None) -> Quote:
    fresh = to_nano_usd(section.input)
    read, write, hour_write = (
        default if rate is None else to_nano_usd(rate)
        for rate, default in (
            (section.cache_read, fresh),
            (section.cache_write, fresh),
            (section.cache_write_1h, HOUR_WRITE_FACTOR * fresh),
        )
    )
    rates = Rates(0, fresh, read, write, hour_write, to_nano_usd(section.output))
    return Quote(model, (Tariff((rates,)),), listed, is_own=True)


def scaled(amounts: Iterable[int], times: int, divisor: int) -> list[int]:
    """Whole numbers, rounded so that they add up to the rounded total."""
    parts, total, given = [], divisor // 2, 0
    for amount in amounts:
        total += amount * times
        parts.append(part := total // divisor - given)
        given += part
    return parts


def with_cost(spend: Spend, nano_usd: int, parts: list[int]) -> Spend:
    """`parts` are for input, cache reads, cache writes and output."""
    return structs.replace(
        spend,
        cost_nano_usd=nano_usd,
        input_nano_usd=parts[0],
        cache_read_nano_usd=parts[1],
        cache_write_nano_usd=parts[2],
        output_nano_usd=parts[3],
        unpriced_calls=0,
        assumed_nano_usd=0,
    )


def _is_free(rates: Rates) -> bool:
    by_the_token = rates.input or rates.cache_read or rates.cache_write or rates.output
    return not (by_the_token or rates.hour_cache_write or rates.call_nano_usd)


def _of_kind(kind: str, tokens: int, rates: Rates, terms: Terms) -> int:
    per_million = 0
    for name, count in terms.special.items():
        if name in rates.special and SPECIAL_KINDS[name] == kind:
            counted = min(count, tokens)
            per_million += counted * rates.special[name]
            tokens -= counted
    rate: int = getattr(rates, kind)
    return per_million + tokens * rate


def _rates_for(
    tariffs: tuple[Tariff, ...], prompt_tokens: int, unix_seconds: float | None
) -> Rates:
    tariff = tariffs[0]
    if len(tariffs) > 1:
        when = time.time() if unix_seconds is None else unix_seconds
        tariff = next((each for each in reversed(tariffs) if each.holds(when)), tariff)
    for rates in reversed(tariff.rates):
        if prompt_tokens >= rates.min_prompt_tokens:
            break
    return rates
