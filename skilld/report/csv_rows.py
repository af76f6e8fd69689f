"""A report's rows as CSV."""

import csv
import io
from typing import Final

from msgspec import structs

from skilld.report.summary import CostCentre, Report
from skilld.text import plain

_FIGURES: Final = tuple(
    name for name in CostCentre.__struct_fields__ if name not in ("key", "trend")
)
_FORMULA_STARTS: Final = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def render(report: Report) -> str:
    """The CSV. It has no total line, so that a spreadsheet's own sums come out right."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    names = [n for n in _FIGURES if report.compared_with or not n.startswith("previous_")]
    writer.writerow((report.by, *names))
    for row in report.rows:
        figures = structs.asdict(row)
        writer.writerow((_text(row.key or ""), *(_figure(figures[name]) for name in names)))
    return text.getvalue()


def _text(name: str) -> str:
    """A name that no spreadsheet runs as a formula. Some start a new cell after a semicolon."""
    parts = plain(name).split(";")
    return ";".join(
        f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part for part in parts
    )


def _figure(value: float | bool | None) -> str:
    if isinstance(value, float):
        return f"{value:.9f}".rstrip("0").removesuffix(".")
    return "" if value is None else str(value).lower()
