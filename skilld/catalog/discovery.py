"""Walks a root as its host does."""

import os
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Final, Literal

from msgspec import Struct

from skilld.catalog.roots import Root

SKILL_FILE: Final = "SKILL.md"
MAX_FOLDERS: Final = 50_000

_TOOL_FOLDERS = frozenset(
    ".git .venv venv node_modules site-packages __pycache__ .tox .nox "  # noqa: SIM905
    ".pytest_cache .mypy_cache .ruff_cache".split()
)
_SHELVED_FOLDERS = frozenset({".github", ".hub", ".archive", ".curator_backups", ".locks"})
_SUPPORT_FOLDERS = frozenset({"references", "templates", "assets", "scripts"})
_MISNAMED = frozenset({"skill.md", "skill.md.txt", "skill.md.md"})


# `hidden` is somebody's choice, and the other two are probably not.
Absence = Literal["hidden", "shadowed", "unloadable"]


class LeftOut(Struct, frozen=True, order=True, gc=False):
    """Something that looks like a skill, and why it is not in the catalog."""

    path: str
    reason: str
    absence: Absence = "unloadable"


def discover(root: Root, thorough: bool = False) -> tuple[list[str], list[LeftOut]]:
    """The root's SKILL.md files in order, and what was passed over.

    With `thorough`, the folders that the host never enters are searched too, to name their skills.
    """
    walk = _Walk(root, thorough)
    walk.run()
    return sorted(walk.found), sorted(walk.left_out)


def loose_markdown(root: Root) -> Iterator[str]:
    """The other Markdown files, which a host may take for skills when it is asked for a name."""
    for folder, folders, files in islice(os.walk(root.path), MAX_FOLDERS):
        if SKILL_FILE in files:
            folders[:] = [name for name in folders if name not in _SUPPORT_FOLDERS]
        for name in files:
            if name.endswith(".md") and name != SKILL_FILE:
                yield os.path.join(folder, name)


class _Walk:
    def __init__(self, root: Root, thorough: bool) -> None:
        self._root = root
        self._thorough = thorough
        self.found: list[str] = []
        self.left_out: list[LeftOut] = []
        self._visited: set[tuple[int, int]] = set()
        # Each folder with its depth, and the reason why the host does not look there.
        self._pending: deque[tuple[str, int, str | None]] = deque([(root.path, 0, None)])

    def run(self) -> None:
        for _ in range(MAX_FOLDERS):
            if not self._pending:
                return
            folder, depth, unseen = self._pending.popleft()
            try:
                self._visit(folder, depth, unseen)
            except (FileNotFoundError, NotADirectoryError, ValueError):
                continue
            except OSError as error:
                self.left_out.append(LeftOut(folder, f"cannot be read: {error.strerror}"))
        reason = f"not searched past its first {MAX_FOLDERS:,} folders"
        self.left_out.append(LeftOut(self._root.path, reason))

    def _visit(self, folder: str, depth: int, unseen: str | None) -> None:
        status = os.stat(folder)
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name, reverse=True)
        is_skill = any(entry.name == SKILL_FILE for entry in entries)
        # A second way into a folder gives its skill another name, and leads no further.
        first_visit = (status.st_dev, status.st_ino) not in self._visited
        self._visited.add((status.st_dev, status.st_ino))
        for entry in entries:
            if entry.name == SKILL_FILE:
                self._take(entry, depth, unseen)
            elif entry.name.lower() in _MISNAMED and not is_skill and not unseen:
                reason = f"hosts read only a file named exactly {SKILL_FILE}"
                self.left_out.append(LeftOut(entry.path, reason))
            elif first_visit and entry.name not in _TOOL_FOLDERS:
                self._follow(entry, depth + 1, unseen or self._skips(entry.name, depth, is_skill))

    def _take(self, entry: os.DirEntry[str], depth: int, unseen: str | None) -> None:
        if not os.path.isfile(entry.path):
            unseen = "a link to nothing" if entry.is_symlink() else "not a regular file"
        elif depth == 0 and not (self._root.rules.nested or self._root.single):
            unseen = "a skill needs a folder of its own inside the root"
        if unseen:
            # A nested host skips only archives and a skill's own examples.
            meant = (self._root.rules.nested or self._root.single) and os.path.isfile(entry.path)
            self.left_out.append(LeftOut(entry.path, unseen, "hidden" if meant else "unloadable"))
        else:
            self.found.append(entry.path)

    def _follow(self, entry: os.DirEntry[str], depth: int, unseen: str | None) -> None:
        """Links and unseen folders go last, so that a skill is found by its plain path first."""
        if unseen and not self._thorough:
            return
        if entry.is_dir(follow_symlinks=False) and not unseen:
            self._pending.appendleft((entry.path, depth, unseen))
        elif os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir():
            self._pending.append((entry.path, depth, unseen))
        elif entry.is_symlink() and not unseen and not os.path.exists(entry.path):
            self.left_out.append(LeftOut(entry.path, "a link to nothing"))

    def _skips(self, name: str, depth: int, is_skill: bool) -> str | None:
        if not self._root.rules.nested:
            is_below = depth or self._root.single
            return "the host looks only one folder deep" if is_below else None
        if name in _SHELVED_FOLDERS:
            return f"the host does not look in {name}"
        if depth == self._root.rules.max_depth:
            return f"the host looks only {depth} folders deep"
        if is_skill and (name in _SUPPORT_FOLDERS or not self._root.rules.looks_within_skills):
            return f"the host does not look in another skill's {name}"
        return None
