"""Where Gemini CLI finds skills."""

import os

from msgspec import structs

from skilld.catalog.roots import SHARED_FOLDER, Root, Roots
from skilld.catalog.rules import Rules
from skilld.hosts.gemini_cli.declaration import DECLARATION
from skilld.hosts.gemini_cli.settings import setting

_FOLDERS = (SHARED_FOLDER, ".gemini/skills")


class _GeminiCli(Rules):
    host = DECLARATION.name
    title = DECLARATION.title
    profile: str = DECLARATION.name
    nested = False
    lists_manual_skills = True
    is_shown_for_shared_skills = False

    def roots(self) -> dict[str, Roots]:
        home = DECLARATION.home.path()
        if not os.path.isdir(home):
            return {}
        names = setting(home / "settings.json", "skills", "disabled")
        disabled = frozenset(map(str, names if isinstance(names, list) else ()))
        paths = [home.parent / folder for folder in _FOLDERS]
        paths += sorted(home.glob("extensions/*/skills"))
        return {self.profile: tuple(Root(str(path), self, disabled=disabled) for path in paths)}

    def with_project(self, profile: str, roots: Roots, workdir: str) -> Roots:
        paths = (os.path.join(workdir, folder) for folder in _FOLDERS)
        return (*(structs.replace(roots[0], path=path) for path in paths), *roots)


RULES = _GeminiCli()
