"""Limits and usage as whole numbers by meter, so that budgets and caps share their arithmetic."""

from functools import lru_cache
from typing import Final, Literal, cast, get_args

from skilld import figures
from skilld.model import NANO_PER_USD, Budget, BudgetField, Spend, to_nano_usd

# Nothing limits these. A cap counts them, to tell how far its dollars can be trusted.
Doubt = Literal["estimated_calls", "uncounted_calls"]
Meter = Literal[
    "tokens", "tool_calls", "model_calls", "wall_ms", "billed_tokens", "cost_nano_usd", Doubt
]
Amounts = dict[Meter, int]

# Known only after a call, so they are reserved beforehand and can overshoot.
REPORTED: Final[tuple[Meter, ...]] = ("tokens", "billed_tokens", "cost_nano_usd")
CAPPED: Final[tuple[Meter, ...]] = (*REPORTED, "model_calls")
DOUBTS: Final[tuple[Doubt, ...]] = get_args(Doubt)


def limits_of(budget: Budget) -> Amounts:
    return _limits_of(budget).copy()


@lru_cache(1024)
def _limits_of(budget: Budget) -> Amounts:
    wall, cost = budget.max_wall_seconds, budget.max_cost_usd
    limits: dict[Meter, int | None] = {
        "tokens": budget.max_tokens,
        "tool_calls": budget.max_tool_calls,
        "model_calls": budget.max_model_calls,
        "wall_ms": None if wall is None else round(wall * 1000),
        "billed_tokens": budget.max_billed_tokens,
        "cost_nano_usd": None if cost is None else to_nano_usd(cost),
    }
    return {meter: limit for meter, limit in limits.items() if limit is not None}


def used(spend: Spend, meter: Meter) -> int:
    """Limits in dollars also count what is assumed of unpriced calls."""
    amount: int = getattr(spend, meter)
    return amount + spend.assumed_nano_usd if meter == "cost_nano_usd" else amount


def doubts_of(spend: Spend, is_estimated: bool) -> Amounts:
    if spend.assumed_nano_usd or (is_estimated and spend.cost_nano_usd):
        return {"estimated_calls": 1}
    return {"uncounted_calls": spend.unpriced_calls} if spend.unpriced_calls else {}


def draw(drawn: Amounts, spend: Spend, meters: Amounts | tuple[Meter, ...]) -> None:
    for meter in meters:
        if meter != "wall_ms":
            drawn[meter] = drawn.get(meter, 0) + used(spend, meter)


def add(into: Amounts, amounts: Amounts, sign: int = 1, only: Amounts | None = None) -> None:
    """Zeros are left out, so that whatever was set aside and given back leaves no trace."""
    for meter, amount in amounts.items():
        if only is not None and meter not in only:
            continue
        if total := into.get(meter, 0) + sign * amount:
            into[meter] = total
        else:
            into.pop(meter, None)


def field_of(meter: Meter) -> BudgetField:
    return "cost_usd" if meter == "cost_nano_usd" else cast(BudgetField, meter)


def published(amounts: Amounts) -> dict[BudgetField, int | float]:
    """In the protocol's names and units."""
    return {
        field_of(meter): amount / NANO_PER_USD if meter == "cost_nano_usd" else amount
        for meter, amount in amounts.items()
    }


def spelled(meter: Meter, amount: int) -> str:
    if meter == "cost_nano_usd":
        return figures.dollars(amount / NANO_PER_USD, exact=True)
    if meter == "wall_ms":
        return figures.duration(amount, exact=True)
    noun = meter.replace("_", " ")
    return f"{amount:,} {noun[:-1] if amount == 1 else noun}"
