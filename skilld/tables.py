"""Lays rows out in columns that fit a width. A cell is text and tones, and is never markup."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Final, Generic, Literal, NamedTuple, TypeVar

from rich.cells import cell_len, set_cell_size

from skilld.text import UNBOUNDED, plain

# From this width, columns stand two cells apart even if that leaves no room for a spare one.
ROOMY_CELLS: Final = 90
# Every column grows to one of these before any grows to the next, so one long name starves none.
GROWTH_ROUNDS: Final = (24, 48, UNBOUNDED)
MAX_PLAIN_CELLS: Final = 44

Tone = Literal["", "strong", "faint", "good", "busy", "warn", "bad", "money", "heading", "marked"]
RowT = TypeVar("RowT")


class Span(NamedTuple):
    text: str
    tone: Tone = ""


Cell = Span | list[Span]


@dataclass(frozen=True, eq=False)
class Column(Generic[RowT]):
    """One column: its title, how a row becomes its cell, and how it gives way.

    Attributes:
        width: the least. A column of text grows to hold its cells, as far as there is room.
        spare: when room is short, the column with the highest goes first. 0 always stays.
        order: what sorting by this column compares, lowest first.
        keeps_end: a cell that is too long loses its start, since a path's end says the most.
        widest: the most that a column grows to.
        overflows: a cell that is too long is not cut, and pushes the rest of its own row along.
    """

    title: str
    width: int
    cell: Callable[[RowT], Cell]
    is_number: bool = False
    spare: int = 0
    order: Callable[[RowT], Any] | None = None
    keeps_end: bool = False
    widest: int = UNBOUNDED
    overflows: bool = False

    def spans(self, row: RowT) -> list[Span]:
        cell = self.cell(row)
        spans = cell if isinstance(cell, list) else [cell]
        return [Span(plain(span.text), span.tone) for span in spans]


class Grid(Generic[RowT]):
    """Columns fitted to a width. It remembers the widest cells, so that they do not jitter."""

    def __init__(self, columns: Sequence[Column[RowT]]) -> None:
        self._wanted = {column: column.width for column in columns}
        self._widths: dict[Column[RowT], int] = {}
        self._sorted_by: Column[RowT] | None = None
        self._gap = 1

    def fit(self, rows: Sequence[RowT], width: int, sorted_by: Column[RowT] | None = None) -> None:
        self._sorted_by, self._gap = sorted_by, 1 if width < ROOMY_CELLS else 2
        for column, wanted in self._wanted.items():
            longest = max([wanted, *(cells(column.spans(row)) for row in rows)])
            self._wanted[column] = min(longest, column.widest)
        self._widths = {c: most if c.is_number else c.width for c, most in self._wanted.items()}
        for column in sorted(self._widths, key=lambda column: -column.spare):
            if column.spare and column is not sorted_by and self._total() > width:
                del self._widths[column]
        for limit in GROWTH_ROUNDS:
            for column, has in self._widths.items():
                short = min(self._wanted[column], limit) - has
                self._widths[column] += max(0, min(short, width - self._total()))
        if self._gap == 1 and self._total() + len(self._widths) - 1 <= width:
            self._gap = 2

    def heading(self) -> list[Span]:
        return self._line(
            lambda c: [Span(c.title, "marked" if c is self._sorted_by else "heading")]
        )

    def line(self, row: RowT) -> list[Span]:
        return self._line(lambda column: column.spans(row))

    def _line(self, spans_of: Callable[[Column[RowT]], list[Span]]) -> list[Span]:
        line: list[Span] = []
        for column, width in self._widths.items():
            spans = spans_of(column)
            if not column.overflows:
                spans = (_cut_start if column.keeps_end else _cut_end)(spans, width)
            padding = Span(" " * (width - cells(spans)))
            line += [padding, *spans] if column.is_number else [*spans, padding]
            line.append(Span(" " * self._gap))
        return line[:-1]

    def _total(self) -> int:
        return sum(self._widths.values()) + self._gap * (len(self._widths) - 1)


def _cut_end(spans: list[Span], width: int) -> list[Span]:
    if cells(spans) <= width:
        return spans
    kept, room = [], width - 1
    for span in spans:
        if cell_len(span.text) > room:
            kept.append(Span(set_cell_size(span.text, room) + "…", span.tone))
            break
        kept.append(span)
        room -= cell_len(span.text)
    return kept


def _cut_start(spans: list[Span], width: int) -> list[Span]:
    def mirrored(spans: list[Span]) -> list[Span]:
        return [Span(span.text[::-1], span.tone) for span in reversed(spans)]

    return mirrored(_cut_end(mirrored(spans), width))


def as_text(spans: list[Span]) -> str:
    return "".join(span.text for span in spans).rstrip()


def fitted(columns: Sequence[Column[RowT]], rows: Sequence[RowT], width: int) -> list[str]:
    """The heading and the rows as lines of text."""
    grid = Grid(columns)
    grid.fit(rows, width)
    return [as_text(grid.heading()), *(as_text(grid.line(row)) for row in rows)]


def listed(title: str, texts: Sequence[str], **traits: Any) -> Column[int]:
    """A column of ready texts, whose rows are their positions. It is as wide as the widest."""
    width = min(max(map(cell_len, [title, *texts])), traits.get("widest", UNBOUNDED))
    return Column(title, width, lambda row: Span(texts[row]), **traits)


def table(
    titles: Sequence[str], rows: Sequence[Sequence[str | int]], figures: Collection[str] = ()
) -> list[str]:
    """Lines in which no cell is cut. Numbers stand to the right, as do the `figures` columns."""
    if not rows:
        return []
    columns = [
        listed(
            title,
            [f"{value:,}" if isinstance(value, int) else value for value in values],
            is_number=isinstance(values[0], int) or title in figures,
            widest=MAX_PLAIN_CELLS,
            overflows=True,
        )
        for title, values in zip(titles, zip(*rows, strict=True), strict=True)
    ]
    return fitted(columns, range(len(rows)), UNBOUNDED)


def more(left_out: int) -> list[str]:
    """The last line of a list that `--top` may have cut."""
    return [f"... {left_out:,} more; --top 0 shows all"] if left_out > 0 else []


def bar(share: float, width: int, tone: Tone = "") -> list[Span]:
    """A gauge, full only at 100%. Its parts differ in shape, so that it reads without colour."""
    filled = max(min(round(share * width), width - (share < 1)), share > 0)
    tone = tone or ("bad" if share >= 1 else "warn" if share >= 0.8 else "good")
    return [Span("■" * filled, tone), Span("·" * (width - filled), "faint")]


def cells(spans: list[Span]) -> int:
    return sum(cell_len(span.text) for span in spans)
