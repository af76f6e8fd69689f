"""What an audit can find, and the report that holds it."""

import os
from typing import Final, Literal, get_args

from msgspec import Struct

from skilld.catalog.discovery import Absence

# Worst first.
Code = Literal[
    "never-loads",
    "dependency-cycle",
    "deadlock",
    "shadowed",
    "ambiguous-name",
    "no-description",
    "misread-description",
    "crowded-out",
    "invalid",
    "identical-line",
    "unreadable-yaml",
    "body-over-budget",
    "lost-trigger",
    "overflow",
    "unknown-dependency",
    "manifest",
    "always-loaded",
    "long-body",
    "many-sentences",
    "no-full-stop",
    "repeats-name",
    "marketing",
]
CODES: Final[tuple[Code, ...]] = get_args(Code)
# These keep a skill from loading or from running.
BREAKING: Final = CODES[: CODES.index("ambiguous-name") + 1]
# These are advice to authors, and change nothing that the model sees.
STYLE: Final = CODES[CODES.index("long-body") :]

Status = Literal["listed", "cut"] | Absence


class Finding(Struct, frozen=True):
    code: Code
    message: str
    # What it is about, free of paths and line numbers. A baseline accepts it while this holds.
    subject: str = ""
    line: int | None = None

    @property
    def rank(self) -> int:
        return CODES.index(self.code)


class Entry(Struct):
    """One file's fate in the host's index."""

    name: str
    path: str
    status: Status
    # Why it is not simply listed.
    reason: str | None = None
    # The description's length as the host reads it, and what the model is given of it.
    chars: int = 0
    shown: str = ""
    suggestion: str | None = None
    findings: list[Finding] = []
    profiles: list[str] = []

    @property
    def overflows(self) -> bool:
        return any(finding.code == "overflow" for finding in self.findings)


class Report(Struct):
    host: str
    roots: list[str]
    # The files that the host reads. `entries` also has those that it passes over.
    scanned: int
    entries: list[Entry]
    accepted: int = 0

    def worst_first(self) -> list[Entry]:
        def badness(entry: Entry) -> tuple[int, bool, int, str]:
            rank = min((finding.rank for finding in entry.findings), default=len(CODES))
            return rank, entry.status in ("listed", "cut"), -entry.chars, entry.path

        return sorted(self.entries, key=badness)

    def over(self) -> list[Entry]:
        """Each file once, however many profiles see it."""
        over = [entry for entry in self.worst_first() if entry.overflows]
        return list({os.path.realpath(entry.path): entry for entry in over}.values())
