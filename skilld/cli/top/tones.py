"""How each tone looks. The terminal's own colours suit both light and dark backgrounds."""

from collections.abc import Iterable
from typing import Final

from rich.style import Style
from rich.text import Text

from skilld.tables import Span, Tone

STYLES: Final[dict[Tone, Style]] = {
    "": Style(),
    "strong": Style(bold=True),
    "faint": Style(dim=True),
    "good": Style(color="green"),
    "busy": Style(color="blue"),
    "warn": Style(color="yellow"),
    "bad": Style(color="red", bold=True),
    "money": Style(color="magenta"),
    "heading": Style(color="cyan", bold=True),
    "marked": Style(color="yellow", bold=True, underline=True),
}
CURSOR: Final = Style(color="cyan", reverse=True, bold=True)


def styled(spans: Iterable[Span]) -> Text:
    return Text.assemble(*((span.text, STYLES[span.tone]) for span in spans))
