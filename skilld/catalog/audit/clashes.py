"""Findings that only show when a profile's skills are seen together."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from skilld.catalog.audit.findings import Entry, Finding
from skilld.catalog.roots import Root
from skilld.catalog.rules import Listing
from skilld.catalog.skill import Skill

# "- ", ": " and the end of the line.
_LINE_OVERHEAD_CHARS = 5


class Audited(NamedTuple):
    root: Root
    skill: Skill
    listing: Listing
    entry: Entry

    @property
    def offered(self) -> bool:
        return self.entry.status in ("listed", "cut")


def shadow_twins(audited: Sequence[Audited]) -> None:
    """Of two equal names in one category a host lists the first."""
    first: dict[tuple[str, str], Entry] = {}
    for root, skill, _, entry in (item for item in audited if item.offered):
        winner = first.setdefault((root.rules.category(root, skill), entry.name), entry)
        if winner is not entry:
            entry.status, entry.reason = "shadowed", f"shadowed by {winner.path}"
            entry.findings.append(Finding("shadowed", entry.reason))


def flag_identical_lines(audited: Sequence[Audited]) -> None:
    alike: defaultdict[str, list[Audited]] = defaultdict(list)
    for item in audited:
        if item.offered and item.entry.shown:
            alike[item.entry.shown].append(item)
    for group in (group for group in alike.values() if len(group) > 1):
        by_the_cut = len({item.listing.description for item in group}) > 1
        cause = (
            "the cut makes its description that of" if by_the_cut else "its description is that of"
        )
        for item in group:
            twin = group[item is group[0]].entry.name
            message = f"{cause} {and_more(twin, len(group) - 1)}"
            item.entry.findings.append(Finding("identical-line", message, item.entry.shown))


def crowd_out(audited: Sequence[Audited], index_chars: int) -> None:
    """Over its budget, the host keeps every name and drops whole descriptions."""
    entries = [item.entry for item in audited if item.offered]
    names = sum(len(entry.name) + _LINE_OVERHEAD_CHARS for entry in entries)
    needed = names + sum(len(entry.shown) for entry in entries)
    room = index_chars - names
    for entry in entries:
        if len(entry.shown) <= max(room, 0):
            room -= len(entry.shown)
            continue
        entry.status, entry.shown = "cut", ""
        entry.reason = (
            f"likely listed by name only: the index needs {needed:,} of {index_chars:,} characters"
        )
        entry.findings.append(Finding("crowded-out", entry.reason))


def and_more(first: str, count: int) -> str:
    return first if count == 1 else f"{first} and {count - 1} more"
