"""A catalog as lanes see it, with what they would otherwise each work out again."""

import os
from collections.abc import Container
from functools import cached_property
from typing import TYPE_CHECKING

from skilld.catalog.catalog import Catalog
from skilld.catalog.loading.results import Absent
from skilld.catalog.loading.tiers import is_explicit_only, priority_of, tier_of
from skilld.catalog.rules import Line
from skilld.catalog.skill import Skill
from skilld.model import TIERS, Manifest

if TYPE_CHECKING:
    from skilld.catalog.loading.matching import Matcher


class Snapshot:
    """The catalog never changes and holds each file's hash, so keeping it pins the files."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    @cached_property
    def skills(self) -> dict[str, Skill]:
        """By path, in the order in which they get room: tier, priority, then the catalog's."""
        ranked = sorted(
            self.catalog.skills,
            key=lambda skill: (TIERS.index(tier_of(skill)), -priority_of(skill)),
        )
        return {skill.path: skill for skill in ranked}

    @cached_property
    def is_plain(self) -> bool:
        """Whether no skill has a manifest field, its own or the operator's."""
        return all(s.manifest == Manifest() and not s.manual_only for s in self.catalog.skills)

    @cached_property
    def may_defer(self) -> bool:
        return len(set(map(priority_of, self.catalog.skills))) > 1

    @cached_property
    def lines(self) -> dict[str, Line]:
        scans = reversed(self.catalog.scans)
        return {s.path: scan.root.rules.line(scan.root, s) for scan in scans for s in scan.skills}

    @cached_property
    def left_out(self) -> list[Absent]:
        return [Absent(as_text(out.path), as_text(out.reason)) for out in self.catalog.left_out]

    @cached_property
    def matcher(self) -> "Matcher":
        # Most libraries never need it, and so never pay for importing SQLite.
        from skilld.catalog.loading.matching import Matcher

        return Matcher([skill for skill in self.skills.values() if not is_explicit_only(skill)])

    def with_dependencies(self, skill: Skill, loaded: Container[str]) -> list[Skill]:
        """What the skill needs that is not yet loaded, each before its dependant, then itself."""
        ordered = []
        seen = {skill.path}
        stack = [(skill, iter(self.catalog.dependencies(skill)))]
        while stack:
            dependant, remaining = stack[-1]
            needed = next((s for s in remaining if s.path not in seen), None)
            if needed is not None:
                seen.add(needed.path)
                stack.append((needed, iter(self.catalog.dependencies(needed))))
                continue
            stack.pop()
            if dependant is skill or dependant.path not in loaded:
                ordered.append(dependant)
        return ordered


def as_text(path: str) -> str:
    """A file name need not be UTF-8, but it is written to JSON."""
    return path if path.isascii() else os.fsencode(path).decode(errors="replace")
