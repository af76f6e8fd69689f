"""A report as one HTML page that loads nothing and runs no script."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files
from typing import Final

from skilld.figures import count, duration
from skilld.report import charts, layout
from skilld.report.query import CALENDAR_GROUPINGS
from skilld.report.sections import Section, sections
from skilld.report.summary import CostCentre, Report

_POLICY: Final = "default-src 'none'; style-src 'unsafe-inline'"


def render(report: Report, top: int) -> str:
    """The page's HTML. `top` limits the rows; 0 shows all."""
    title = escape(layout.heading(report)) if report.rows else "No runs"
    parts = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>skilld: {title}</title>",
        f"<style>\n{files(__package__).joinpath('page.css').read_text()}</style>\n</head>\n<body>",
        f"<h1>{title}</h1>",
        *(f'<p class="warning">The report {escape(w)}.</p>' for w in report.skipped.warnings()),
        *([_totals(report), _chart(report), _main(report, top)] if report.rows else []),
        '<div class="lesser">',
        *map(_section, sections(report, top)),
        "</div>",
        "</body>\n</html>\n",
    ]
    return "\n".join(parts)


def _totals(report: Report) -> str:
    total = report.total
    money = [*layout.money_columns(report), *layout.change_columns(report)]
    cards = {
        **{column.title.capitalize(): column.text(total) for column in money},
        "Billed tokens": count(total.billed_tokens, total.estimated),
        "Tokens": count(total.tokens, total.estimated),
        "Runs": count(total.runs),
        "Budget stops": count(total.budget_stops),
        "Waiting": duration(total.wait_ms),
    }
    items = (f"<div><dt>{name}</dt><dd>{escape(text)}</dd></div>" for name, text in cards.items())
    return f"<dl>{''.join(items)}</dl>"


def _chart(report: Report) -> str:
    series = charts.series_of(report)
    period = "day" if report.period_days == 1 else f"{report.period_days:,} days"
    legend = "".join(
        f'<li><svg viewBox="0 0 1 1"><rect class="{style}" width="1" height="1"/></svg>'
        f"{escape(name)}</li>"
        for name, style, _ in series
    )
    return (
        f"<section><h2>{report.ranked_by.capitalize()} per {period}</h2>\n"
        f'{charts.stacked_bars(report, series)}\n<ul class="legend">{legend}</ul></section>'
    )


def _main(report: Report, top: int) -> str:
    columns, shown = layout.columns(report), layout.shown_rows(report, top)
    longest = max(row.share or 0 for row in shown) or 1
    by_date = report.by in CALENDAR_GROUPINGS

    def line(name: str, row: CostCentre, bar: str) -> str:
        spark = "" if by_date else charts.sparkline(row.trend)
        texts = (name, *(column.text(row) for column in columns))
        return f"<tr>{_cells('td', texts)}<td>{bar}</td><td>{spark}</td></tr>"

    body = []
    for number, row in enumerate(shown):
        style = "s0" if by_date else f"s{number}" if number < charts.MAX_SERIES else "rest"
        shape = f'<rect class="{style}" width="{(row.share or 0) / longest:.1%}" height="100%"/>'
        body.append(line(layout.name(row.key, report.by), row, f'<svg class="bar">{shape}</svg>'))
    has_trend = not by_date and len(report.total.trend) > 1
    heads = (report.by, *(column.title for column in columns), "", "trend" if has_trend else "")
    notes = [*_more(len(report.rows) - len(shown)), *layout.footnotes(report)]
    table = _table(_cells("th", heads), body, line("total", report.total, ""))
    return f"<section><h2>Cost centres</h2>\n{table}{_paragraphs(notes)}</section>"


def _section(section: Section) -> str:
    rows = [f"<tr>{_cells('td', row, section.text_columns)}</tr>" for row in section.rows]
    style = "wide" if section.text_columns > 1 else "narrow"
    return (
        f'<section class="{style}"><h2>{section.title}</h2>{_paragraphs([section.explanation])}\n'
        f"{_table(_cells('th', section.heads, section.text_columns), rows)}"
        f"{_paragraphs(_more(section.left_out))}</section>"
    )


def _table(heads: str, rows: list[str], foot: str = "") -> str:
    body = "\n".join(rows)
    return (
        f"<table><thead><tr>{heads}</tr></thead>\n"
        f"<tbody>\n{body}\n</tbody><tfoot>{foot}</tfoot></table>\n"
    )


def _cells(tag: str, texts: Iterable[str], text_columns: int = 1) -> str:
    return "".join(
        f'<{tag} class="text">{escape(text)}</{tag}>'
        if number < text_columns
        else f"<{tag}>{escape(text)}</{tag}>"
        for number, text in enumerate(texts)
    )


def _paragraphs(texts: Iterable[str]) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts)


def _more(left_out: int) -> list[str]:
    return [f"{left_out:,} more; --top 0 lists all."] if left_out else []
