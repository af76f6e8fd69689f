"""The folders in which a host looks for skills."""

import os
from typing import TYPE_CHECKING, Final, NamedTuple

from msgspec import Struct

if TYPE_CHECKING:
    from skilld.catalog.rules import Rules
    from skilld.catalog.skill import Skill

SHARED_FOLDER: Final = ".agents/skills"
MAX_PARENT_FOLDERS: Final = 32


class Owner(NamedTuple):
    """Whose skills a catalog holds. A profile's name means something only within its host."""

    host: str
    profile: str


class Root(Struct, frozen=True, gc=False):
    path: str
    rules: "Rules"
    # The plugin that brings it, whose skills are then called `plugin:name`.
    plugin: str | None = None
    # Names that the host's own settings switch off, keep from the model, or list bare.
    disabled: frozenset[str] = frozenset()
    manual_only: frozenset[str] = frozenset()
    name_only: frozenset[str] = frozenset()
    # It is one skill's own folder.
    single: bool = False
    # The only names that the host's settings let through, if they have such a list.
    allowed: frozenset[str] | None = None

    def relative_folder(self, skill: "Skill") -> str:
        return os.path.dirname(skill.path)[len(self.path) :].lstrip("/")


Roots = tuple[Root, ...]


def project_folders(workdir: str) -> list[str]:
    """`workdir` and its parents, up to the repository's top or the home folder if it has one."""
    home = os.path.expanduser("~")
    folders = [workdir]
    while len(folders) <= MAX_PARENT_FOLDERS:
        folder = folders[-1]
        if folder == home or os.path.lexists(os.path.join(folder, ".git")):
            return folders
        if os.path.dirname(folder) == folder:
            break
        folders.append(os.path.dirname(folder))
    return [workdir]
