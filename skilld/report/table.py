"""A report as text for a terminal."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import Final

from skilld.report import layout
from skilld.report.query import CALENDAR_GROUPINGS
from skilld.report.sections import sections
from skilld.report.summary import CostCentre, Report
from skilld.tables import Column, fitted, listed, more

BAR_CELLS: Final = 10
TREND_CELLS: Final = 8
MAX_NAME_CELLS: Final = 64
# A name is cut to this before the details move to a table of their own.
ENOUGH_NAME_CELLS: Final = 24
MIN_NAME_CELLS: Final = 10
_PATHS: Final = ("project", "path", "part of")
_EIGHTHS: Final = " ▏▎▍▌▋▊▉"
_LEVELS: Final = "▁▂▃▄▅▆▇█"


def render(report: Report, width: int, top: int) -> str:
    """The report, fitted to `width`. `top` limits the rows; 0 shows all."""
    lines = [layout.heading(report), "", *_main(report, width, top), ""]
    for note in layout.footnotes(report):
        lines += textwrap.wrap(note, width)
    for section in sections(report, top):
        columns = [
            _column(head, texts, is_number=number >= section.text_columns)
            for number, (head, *texts) in enumerate(zip(section.heads, *section.rows, strict=True))
        ]
        lines += ["", section.title, *textwrap.wrap(section.explanation, width), ""]
        lines += [*_lines(columns, len(section.rows), width), *more(section.left_out)]
    return "\n".join(lines)


def _main(report: Report, width: int, top: int) -> list[str]:
    shown = layout.shown_rows(report, top)
    rows = [*shown, report.total]
    names = _column(report.by, [*(layout.name(row.key, report.by) for row in shown), "total"])
    # Each column, and whether it is a detail.
    parts = [
        (_column(column.title, [*map(column.text, rows)], is_number=True), column.detail)
        for column in layout.columns(report)
    ]
    parts.append((_column("", [*_bars(shown), ""]), False))
    if report.by not in CALENDAR_GROUPINGS and len(report.total.trend) > 1:
        parts.append((_column("trend", [_spark(row.trend) for row in rows]), True))

    columns, details = [column for column, _ in parts], []
    if _room_beside(columns, width) < min(names.width, ENOUGH_NAME_CELLS):
        columns = [column for column, is_detail in parts if not is_detail]
        moved = [column for column, is_detail in parts if is_detail]
        details = ["", *_lines([names, *moved], len(rows), width)]
    *body, total = _lines([names, *columns], len(rows), width)
    return [*body, *more(len(report.rows) - len(shown)), total, *details]


def _column(title: str, texts: Sequence[str], is_number: bool = False) -> Column[int]:
    keeps_end = title in _PATHS
    return listed(title, texts, is_number=is_number, widest=MAX_NAME_CELLS, keeps_end=keeps_end)


def _room_beside(columns: list[Column[int]], width: int) -> int:
    return width - sum(column.width + 2 for column in columns)


def _lines(columns: list[Column[int]], row_count: int, width: int) -> list[str]:
    """A table in which the names and paths give way, the widest first."""
    widths = {c: c.width for c in columns if c is columns[0] or c.title in _PATHS}
    for _ in range(-_room_beside(columns, width + 2)):
        widest = max(widths, key=widths.__getitem__)
        widths[widest] -= widths[widest] > MIN_NAME_CELLS
    cut = [replace(c, width=widths[c], widest=widths[c]) if c in widths else c for c in columns]
    return fitted(cut, range(row_count), width)


def _bars(rows: list[CostCentre]) -> list[str]:
    longest = max((row.share or 0 for row in rows), default=0) or 1
    eighths = (round((row.share or 0) / longest * BAR_CELLS * 8) for row in rows)
    return [("█" * (length // 8) + _EIGHTHS[length % 8]).rstrip() for length in eighths]


def _spark(trend: Sequence[float]) -> str:
    """A sparkline. Each cell is a mean, so that one over more periods does not look dearer."""
    cells = min(TREND_CELLS, len(trend))
    parts = [trend[len(trend) * n // cells : len(trend) * (n + 1) // cells] for n in range(cells)]
    means = [sum(part) / len(part) for part in parts]
    return "".join(
        _LEVELS[round(mean / max(means) * (len(_LEVELS) - 1))] if mean else "·" for mean in means
    )
