"""Counts, money and time as people read them. Unknown never looks like zero."""

from typing import Final

UNKNOWN: Final = "-"


def count(value: float | None, estimated: bool = False) -> str:
    return UNKNOWN if value is None else f"{'~' if estimated else ''}{value:,.0f}"


def brief(value: float) -> str:
    """A count for an axis, where room matters more than digits."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:.4g}{suffix}"
    return f"{value:.4g}"


def dollars(
    usd: float | None, unpriced: bool = False, estimated: bool = False, *, exact: bool = False
) -> str:
    """A sum, in cents unless it is under one. `exact` is for a limit, which must not be rounded.

    With `unpriced`, some calls had no price, so the true cost is higher.
    """
    if usd is None:
        return "unpriced"
    is_fine = 0 < usd < 0.01 or (exact and round(usd, 2) != round(usd, 4))
    figure = "<$0.0001" if 0 < usd < 0.0001 else f"${usd:,.{4 if is_fine else 2}f}"
    return f"{'~' if estimated else ''}{figure}{'+' if unpriced else ''}"


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def duration(ms: float, *, exact: bool = False) -> str:
    """A time in the largest unit that it fills, or with `exact` in seconds, as limits are set."""
    if exact:
        return f"{ms / 1000:,g} s"
    for size, unit in ((86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s")):
        if ms >= size:
            return f"{ms / size:,.1f}{unit}"
    return f"{ms}ms" if ms else "0"
