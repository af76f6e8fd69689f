"""One frame as plain text."""

from collections.abc import Iterator
from typing import Final

from skilld import tables
from skilld.cli.shared.output import output_width
from skilld.cli.top.feed import Frame
from skilld.cli.top.masthead import masthead
from skilld.cli.top.panes import ENDED, PANES, RUNS, TODAY, Lens, empty_text, rows_of

# Of what is over, only the head is shown. `tail` and `report` have the rest.
MAX_PAST_ROWS: Final = 10


def plain_lines(frame: Frame, lens: Lens) -> Iterator[str]:
    yield from map(tables.as_text, masthead(frame, output_width()))
    for pane in PANES:
        rows = rows_of(pane, frame, lens)
        if rows:
            shown = rows[:MAX_PAST_ROWS] if pane in (ENDED, TODAY) else rows
            yield from ("", pane.title, *tables.fitted(pane.columns, shown, output_width()))
        elif pane is RUNS:
            yield from ("", empty_text(pane, frame, lens))
