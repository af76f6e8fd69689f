"""Caps as gauges, from the same view that `skilld caps` shows and admission enforces."""

from collections.abc import Iterator
from datetime import datetime
from operator import itemgetter
from typing import Final

from skilld.daemon.metrics.families import Family, Labels
from skilld.daemon.metrics.labels import label
from skilld.daemon.slices import SLICE_SIZE, in_slices
from skilld.kernel import views
from skilld.kernel.board import Board
from skilld.model import BudgetField
from skilld.protocol.status import CapStatus

MAX_CAP_SETS: Final = 200
BY_CAP: Final = ("cap", "each", "per", "scope")
UNITS: Final[dict[BudgetField, str]] = {
    "cost_usd": "usd",
    "tokens": "tokens",
    "billed_tokens": "billed_tokens",
    "model_calls": "model_calls",
}
FIGURES: Final = {
    "limit": ("limits", "What a cap allows in this window, raises included."),
    "spent": ("spent", "What has been spent under a cap in this window."),
    "reserved": ("reserved", "What calls in flight have set aside under a cap."),
}


async def fullest_accounts(board: Board) -> list[CapStatus]:
    """Shares of a cap cannot be added up, so past the limit the emptiest are left out."""
    fullest: list[tuple[float, CapStatus]] = []

    def take(some: list[CapStatus]) -> None:
        fullest.extend((_used_ratio(cap), cap) for cap in some)
        fullest.sort(key=itemgetter(0), reverse=True)
        del fullest[MAX_CAP_SETS:]

    await in_slices(views.caps(board, SLICE_SIZE), take)
    return [cap for _, cap in fullest]


def cap_families(fullest: list[CapStatus]) -> Iterator[Family]:
    caps = {(label(cap.name), label(cap.each or ""), cap.per, cap.scope): cap for cap in fullest}
    for figure, (attribute, help) in FIGURES.items():
        for field, unit in UNITS.items():
            values: dict[Labels, float] = {
                labels: getattr(cap, attribute)[field]
                for labels, cap in caps.items()
                if field in cap.limits
            }
            yield Family(f"skilld_cap_{figure}_{unit}", help, BY_CAP, values)
    yield Family(
        "skilld_cap_used_ratio",
        "Spent over limit, for the fullest of a cap's limits.",
        BY_CAP,
        {labels: _used_ratio(cap) for labels, cap in caps.items()},
    )
    yield Family(
        "skilld_cap_reset_timestamp_seconds",
        "When a cap's window ends.",
        BY_CAP,
        {labels: datetime.fromisoformat(cap.resets_at).timestamp() for labels, cap in caps.items()},
    )


def _used_ratio(cap: CapStatus) -> float:
    return max(cap.spent[field] / limit if limit else 1 for field, limit in cap.limits.items())
