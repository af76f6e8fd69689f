"""Reads the manual's Markdown."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")


def blocks(text):
    """The language and the text of each fenced block."""
    return _BLOCK.findall(text)


def prose(page):
    return _BLOCK.sub("", page.read_text())


def anchor(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def sections(page):
    """The text under each second-level heading, by its anchor."""
    _, *parts = re.split(r"(?m)^## (.*)\n", page.read_text())
    return dict(zip(map(anchor, parts[::2]), parts[1::2], strict=True))
