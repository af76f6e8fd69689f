"""Writes genai-prices' data to standard output as a `Table`.

This runs as a process of its own, because that library takes about a second and 100 MB to load.
"""

import sys
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Final

import msgspec
from genai_prices import types as source
from genai_prices.data_snapshot import get_snapshot

from skilld.model import NANO_PER_USD
from skilld.pricing.table import (
    HOUR_WRITE_FACTOR,
    SECONDS_PER_DAY,
    SPECIAL_KINDS,
    TABLE_VERSION,
    Match,
    Model,
    Provider,
    Rates,
    Table,
    Tariff,
)

Price = Decimal | source.TieredPrices | None


# The fields of a request that choose among a model's prices, and that its usage repeats.
_MODE_KEYS: Final = ("speed", "service_tier", "processing")


def export() -> Table:
    table = Table(TABLE_VERSION, {each.id: _provider(each) for each in get_snapshot().providers})
    models = (model for provider in table.providers.values() for model in provider.models)
    if not any(each.rates[0].input and each.rates[0].output for m in models for each in m.tariffs):
        raise ValueError("no model has rates for input and output")
    return table


def _provider(provider: source.Provider) -> Provider:
    return Provider(
        models=tuple(
            Model(_match(each.match), _tariffs(each), _modes(each)) for each in provider.models
        ),
        aliases=_match(provider.provider_match),
        own_models=_match(provider.model_match),
        resells=tuple(provider.fallback_model_providers or ()),
    )


def _match(logic: source.MatchLogic | None) -> Match:
    tests = list(_alternatives(logic))
    return Match(
        equals=tuple(t.equals.lower() for t in tests if isinstance(t, source.ClauseEquals)),
        starts=tuple(
            t.starts_with.lower() for t in tests if isinstance(t, source.ClauseStartsWith)
        ),
        ends=tuple(t.ends_with.lower() for t in tests if isinstance(t, source.ClauseEndsWith)),
        contains=tuple(t.contains.lower() for t in tests if isinstance(t, source.ClauseContains)),
        patterns=tuple(t.regex for t in tests if isinstance(t, source.ClauseRegex)),
        all_of=tuple(tuple(map(_match, t.and_)) for t in tests if isinstance(t, source.ClauseAnd)),
    )


def _alternatives(logic: source.MatchLogic | None) -> Iterable[source.MatchLogic]:
    if isinstance(logic, source.ClauseOr):
        for clause in logic.or_:
            yield from _alternatives(clause)
    elif logic is not None:
        yield logic


def _prices(model: source.ModelInfo) -> list[source.ConditionalPrice]:
    listed = model.prices
    return listed if isinstance(listed, list) else [source.ConditionalPrice(prices=listed)]


def _tariffs(model: source.ModelInfo) -> tuple[Tariff, ...]:
    if not all(_is_by_the_token(each.prices) for each in _prices(model)):
        return ()
    return tuple(map(_tariff, _prices(model)))


def _modes(model: source.ModelInfo) -> dict[str, tuple[Tariff, ...]]:
    """The library resolves each mode, for every day on which any of the model's prices changes."""
    variants = model.price_variants or []
    constraints = [each.constraint for each in variants] + [p.constraint for p in _prices(model)]
    starts = (c.start_date for c in constraints if isinstance(c, source.StartDateConstraint))
    changes = sorted({0, *(_unix_seconds(day, time()) for day in starts)})
    return {
        mode: tuple(
            Tariff(_rates(model.get_prices(datetime.fromtimestamp(at, UTC), {key: mode})), at)
            for at in changes
        )
        for variant in variants
        for key, mode in variant.when.items()
        if key in _MODE_KEYS and vars(variant.prices)
    }


def _is_by_the_token(price: source.ModelPrice) -> bool:
    """Whether tokens set the price. A model with no price at all counts, and is free."""
    units = {unit for unit, amount in vars(price).items() if amount is not None}
    return not units or bool(units & {"input_mtok", "output_mtok", "requests_kcount"})


def _tariff(conditional: source.ConditionalPrice) -> Tariff:
    rates = _rates(conditional.prices)
    match conditional.constraint:
        case source.StartDateConstraint(start_date=day):
            return Tariff(rates, from_unix_seconds=_unix_seconds(day, time()))
        case source.TimeOfDateConstraint(start_time=opens, end_time=closes):
            start, end = (_unix_seconds(date(1970, 1, 1), each) for each in (opens, closes))
            length = (end - start) % SECONDS_PER_DAY
            return Tariff(rates, daily_start_seconds=start, daily_length_seconds=length)
        case None:
            return Tariff(rates)
    raise ValueError(f"a price has a new kind of condition, {conditional.constraint!r}")


def _unix_seconds(day: date, clock: time) -> int:
    return int(datetime.combine(day, clock, clock.tzinfo or UTC).timestamp())


def _rates(price: source.ModelPrice) -> tuple[Rates, ...]:
    read = _first(price.cache_read_mtok, price.input_mtok)
    write = _first(price.cache_write_mtok, price.input_mtok)
    hour_write = price.cache_write_1h_mtok
    special = {kind: vars(price).get(f"{kind}_mtok") for kind in SPECIAL_KINDS}
    columns = (price.input_mtok, read, write, hour_write, price.output_mtok)
    tiered = [each for each in columns if isinstance(each, source.TieredPrices)]
    steps = {0, *(tier.start + 1 for each in tiered for tier in each.tiers)}
    return tuple(
        Rates(
            min_prompt_tokens=step,
            input=_nano_usd(price.input_mtok, step),
            cache_read=_nano_usd(read, step),
            cache_write=_nano_usd(write, step),
            hour_cache_write=_nano_usd(hour_write, step)
            or HOUR_WRITE_FACTOR * _nano_usd(price.input_mtok, step),
            output=_nano_usd(price.output_mtok, step),
            call_nano_usd=_nano_usd(price.requests_kcount, step) // 1000,
            web_search_nano_usd=_nano_usd(price.web_searches_kcount, step) // 1000,
            special={k: _nano_usd(rate, step) for k, rate in special.items() if rate is not None},
        )
        for step in sorted(steps)
    )


def _first(price: Price, otherwise: Price) -> Price:
    return otherwise if price is None else price


def _nano_usd(price: Price, prompt_tokens: int) -> int:
    if isinstance(price, source.TieredPrices):
        passed = [tier.price for tier in price.tiers if prompt_tokens > tier.start]
        price = passed[-1] if passed else price.base
    return round((price or 0) * NANO_PER_USD)


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(export()))
