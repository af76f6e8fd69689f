"""The live view: which panes are in sight, and what the keys do."""

import asyncio
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar, Final, TypeVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Input, Static

from skilld.cli.live.remote import Remote, check_extendable
from skilld.cli.top import dialogs
from skilld.cli.top.detail import Detail
from skilld.cli.top.feed import Feed
from skilld.cli.top.masthead import masthead
from skilld.cli.top.panes import (
    CAPS,
    ENDED,
    LOCKS,
    PANES,
    RUNS,
    TODAY,
    WAITING,
    Lens,
    Pane,
    empty_text,
    rows_of,
)
from skilld.cli.top.table import Table
from skilld.cli.top.tones import styled
from skilld.errors import SkilldError
from skilld.protocol.status import RunStatus
from skilld.tables import Span
from skilld.text import plain

Choice = TypeVar("Choice")
TabGroup = tuple[Pane[Any], ...]

# The panes on one group share a place, and are in sight one at a time.
SMALL_TAB_GROUPS: Final[tuple[TabGroup, ...]] = ((RUNS,), (WAITING, LOCKS, ENDED, TODAY, CAPS))
LARGE_TAB_GROUPS: Final[tuple[TabGroup, ...]] = (
    (RUNS,),
    (WAITING,),
    (LOCKS,),
    (ENDED,),
    (TODAY, CAPS),
)
LARGE_COLUMNS: Final = 120
LARGE_LINES: Final = 30
FOOTER: Final = "w why, k kill, r renice, e extend, / filter, s sort, ? help, q quit"


class Top(App[None]):
    CSS_PATH = Path(__file__).with_name("top.tcss")
    TITLE = "skilld top"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", priority=True)]

    def __init__(self, socket: str, lens: Lens, interval_ms: int) -> None:
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self.dashboard = Dashboard(socket, lens, interval_ms)

    def get_default_screen(self) -> Screen[None]:
        return self.dashboard


class Dashboard(Screen[None]):
    AUTO_FOCUS = "#runs"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,w", "why"),
        Binding("k,f9", "kill"),
        Binding("r", "renice"),
        Binding("e", "extend"),
        Binding("slash", "filter"),
        Binding("s", "sort"),
        Binding("S", "reverse"),
        Binding("t", "tree"),
        Binding("z", "zoom"),
        Binding("question_mark,h,f1", "help"),
        Binding("q", "app.quit"),
        Binding("escape", "back"),
        Binding("tab", "next_pane(1)"),
        Binding("shift+tab", "next_pane(-1)"),
        *(Binding(str(at + 1), f"pane({at})") for at in range(len(PANES))),
    ]

    class News(Message):
        def can_replace(self, message: Message) -> bool:
            return isinstance(message, Dashboard.News)

    def __init__(self, socket: str, lens: Lens, interval_ms: int) -> None:
        super().__init__()
        self._socket, self._lens = socket, lens
        self._feed = Feed(socket, interval_ms, lambda: self.post_message(self.News()))
        self._tables = {pane: Table(pane) for pane in PANES}
        # The pane that keys act on comes first, then the others by when they last were.
        self._visited = list(PANES)
        self._is_zoomed = False
        self._masthead = Static(id="masthead")
        self._detail = Detail(socket)
        self._filter = Input(lens.filter, compact=True, select_on_focus=False)

    def compose(self) -> ComposeResult:
        yield self._masthead
        yield self._tables[RUNS]
        yield Container(*(self._tables[pane] for pane in PANES[1:]), id="lower")
        yield self._detail
        yield Horizontal(Static("/"), self._filter, id="filter")
        yield Static(styled(_footer()), id="keys")

    def on_mount(self) -> None:
        self._feed.start()
        self._arrange()

    def on_unmount(self) -> None:
        self._feed.close()

    def on_resize(self) -> None:
        self._arrange()

    def on_dashboard_news(self) -> None:
        self._fill()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        self.query_one("#filter").display = self.focused is self._filter or bool(self._lens.filter)
        if isinstance(self.focused, Table) and self.focused is not self._table:
            self.action_pane(PANES.index(self.focused.pane))

    def on_table_moved(self) -> None:
        if self._detail.run_id is not None:
            self._detail.run_id = self._table.selected_run
            self._fill()

    def on_input_changed(self, event: Input.Changed) -> None:
        self._look(self._lens._replace(filter=event.value.strip()))

    def on_input_submitted(self) -> None:
        self.set_focus(self._table)

    def action_pane(self, index: int) -> None:
        self._visited.remove(PANES[index])
        self._visited.insert(0, PANES[index])
        self._detail.run_id = None
        self._arrange()
        self.set_focus(self._table)

    def action_next_pane(self, step: int) -> None:
        if self._detail.run_id is None:
            self.action_pane((PANES.index(self._table.pane) + step) % len(PANES))
        else:
            self.set_focus(self._table if self._detail.has_focus else self._detail)

    def action_zoom(self) -> None:
        self._is_zoomed = not self._is_zoomed
        self._arrange()

    def action_why(self) -> None:
        self._detail.run_id = None if self._detail.run_id else self._table.selected_run
        self._table.follow()
        self.set_focus(self._table)
        self._arrange()

    def action_filter(self) -> None:
        self.query_one("#filter").display = True
        self.set_focus(self._filter)

    def action_sort(self) -> None:
        self._look(self._lens.with_next_sort())

    def action_reverse(self) -> None:
        self._look(self._lens._replace(is_reversed=not self._lens.is_reversed))

    def action_tree(self) -> None:
        self._look(Lens(self._lens.filter))

    def action_back(self) -> None:
        if self.focused is self._filter or not (self._detail.run_id or self._is_zoomed):
            self._filter.value = ""
            self._look(self._lens._replace(filter=""))
        elif self._detail.run_id:
            self._detail.run_id = None
        else:
            self._is_zoomed = False
        self.set_focus(self._table)
        self._arrange()

    def action_help(self) -> None:
        self.app.push_screen(dialogs.Help())

    def action_kill(self) -> None:
        if (run := self._target()) and (frame := self._feed.frame):
            dialog = dialogs.Kill(run, frame.snapshot.descendants(run.run))
            self._steer(run, dialog, lambda remote, run, _: remote.kill(run))

    def action_renice(self) -> None:
        if run := self._target():
            self._steer(run, dialogs.Renice(run), Remote.renice)

    def action_extend(self) -> None:
        if run := self._target():
            try:
                check_extendable(run, {})
            except SkilldError as error:
                self._say(str(error), is_failure=True)
            else:
                self._steer(run, dialogs.Extend(run), Remote.extend)

    @property
    def _table(self) -> Table:
        return self._tables[self._visited[0]]

    @property
    def _is_alone(self) -> bool:
        return self._is_zoomed or self._detail.run_id is not None

    @property
    def _tab_groups(self) -> tuple[TabGroup, ...]:
        if self._is_alone:
            return (PANES,)
        width, height = self.app.size
        return (
            LARGE_TAB_GROUPS
            if width >= LARGE_COLUMNS and height >= LARGE_LINES
            else SMALL_TAB_GROUPS
        )

    def _target(self) -> RunStatus | None:
        frame, run_id = self._feed.frame, self._detail.run_id or self._table.selected_run
        if run := frame.snapshot.get(run_id) if frame else None:
            self._table.follow()
        else:
            self._say("Select a live run first.", is_failure=True)
        return run

    def _steer(
        self,
        run: RunStatus,
        dialog: dialogs.Dialog[Choice],
        act: Callable[[Remote, RunStatus, Choice], str],
    ) -> None:
        """Acts on the run that the dialog names, wherever the cursor has gone meanwhile."""

        def carry_out(choice: Choice) -> str:
            with Remote(self._socket) as remote:
                return act(remote, remote.live(run.run), choice)

        async def converse() -> None:
            if (choice := await self.app.push_screen_wait(dialog)) is not None:
                try:
                    self._say(await asyncio.to_thread(carry_out, choice))
                except SkilldError as error:
                    self._say(str(error), is_failure=True)

        self.run_worker(converse())

    def _say(self, sentence: str, is_failure: bool = False) -> None:
        self.app.clear_notifications()
        self.notify(
            plain(sentence), severity="error" if is_failure else "information", markup=False
        )

    def _look(self, lens: Lens) -> None:
        if lens != self._lens:
            self._lens = lens
            for table in self._tables.values():
                table.rewind()
            self._fill()

    def _arrange(self) -> None:
        in_sight = {min(group, key=self._visited.index) for group in self._tab_groups}
        for pane, table in self._tables.items():
            table.display = pane in in_sight
        self.query_one("#lower").display = in_sight != {RUNS}
        self.query_one("#filter").display = self.focused is self._filter or bool(self._lens.filter)
        self._detail.display = self._detail.run_id is not None
        self.set_class(self._tab_groups is LARGE_TAB_GROUPS, "large")
        self._fill()

    def _fill(self) -> None:
        frame, outage, lens = self._feed.frame, self._feed.outage, self._lens
        lines = masthead(frame, self.app.size.width - 2) if frame else [[Span("skilld", "heading")]]
        if outage:
            lines.append([Span("! Out of date, reconnecting: ", "bad"), Span(plain(outage))])
        self._masthead.update(Text("\n").join(map(styled, lines)))
        self.set_class(outage is not None, "stale")
        if frame is not None:
            for pane, table in self._tables.items():
                table.show(rows_of(pane, frame, lens), empty_text(pane, frame, lens), lens.sort)
            self._detail.renew(frame)
        for group in self._tab_groups:
            front = min(group, key=self._visited.index)
            tabs = [span for pane in group for span in self._tab(pane, pane is front)]
            self._tables[front].border_title = styled(tabs[1:])

    def _tab(self, pane: Pane[Any], is_front: bool) -> list[Span]:
        name = pane.title
        if pane in (RUNS, WAITING, LOCKS):
            name += f"({len(self._tables[pane].rows):,})"
        if pane is RUNS and is_front and self._lens.sort:
            order = ", reversed" if self._lens.is_reversed else ""
            name += f" by {self._lens.sort.title.lower()}{order}"
        label = Span(name, "heading" if is_front else "faint")
        return [Span("  "), Span(f"{PANES.index(pane) + 1} ", "faint"), label]


def _footer() -> Iterator[Span]:
    for key, action in map(str.split, FOOTER.split(", ")):
        yield from (Span(key, "heading"), Span(f" {action}   "))
