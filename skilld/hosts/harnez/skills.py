"""Where Harnez finds skills, and which it takes."""

import os
from typing import Final

from skilld.catalog.audit.listing import manual_reason
from skilld.catalog.discovery import Absence
from skilld.catalog.roots import SHARED_FOLDER, Root, Roots
from skilld.catalog.rules import Listing, Rules
from skilld.catalog.skill import Skill

MAX_TAG_CHARS: Final = 100
# Harnez was once called Harness, and still reads both folders.
FOLDERS: Final = (".harnez/skills", ".harness/skills", SHARED_FOLDER)


class _Harnez(Rules):
    host = "harnez"
    title = "Harnez"
    profile: str = "harnez"
    nested = False
    max_chars = 2000
    is_shown_for_shared_skills = False

    def roots(self) -> dict[str, Roots]:
        return {self.profile: self._roots_in(os.path.expanduser("~"))}

    def with_project(self, profile: str, roots: Roots, workdir: str) -> Roots:
        return (*self._roots_in(workdir), *roots)

    def own_name(self, root: Root, skill: Skill) -> str:
        """It takes `id` for a name too."""
        return skill.declared_names[0] if skill.declared_names else skill.name

    def refusal(self, skill: Skill) -> tuple[str, Absence] | None:
        if len(skill.declared_names) != 1:
            return "Harnez needs `name` or `id`, and the two equal if both are given", "unloadable"
        if not 0 < len(skill.description) <= self.max_chars:
            return f"Harnez needs a description of 1 to {self.max_chars:,} characters", "unloadable"
        if any(len(tag) > MAX_TAG_CHARS for tag in skill.tags):
            return f"Harnez allows a tag {MAX_TAG_CHARS} characters", "unloadable"
        return None

    def listing(self, root: Root, skill: Skill, data: bytes) -> Listing:
        shown = skill.description if len(skill.description) <= self.max_chars else ""
        return Listing(skill.name, skill.description, shown, hidden=manual_reason(skill))

    def _roots_in(self, folder: str) -> Roots:
        return tuple(Root(os.path.join(folder, name), self) for name in FOLDERS)


RULES = _Harnez()
