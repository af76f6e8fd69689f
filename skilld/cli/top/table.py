"""A pane on the screen. It draws only the rows in sight, however many there are."""

from collections.abc import Hashable
from typing import Any, ClassVar, Final

from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from skilld.cli.top.panes import Pane
from skilld.cli.top.tones import CURSOR, STYLES
from skilld.tables import Column, Grid, Span

WHEEL_ROWS: Final = 3
# One cell on each side. The left one marks the cursor.
MARGIN_CELLS: Final = 2


class Table(Widget, can_focus=True):
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "step(-1)"),
        Binding("down", "step(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown,space", "page(1)"),
        Binding("home,g", "first"),
        Binding("end,G", "last"),
    ]

    class Moved(Message):
        """The operator moved the cursor."""

    def __init__(self, pane: Pane[Any]) -> None:
        super().__init__(id=pane.title.lower())
        self.pane = pane
        self.rows: list[Any] = []
        self._grid = Grid(pane.columns)
        self._empty_text = ""
        self._sorted_by: Column[Any] | None = None
        self._cursor = self._first_in_sight = 0
        # None until the operator picks a row: the cursor then stays at the head of the list.
        self._followed: Hashable | None = None

    @property
    def selected_run(self) -> str | None:
        return self.pane.run(self.rows[self._cursor]) if self.rows else None

    def show(self, rows: list[Any], empty_text: str, sorted_by: Column[Any] | None) -> None:
        self.rows, self._empty_text, self._sorted_by = rows, empty_text, sorted_by
        if self._followed is None:
            self._place(0)
            return
        found = (at for at, row in enumerate(rows) if self.pane.key(row) == self._followed)
        self._place(next(found, self._cursor))
        self.follow()

    def follow(self) -> None:
        self._followed = self.pane.key(self.rows[self._cursor]) if self.rows else None

    def rewind(self) -> None:
        self._followed = None

    def action_step(self, rows: int) -> None:
        self._place(self._cursor + rows)
        self.follow()
        self.post_message(self.Moved())

    def action_page(self, pages: int) -> None:
        self.action_step(pages * self._rows_in_sight)

    def action_first(self) -> None:
        self.action_step(-len(self.rows))

    def action_last(self) -> None:
        self.action_step(len(self.rows))

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.y:
            self.action_step(self._first_in_sight + offset.y - 1 - self._cursor)

    def on_mouse_scroll_up(self) -> None:
        self.action_step(-WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self.action_step(WHEEL_ROWS)

    def on_resize(self) -> None:
        self._place(self._cursor)

    def render_line(self, y: int) -> Strip:
        index, base = self._first_in_sight + y - 1, self.rich_style
        spans: list[Span] = []
        if not self.rows:
            spans = [] if y else [Span(self._empty_text, "faint")]
        elif not y:
            spans = self._grid.heading()
        elif index < len(self.rows):
            spans = self._grid.line(self.rows[index])
        if self.rows and index == self._cursor and y and self.has_focus:
            base += CURSOR
            segments = [Segment(">" + "".join(span.text for span in spans), base)]
        else:
            segments = [Segment(text, base + STYLES[tone]) for text, tone in (Span(" "), *spans)]
        return Strip(segments).adjust_cell_length(self.size.width, base)

    @property
    def _rows_in_sight(self) -> int:
        return max(self.size.height - 1, 1)

    def _place(self, cursor: int) -> None:
        count, height = len(self.rows), self._rows_in_sight
        self._cursor = cursor = max(0, min(cursor, count - 1))
        first = min(self._first_in_sight, cursor, max(0, count - height))
        self._first_in_sight = first = max(first, cursor - height + 1)
        width = self.size.width - MARGIN_CELLS
        self._grid.fit(self.rows[first : first + height], width, self._sorted_by)
        last = min(first + height, count)
        self.border_subtitle = f"{first + 1:,}-{last:,} of {count:,}" if count > height else ""
        self.refresh()
