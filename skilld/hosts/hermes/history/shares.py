"""Shares a session's totals out among its calls."""

from dataclasses import replace
from typing import Final

from skilld.history.spends import apportion, beyond, total_of, weight_of
from skilld.history.steps import ModelCall
from skilld.hosts.hermes.history.database import COUNTERS, Bill
from skilld.model import Spend
from skilld.pricing.usage import read_usage

MAX_UNLISTED_CALLS: Final = 10_000


def unpaid(bills: list[Bill], counted: Spend) -> tuple[list[Bill], Spend]:
    """What is left of the bills, and of `counted`, which pays for the earliest models first."""
    due = []
    for bill in bills:
        rest, counted = beyond(bill.spend, counted), beyond(counted, bill.spend)
        if rest.billed_tokens:
            due.append(replace(bill, spend=rest))
    return due, counted


def share(bills: list[Bill], calls: list[ModelCall], at_ms: int) -> list[ModelCall]:
    """Replace the calls' guesses by shares of the bills. Returns the calls that had to be added."""
    counts = [max(1, bill.spend.model_calls) for bill in bills]
    missing = max(min(sum(counts) - len(calls), MAX_UNLISTED_CALLS), len(bills) - len(calls))
    total = total_of(read_usage(call.usage) for call in calls)
    usual = {name: getattr(total, name) // (len(calls) or 1) for name in COUNTERS}
    unlisted = [ModelCall(at_ms, "", usual, is_side=True) for _ in range(missing)]
    queue = [*calls, *unlisted]
    spare = apportion(len(queue) - len(bills), [count - 1 for count in counts])
    for bill, more in zip(bills, spare, strict=True):
        _pay(bill, queue[: more + 1])
        del queue[: more + 1]
    return unlisted


def _pay(bill: Bill, calls: list[ModelCall]) -> None:
    guesses, total = [read_usage(call.usage) for call in calls], bill.spend
    # A provider that caches most of the prompt bills only its new part as fresh input.
    is_cached = total.cache_read_tokens * 2 > total.prompt_tokens
    fresh = [guess.input_tokens if is_cached else guess.prompt_tokens for guess in guesses]
    shares = zip(
        apportion(total.input_tokens, fresh),
        apportion(total.cache_read_tokens, [guess.cache_read_tokens for guess in guesses]),
        apportion(total.cache_write_tokens, fresh),
        apportion(total.output_tokens, [guess.output_tokens for guess in guesses]),
        strict=True,
    )
    for call, counts in zip(calls, shares, strict=True):
        call.usage = dict(zip(COUNTERS, counts, strict=True))
        spend = read_usage(call.usage)
        call.tokens = min(call.tokens or 0, spend.prompt_tokens) + spend.output_tokens
        call.model, call.provider = bill.model, bill.provider
        call.host_rate = bill.host_rate
        if bill.stated_rate:
            call.usage["cost"] = bill.stated_rate * weight_of(spend)
