"""A report as text for a terminal."""

import textwrap
from collections.abc import Sequence
from typing import Final, NamedTuple

from rich.cells import cell_len, set_cell_size

from skilld.report import layout
from skilld.report.summary import Report, Row

BAR_CELLS: Final = 10
TREND_CELLS: Final = 8
MAX_NAME_CELLS: Final = 64
# A name is cut to this before the details move to a table of their own.
ENOUGH_NAME_CELLS: Final = 24
_GAP: Final = "  "
_EIGHTHS: Final = " ▏▎▍▌▋▊▉"
_LEVELS: Final = "▁▂▃▄▅▆▇█"


class _Strip(NamedTuple):
    """One column from its head down."""

    cells: list[str]
    left: bool = False
    detail: bool = False

    @property
    def width(self) -> int:
        return min(max(map(cell_len, self.cells)), MAX_NAME_CELLS)


def render(report: Report, width: int, top: int) -> str:
    """`top` limits the rows; 0 shows all."""
    lines = [layout.heading(report), "", *_main(report, width, top), ""]
    for note in layout.footnotes(report):
        lines += textwrap.wrap(note, width)
    for section in layout.sections(report, top):
        strips = [
            _Strip(list(cells), left=number < section.text_columns)
            for number, cells in enumerate(zip(section.heads, *section.rows, strict=True))
        ]
        lines += ["", section.title, *textwrap.wrap(section.explanation, width), ""]
        lines += [*_lines(strips, width), *_more(section.left_out)]
    return "\n".join(lines)


def _main(report: Report, width: int, top: int) -> list[str]:
    shown = layout.shown_rows(report, top)
    rows = [*shown, report.total]
    names = [layout.name(row.key, report.by) for row in shown]
    strips = [_Strip([report.by, *names, "total"], left=True)]
    for column in layout.columns(report):
        strips.append(_Strip([column.title, *map(column.text, rows)], detail=column.detail))
    strips.append(_Strip(["", *_bars(shown), ""], left=True))
    if report.by != "day" and len(report.total.trend) > 1:
        sparks = [_spark(row.trend) for row in rows]
        strips.append(_Strip(["trend", *sparks], left=True, detail=True))

    details = []
    if _room_for_names(strips, width) < min(strips[0].width, ENOUGH_NAME_CELLS):
        details = ["", *_lines([strips[0], *(strip for strip in strips if strip.detail)], width)]
        strips = [strip for strip in strips if not strip.detail]
    *body, total = _lines(strips, width)
    return [*body, *_more(len(report.rows) - len(shown)), total, *details]


def _room_for_names(strips: list[_Strip], width: int) -> int:
    return width - sum(strip.width + len(_GAP) for strip in strips[1:])


def _lines(strips: list[_Strip], width: int) -> list[str]:
    name_cells = min(strips[0].width, max(_room_for_names(strips, width), 10))
    sizes = [name_cells, *(strip.width for strip in strips[1:])]
    padded = [
        [_fit(cell, size) if strip.left else cell.rjust(size) for cell in strip.cells]
        for strip, size in zip(strips, sizes, strict=True)
    ]
    return [_GAP.join(cells).rstrip() for cells in zip(*padded, strict=True)]


def _fit(text: str, cells: int) -> str:
    if cell_len(text) > cells:
        return set_cell_size(text, cells - 1) + "…"
    return set_cell_size(text, cells)


def _more(left_out: int) -> list[str]:
    return [f"… {left_out:,} more; --top 0 shows all"] if left_out else []


def _bars(rows: list[Row]) -> list[str]:
    longest = max((row.share or 0 for row in rows), default=0) or 1
    eighths = (round((row.share or 0) / longest * BAR_CELLS * 8) for row in rows)
    return [("█" * (length // 8) + _EIGHTHS[length % 8]).rstrip() for length in eighths]


def _spark(trend: Sequence[float]) -> str:
    """Each cell is a mean, so that one which covers more periods does not look dearer."""
    cells = min(TREND_CELLS, len(trend))
    parts = [trend[len(trend) * n // cells : len(trend) * (n + 1) // cells] for n in range(cells)]
    means = [sum(part) / len(part) for part in parts]
    return "".join(
        _LEVELS[round(mean / max(means) * (len(_LEVELS) - 1))] if mean else "·" for mean in means
    )
