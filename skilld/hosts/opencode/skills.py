"""Where OpenCode finds skills, and how it lists them."""

import os

from skilld.catalog.roots import SHARED_FOLDER, Root, Roots, project_folders
from skilld.catalog.rules import Line, Rules
from skilld.catalog.skill import Skill
from skilld.hosts.opencode.declaration import DECLARATION, config_folder
from skilld.tokens import estimate_tokens

_OWN = ("skills", "skill")
_BORROWED = (SHARED_FOLDER, ".claude/skills")


class _OpenCode(Rules):
    host = DECLARATION.name
    title = DECLARATION.title
    profile: str = DECLARATION.name
    lists_manual_skills = True

    def roots(self) -> dict[str, Roots]:
        if not (home := config_folder()).is_dir():
            return {}
        paths = [str(home / name) for name in _OWN]
        paths += (os.path.expanduser(f"~/{name}") for name in _BORROWED)
        return {self.profile: tuple(Root(path, self) for path in paths)}

    def with_project(self, profile: str, roots: Roots, workdir: str) -> Roots:
        def within(*names: str) -> Roots:
            paths = (os.path.join(top, name) for top in project_folders(workdir) for name in names)
            return tuple(Root(path, self) for path in paths)

        own = within(*(f".opencode/{name}" for name in _OWN))
        return (*own, *roots[: len(_OWN)], *within(*_BORROWED), *roots[len(_OWN) :])

    def line(self, root: Root, skill: Skill) -> Line:
        entry = f"<name>{skill.name}</name><description>{skill.description}</description>"
        tokens = estimate_tokens(f"<skill>{entry}<location>{skill.path}</location></skill>")
        return Line(super().line(root, skill).text, tokens)


RULES = _OpenCode()
