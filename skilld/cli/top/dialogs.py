"""The questions that `top` asks before it changes a run, and its help."""

import argparse
from typing import ClassVar, Final, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input, Static

from skilld.cli.live import meters
from skilld.cli.live.remote import title
from skilld.cli.shared.flag_types import parse_priority
from skilld.cli.top.tones import styled
from skilld.protocol.status import Figures, RunStatus
from skilld.tables import Span
from skilld.text import counted, plain

Result = TypeVar("Result")

KEYS: Final = {
    "↑ ↓ PgUp PgDn g G": "move; the cursor then follows its run",
    "1-6, Tab": "go to a pane",
    "z": "give the pane the whole screen",
    "Enter, w": "why: the run's story, kept up to date",
    "k": "kill the run and everything under it",
    "r": "renice: change its priority",
    "e": "extend its budget",
    "/": "filter every pane by words; !word leaves out",
    "s, S, t": "sort by the next column, reverse, tree",
    "Esc": "close the story, the zoom, then the filter",
    "q": "quit; the runs go on",
}
LEGEND: Final = {
    "PRI 30↑80": "priority 30, raised to 80 by work that waits on it",
    "BUDGET": "the limit that is nearest to running out",
    "TOKENS, COST": "the run's own, without its children's",
    "$1.20+": "and more, since some calls had no price",
}


class Dialog(ModalScreen[Result]):
    """A dialog, dismissed with None if the operator backs out."""

    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]

    def framed(self, heading: str, keys: str, *parts: Widget) -> Widget:
        box = VerticalScroll(*parts, id="dialog", can_focus=False)
        box.border_title, box.border_subtitle = heading, keys
        return box

    def complain(self, problem: object) -> None:
        self.query_one("#problem", Static).update(_line(str(problem)))


class Help(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,question_mark,h,f1,enter", "dismiss")]

    def compose(self) -> ComposeResult:
        lines = [
            styled([Span(f"{key:<19}", "heading"), Span(meaning)])
            for key, meaning in {**KEYS, "": "", **LEGEND}.items()
        ]
        yield self.framed("Help", "Esc closes", Static(Text("\n").join(lines)))


class Kill(Dialog[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)"),
        Binding("n,q", "dismiss"),
    ]

    def __init__(self, run: RunStatus, descendants: int) -> None:
        super().__init__()
        under = f" and the {counted(descendants, 'run')} under it" if descendants else ""
        self._question = f"Stop {title(run)}{under}?"

    def compose(self) -> ComposeResult:
        yield self.framed("Kill", "y stops it, n or Esc does not", Static(_line(self._question)))


class Renice(Dialog[int]):
    def __init__(self, run: RunStatus) -> None:
        super().__init__()
        self._run = run

    def compose(self) -> ComposeResult:
        yield self.framed(
            "Renice",
            "Enter sets it, Esc cancels",
            Static(_line(title(self._run)), classes="subject"),
            _field(
                "New priority, 0 to 100; higher goes first",
                Input(str(self._run.priority), compact=True),
            ),
            Static(id="problem"),
        )

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        try:
            self.dismiss(parse_priority(event.value))
        except argparse.ArgumentTypeError as error:
            self.complain(error)


class Extend(Dialog[Figures]):
    """Asks how much to add. It offers only the limits that the run has, the fullest first."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "app.focus_next"),
        Binding("up", "app.focus_previous"),
    ]

    def __init__(self, run: RunStatus) -> None:
        super().__init__()
        self._run = run
        fields = sorted(run.limits, key=lambda f: -meters.share(run.used[f], run.limits[f]))
        self._inputs = {
            field: Input(placeholder=f"such as {meters.METERS[field].example}", compact=True)
            for field in fields
        }

    def compose(self) -> ComposeResult:
        used, limits = self._run.used, self._run.limits
        yield self.framed(
            "Extend",
            "Tab moves, Enter adds, Esc cancels",
            Static(_line(title(self._run)), classes="subject"),
            *(
                _field(f"Used {meters.used_of(field, used[field], limits[field])}. Add", box)
                for field, box in self._inputs.items()
            ),
            Static(id="problem"),
        )

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        typed = {field: box.value for field, box in self._inputs.items() if box.value.strip()}
        try:
            amounts: Figures = {f: meters.METERS[f].parse(text) for f, text in typed.items()}
        except argparse.ArgumentTypeError as error:
            self.complain(error)
        else:
            self.dismiss(amounts or None)


def _line(text: str) -> Text:
    """Literal text, since a `str` would be read as markup."""
    return Text(plain(text))


def _field(label: str, box: Input) -> Widget:
    return Horizontal(Static(_line(label)), box, classes="field")
