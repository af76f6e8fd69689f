"""The page's charts, as inline SVG."""

import math
from collections.abc import Iterator, Sequence
from datetime import timedelta
from html import escape
from typing import Final, NamedTuple

from skilld import figures
from skilld.report import layout
from skilld.report.query import CALENDAR_GROUPINGS
from skilld.report.summary import Report

# As many as `page.css` has colours for.
MAX_SERIES: Final = 7
_WIDTH, _HEIGHT = 1080, 280
_LEFT, _TOP, _BOTTOM = 64, 10, 26
_MAX_BAR_WIDTH: Final = 72
_MAX_DATE_LABELS: Final = 10


class Series(NamedTuple):
    name: str
    style: str
    values: Sequence[float]


def series_of(report: Report) -> list[Series]:
    """The dearest rows, each with a colour, and all the others as one."""
    if report.by in CALENDAR_GROUPINGS:
        return [Series("total", "s0", report.total.trend)]
    series = [
        Series(layout.name(row.key, report.by), f"s{number}", row.trend)
        for number, row in enumerate(report.rows[:MAX_SERIES])
    ]
    if rest := [row.trend for row in report.rows[MAX_SERIES:]]:
        sums = list(map(math.fsum, zip(*rest, strict=True)))
        series.append(Series(f"{len(rest):,} more", "rest", sums))
    return series


def stacked_bars(report: Report, series: list[Series]) -> str:
    step = _round_step(max(report.total.trend, default=0) / 4)
    ceiling = step * max(1, math.ceil(max(report.total.trend, default=0) / step))
    shapes = [*_grid(report, step, ceiling), *_bars(report, series, ceiling)]
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Spend over time">'
        f"{''.join(shapes)}</svg>"
    )


def sparkline(trend: Sequence[float]) -> str:
    if len(trend) < 2:
        return ""
    peak = max(trend) or 1
    points = " ".join(
        f"{1 + 88 * number / (len(trend) - 1):.1f},{19 - 18 * value / peak:.1f}"
        for number, value in enumerate(trend)
    )
    return f'<svg class="spark" viewBox="0 0 90 20"><polyline points="{points}"/></svg>'


def _round_step(least: float) -> float:
    if not least:
        return 1
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)


def _y(value: float, ceiling: float) -> float:
    return _TOP + (_HEIGHT - _TOP - _BOTTOM) * (1 - value / ceiling)


def _grid(report: Report, step: float, ceiling: float) -> Iterator[str]:
    for number in range(round(ceiling / step) + 1):
        y = _y(number * step, ceiling)
        label = ("$" if report.ranked_by == "cost" else "") + figures.brief(number * step)
        yield f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{y:.1f}" y2="{y:.1f}"/>'
        yield f'<text x="{_LEFT - 8}" y="{y + 4:.1f}" text-anchor="end">{label}</text>'


def _bars(report: Report, series: list[Series], ceiling: float) -> Iterator[str]:
    if report.first_day is None:
        return
    periods = len(report.total.trend)
    pitch = (_WIDTH - _LEFT - 24) / periods
    width = min(pitch * 0.8, _MAX_BAR_WIDTH)
    show = figures.dollars if report.ranked_by == "cost" else figures.count
    for period in range(periods):
        day = report.first_day + timedelta(days=period * report.period_days)
        middle, below = _LEFT + pitch * (period + 0.5), 0.0
        for name, style, values in series:
            if value := values[period]:
                bottom, below = _y(below, ceiling), below + value
                top = _y(below, ceiling)
                yield (
                    f'<rect class="{style}" x="{middle - width / 2:.1f}" y="{top:.1f}" '
                    f'width="{width:.1f}" height="{bottom - top:.1f}">'
                    f"<title>{escape(f'{day}, {name}: {show(value)}')}</title></rect>"
                )
        if period % math.ceil(periods / _MAX_DATE_LABELS) == 0:
            yield f'<text x="{middle:.1f}" y="{_HEIGHT - 6}" text-anchor="middle">{day}</text>'
