"""The things that budgets and caps limit, as people type and read them."""

import argparse
from collections.abc import Callable, Iterable
from typing import Final, NamedTuple

from skilld import figures
from skilld.cli.shared.flag_types import parse_count, parse_dollars, parse_seconds
from skilld.model import BudgetField
from skilld.protocol.status import Figures


class Meter(NamedTuple):
    parameter: str
    noun: str
    parse: Callable[[str], float]
    example: str
    metavar: str = "N"

    @property
    def flag(self) -> str:
        return "--" + self.parameter.replace("_", "-")


METERS: Final[dict[BudgetField, Meter]] = {
    "tokens": Meter("tokens", "tokens", parse_count, "5k"),
    "tool_calls": Meter("tool_calls", "tool calls", parse_count, "10"),
    "model_calls": Meter("model_calls", "model calls", parse_count, "10"),
    "billed_tokens": Meter("billed_tokens", "billed tokens", parse_count, "1.5M"),
    "wall_ms": Meter("wall_seconds", "wall time", parse_seconds, "90s", "SECONDS"),
    "cost_usd": Meter("cost_usd", "cost", parse_dollars, "0.50", "DOLLARS"),
}


def add_flags(parser: argparse.ArgumentParser, fields: Iterable[BudgetField]) -> None:
    for meter in map(METERS.__getitem__, fields):
        help_text = f"add to the limit on {meter.noun}, as in {meter.example}"
        parser.add_argument(meter.flag, type=meter.parse, metavar=meter.metavar, help=help_text)


def given(args: argparse.Namespace) -> Figures:
    """The amounts named by flags, each in the unit of its parameter."""
    amounts = {field: getattr(args, meter.parameter, None) for field, meter in METERS.items()}
    return {field: amount for field, amount in amounts.items() if amount is not None}


def parameters(amounts: Figures) -> dict[str, int | float]:
    return {METERS[field].parameter: amount for field, amount in amounts.items()}


def figure(field: BudgetField, amount: float) -> str:
    if field == "cost_usd":
        return figures.dollars(amount)
    return figures.duration(int(amount)) if field == "wall_ms" else figures.count(amount)


def used_of(field: BudgetField, used: float, limit: float) -> str:
    """Such as `4,200 of 6,000 tokens`."""
    return f"{figure(field, used)} {of_limit(field, limit)}"


def of_limit(field: BudgetField, limit: float) -> str:
    noun = "" if field == "cost_usd" else f" {METERS[field].noun}"
    return f"of {figure(field, limit)}{noun}"


def share(used: float, limit: float) -> float:
    return used / limit if limit else 1.0


def fullest(used: Figures, limits: Figures) -> tuple[float, BudgetField] | None:
    """The limit that is nearest to running out, and how much of it is gone."""
    shares = ((share(used.get(field, 0), limit), field) for field, limit in limits.items())
    return max(shares, default=None)
