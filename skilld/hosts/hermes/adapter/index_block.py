"""Reads and thins the list of skills in Hermes' system prompt, and its news of added ones."""

import re
from collections.abc import Collection, Container, Iterator

_BLOCK = re.compile(r"(?<=<available_skills>\n).*?(?=^</available_skills>)", re.S | re.M)
# A description may run over several lines, which then belong to the item that they follow.
_ITEM_START = re.compile(r"^(?=    - |  [^\s-].*:)", re.M)
_NEWS = re.compile(
    r"(?P<opening>\n*\[System: The skills available in this conversation changed[^\n]*)"
    r"(?P<heading>\nNow available[^\n]*)(?P<rows>(?:\n    - [^\n]*?)+)"
    r"(?P<removed>\nNo longer available:[^\n]*)?\]$(?!\n    - |\nNo longer available:)",
    re.M,
)
_SKILL = "    - "
_NAMES_ONLY = " [names only]: "


def block_in(system: str) -> str | None:
    found = _BLOCK.search(system)
    return found[0] if found else None


def names_in(block: str) -> set[str]:
    """A name may hold a colon, so this has every way to read each line."""
    return {name for item in _ITEM_START.split(block) for name in _names(item)}


def thinned(system: str, dropped: Collection[str], footer: str) -> str:
    return _BLOCK.sub(lambda found: without(found[0], dropped) + footer, system, count=1)


def announced_in(text: str) -> set[str]:
    """The skills that newer versions tell of, on a user's message, once they have been added."""
    return {name for news in _NEWS.finditer(text) for name in names_in(news["rows"][1:] + "\n")}


def thinned_news(text: str, dropped: Collection[str]) -> str:
    def thin(news: re.Match[str]) -> str:
        rows = without(news["rows"][1:] + "\n", dropped).removesuffix("\n")
        rest = (rows and f"{news['heading']}\n{rows}") + (news["removed"] or "")
        return rest and f"{news['opening']}{rest}]"

    return _NEWS.sub(thin, text)


def without(block: str, dropped: Collection[str]) -> str:
    """Every other byte stays. A heading goes when the last of its skills does."""
    return "".join(_kept(_ITEM_START.split(block), set(dropped)))


def _kept(items: list[str], dropped: set[str]) -> Iterator[str]:
    heading = ""
    for item, following in zip(items, [*items[1:], ""], strict=True):
        if item.startswith(_SKILL):
            if dropped.isdisjoint(_names(item)):
                yield heading + item
                heading = ""
        elif _NAMES_ONLY in item:
            yield _names_only_without(item, dropped)
        elif following.startswith(_SKILL):
            heading = item
        else:
            yield item


def _names_only_without(item: str, dropped: Container[str]) -> str:
    names = ", ".join(name for name in _names(item) if name not in dropped)
    return names and f"{item.partition(_NAMES_ONLY)[0]}{_NAMES_ONLY}{names}\n"


def _names(item: str) -> list[str]:
    line = item.partition("\n")[0]
    if not line.startswith(_SKILL):
        return line.partition(_NAMES_ONLY)[2].split(", ") if _NAMES_ONLY in line else []
    parts = line.removeprefix(_SKILL).split(": ")
    return [": ".join(parts[:count]) for count in range(1, max(len(parts), 2))]
