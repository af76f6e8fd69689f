"""Arithmetic on spend that loses no token and no fraction of a cent."""

from collections.abc import Iterable
from typing import Final

from msgspec import structs

from skilld.figures import dollars
from skilld.model import Spend

MAX_HOST_USD: Final = 10**9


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
    pairs = zip(structs.astuple(spend), structs.astuple(counted), strict=True)
    return Spend(*(max(0, ours - theirs) for ours, theirs in pairs))


def scaled(spend: Spend, part: int, whole: int) -> Spend:
    """That share of each counter, rounded down."""
    return Spend(*(count * min(part, whole) // (whole or 1) for count in structs.astuple(spend)))


def within(spend: Spend, most: Spend) -> Spend:
    """`spend`, with no counter above that of `most`."""
    return Spend(*map(min, structs.astuple(spend), structs.astuple(most)))


def weight_of(spend: Spend) -> int:
    """Tokens weighted by their usual prices: a way to share out a cost whose rates are unknown."""
    return (
        20 * spend.input_tokens
        + 2 * spend.cache_read_tokens
        + 25 * spend.cache_write_tokens
        + 100 * spend.output_tokens
    )


def host_rate(cost_usd: object, spend: Spend) -> float | None:
    """Dollars for each unit of weight, if a host's own cost figure is usable."""
    if isinstance(cost_usd, int | float) and 0 < cost_usd <= min(weight_of(spend), MAX_HOST_USD):
        return cost_usd / weight_of(spend)
    return None


def price(spend: Spend, estimated: bool = False) -> str:
    return dollars(spend.cost_usd, spend.unpriced_calls > 0, estimated)
