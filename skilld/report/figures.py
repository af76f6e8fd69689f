"""Numbers as the table and the page show them. Unknown never looks like zero."""

from typing import Final

UNKNOWN: Final = "-"


def count(value: float | None, estimated: bool = False) -> str:
    if value is None:
        return UNKNOWN
    return f"{'~' * estimated}{value:,.0f}"


def brief(value: float) -> str:
    """A count for an axis, where room matters more than digits."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:.4g}{suffix}"
    return f"{value:.4g}"


def dollars(usd: float | None, unpriced: bool = False, estimated: bool = False) -> str:
    """With `unpriced`, some calls had no price, so the true cost is higher."""
    if usd is None:
        return "unpriced"
    figure = f"${usd:,.2f}"
    if 0 < usd < 0.01:
        figure = f"${usd:.4f}" if usd >= 0.0001 else "<$0.0001"
    return f"{'~' * estimated}{figure}{'+' * unpriced}"


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def duration(ms: int) -> str:
    for size, unit in ((86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s")):
        if ms >= size:
            return f"{ms / size:,.1f}{unit}"
    return f"{ms}ms" if ms else "0"
