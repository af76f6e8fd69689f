"""Where Codex finds skills, and how it lists them."""

import os
import tomllib

from msgspec import structs

from skilld.catalog.roots import SHARED_FOLDER, Root, Roots, project_folders
from skilld.catalog.rules import Line, Rules
from skilld.catalog.skill import Skill
from skilld.hosts.codex.declaration import DECLARATION
from skilld.tokens import estimate_tokens


class _Codex(Rules):
    host = DECLARATION.name
    title = DECLARATION.title
    profile: str = DECLARATION.name
    lists_manual_skills = True
    is_shown_for_shared_skills = False

    def roots(self) -> dict[str, Roots]:
        home = str(DECLARATION.home.path())
        if not os.path.isdir(home):
            return {}
        paths = (os.path.join(home, "skills"), os.path.expanduser(f"~/{SHARED_FOLDER}"))
        disabled = _disabled(home)
        return {self.profile: tuple(Root(path, self, disabled=disabled) for path in paths)}

    def with_project(self, profile: str, roots: Roots, workdir: str) -> Roots:
        folders = (".codex/skills", SHARED_FOLDER)
        paths = (os.path.join(top, name) for top in project_folders(workdir) for name in folders)
        return (*(structs.replace(roots[0], path=path) for path in paths), *roots)

    def line(self, root: Root, skill: Skill) -> Line:
        """By default it shows no descriptions."""
        text = f"{skill.name}: (file: r0/{root.relative_folder(skill)}/SKILL.md)"
        return Line(text, estimate_tokens(f"- {text}\n"))


def _disabled(home: str) -> frozenset[str]:
    """The folders' names of the skills that `skills.config` switches off."""
    try:
        with open(os.path.join(home, "config.toml"), "rb") as file:
            entries = tomllib.load(file)["skills"]["config"]
        paths = (entry.get("path", "") for entry in entries if entry.get("enabled") is False)
        return frozenset(os.path.basename(path.removesuffix("/SKILL.md")) for path in paths)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return frozenset()


RULES = _Codex()
