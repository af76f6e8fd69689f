"""Arithmetic on spend that loses no token and no fraction of a cent."""

from collections.abc import Iterable
from typing import Final

from msgspec import structs

from skilld.figures import dollars
from skilld.model import Record, Spend, to_nano_usd

MAX_HOST_USD: Final = 10**9


def spend_of(record: Record) -> Spend:
    return Spend(
        tokens=record.tokens,
        tool_calls=record.tool_calls,
        model_calls=record.model_calls,
        input_tokens=record.input_tokens,
        cache_read_tokens=record.cache_read_tokens,
        cache_write_tokens=record.cache_write_tokens,
        output_tokens=record.output_tokens,
        cost_nano_usd=to_nano_usd(record.cost_usd or 0),
        unpriced_calls=record.unpriced_calls,
    )


def total_of(spends: Iterable[Spend]) -> Spend:
    total = Spend()
    for spend in spends:
        total.add(spend)
    return total


def part_of(spend: Spend, index: int, parts: int) -> Spend:
    """One of `parts` nearly equal parts. No part shrinks when `spend` grows."""
    return Spend(*((count + index) // parts for count in structs.astuple(spend)))


def apportion(total: int, weights: list[int]) -> list[int]:
    """Whole shares that add up to `total` exactly. They are equal if no weight is above 0."""
    if not any(weights):
        weights = [1] * len(weights)
    whole, so_far, given, shares = sum(weights), 0, 0, []
    for weight in weights:
        so_far += weight
        shares.append(total * so_far // whole - given)
        given += shares[-1]
    return shares


def beyond(spend: Spend, counted: Spend) -> Spend:
    """What `spend` holds over `counted`, counter by counter."""
    names = Spend.__struct_fields__
    return Spend(*(max(0, getattr(spend, name) - getattr(counted, name)) for name in names))


def weight_of(spend: Spend) -> int:
    """Tokens weighted by their usual prices: a way to share out a cost whose rates are unknown."""
    return (
        20 * spend.input_tokens
        + 2 * spend.cache_read_tokens
        + 25 * spend.cache_write_tokens
        + 100 * spend.output_tokens
    )


def host_rate(cost_usd: object, spend: Spend) -> float | None:
    """Billionths of a dollar for each unit of weight, if a host's own cost figure is usable."""
    if isinstance(cost_usd, int | float) and 0 < cost_usd <= min(weight_of(spend), MAX_HOST_USD):
        return to_nano_usd(cost_usd) / weight_of(spend)
    return None


def price(spend: Spend, estimated: bool = False) -> str:
    return dollars(spend.cost_usd, spend.unpriced_calls > 0, estimated)
