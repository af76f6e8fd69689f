"""Dollars by kind of token. Older lines have only a whole price, split by today's rates."""

from collections.abc import Iterable
from operator import mul
from typing import NamedTuple

from skilld.report.repricing import KINDS, Repricer
from skilld.report.sums import Usage, UsageKey


class Kinds(NamedTuple):
    """`tokens` and `nano_usd` are in the order of `KINDS`."""

    model_calls: int
    tokens: list[int]
    nano_usd: list[int]
    is_estimated: bool


def by_kind(usages: Iterable[tuple[UsageKey, Usage]], repricer: Repricer | None) -> Kinds:
    calls, tokens, nano_usd, is_estimated = 0, [0] * len(KINDS), [0] * len(KINDS), False
    for (model, *_), usage in usages:
        counts = [getattr(usage, f"{kind}_tokens") for kind in KINDS]
        sums = [getattr(usage, f"{kind}_nano_usd") for kind in KINDS]
        if usage.unsplit_nano_usd and any(counts) and repricer:
            weights = list(map(mul, counts, repricer.rates(model)))
            if whole := sum(weights):
                sums = [usage.unsplit_nano_usd * weight // whole for weight in weights]
                sums[weights.index(max(weights))] += usage.unsplit_nano_usd - sum(sums)
                is_estimated = True
        calls += usage.model_calls
        for index in range(len(KINDS)):
            tokens[index] += counts[index]
            nano_usd[index] += sums[index]
    return Kinds(calls, tokens, nano_usd, is_estimated)
