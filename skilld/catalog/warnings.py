"""Warnings about a SKILL.md, each tied to a line."""

from typing import Final, Literal

from msgspec import Struct

MAX_WARNINGS: Final = 20
MAX_QUOTED_CHARS: Final = 40

Topic = Literal["file", "yaml", "description", "field"]


class LineWarning(Struct, frozen=True, order=True, gc=False):
    line: int
    topic: Topic
    message: str


def quoted(text: str) -> str:
    """An author's text, short enough to stand in a message."""
    text = " ".join(text[: MAX_QUOTED_CHARS * 2].split())
    return f"`{text}`" if len(text) <= MAX_QUOTED_CHARS else f"`{text[:MAX_QUOTED_CHARS]}...`"


def first_warnings(warnings: list[LineWarning]) -> tuple[LineWarning, ...]:
    """In the file's order, and only as many as a person would read."""
    ordered = sorted(set(warnings))
    if rest := ordered[MAX_WARNINGS:]:
        more = LineWarning(rest[0].line, rest[0].topic, f"{len(rest)} more warnings from here on")
        return (*ordered[:MAX_WARNINGS], more)
    return tuple(ordered)
