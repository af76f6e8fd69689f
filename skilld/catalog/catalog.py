"""One profile's skills, by every name that its host accepts."""

import copy
import os
import re
import sys
import unicodedata
from collections.abc import Callable, Sequence
from typing import Final, NamedTuple

from msgspec import structs

from skilld.catalog.dependencies import find_cycles, starting_at
from skilld.catalog.discovery import Absence, LeftOut
from skilld.catalog.roots import Root
from skilld.catalog.scanner import RootScan, Scanner
from skilld.catalog.skill import Skill
from skilld.catalog.tools import is_tool
from skilld.config import Config
from skilld.model import Manifest

HARNEZ_DESCRIPTION_CHARS: Final = 2000
HARNEZ_TAG_CHARS: Final = 100

_SYSTEMS = ("linux", "darwin", "win32", "freebsd", "android", "termux")
_SYSTEM_NAMES = {"macos": "darwin", "windows": "win32"}


class Policy(NamedTuple):
    """A skill as the kernel takes it: every name in it is a skill's own, and no alias."""

    name: str
    manifest: Manifest
    # The cycle that its dependencies reach, the first name repeated last.
    cycle: tuple[str, ...] | None = None


class Catalog:
    """Never changes once built, so any thread may read it.

    `skills` are those that the host would offer, strongest root first. `left_out` names every
    other file with the reason.
    """

    def __init__(self, scans: Sequence[RootScan]) -> None:
        self.scans = tuple(scans)
        self._fallback: Catalog | None = None
        usable, offered, left_out = _sort_out(self.scans)
        self.skills = tuple(offered)
        self.left_out = tuple(left_out)
        self._by_name = _index(usable)
        dependants = {skill.path: skill for _, skill in usable if skill.manifest.depends_on}
        self._names = {path: skill.name for path, skill in dependants.items()}
        self._cycles = find_cycles(
            {path: [s.path for s in self.dependencies(skill)] for path, skill in dependants.items()}
        )

    def backed_by(self, fallback: "Catalog") -> "Catalog":
        """The same catalog, in which `fallback` answers for the names that it lacks."""
        backed = copy.copy(self)
        backed._fallback = fallback
        return backed

    def find(self, name: str) -> Skill | None:
        """By name, folder, path under the root, `category:name`, `plugin:name` or slash command."""
        skill = self._by_name.get(name)
        if skill is None and self._fallback is not None:
            return self._fallback.find(name)
        return skill

    def own_name(self, name: str) -> str:
        """The name of the skill that `name` leads to, or else `name` itself."""
        skill = self.find(name)
        return name if skill is None else skill.name

    def policy(self, name: str, unlisted: Callable[[str], Manifest]) -> Policy:
        """What `name` means here. `unlisted` gives the manifest of a skill that is not on disk."""
        skill = self.find(name)
        if skill is None:
            return Policy(name, self._with_own_names(unlisted(name)))
        holder = self if name in self._by_name else self._fallback or self
        return Policy(skill.name, self._with_own_names(skill.manifest), holder.cycle_from(skill))

    def name_of_file(self, path: str, workdir: str | None) -> str | None:
        """A name that leads to the skill whose SKILL.md a model reads by that path."""
        path = os.path.join(workdir or "/", os.path.expanduser(path))
        if "\0" in path or os.path.basename(path) != "SKILL.md":
            return None
        folders = map(os.path.dirname, (os.path.normpath(path), os.path.realpath(path)))
        return next(filter(self.find, folders), None)

    def dependencies(self, skill: Skill) -> tuple[Skill, ...]:
        """The skills that `depends_on` names, in its order."""
        found = (self._dependency(skill, name) for name in skill.manifest.depends_on)
        return tuple(dict.fromkeys(other for other in found if other is not None))

    def required_tools(self, skill: Skill) -> tuple[str, ...]:
        return tuple(filter(is_tool, self._not_skills(skill)))

    def unknown_dependencies(self, skill: Skill) -> tuple[str, ...]:
        return tuple(name for name in self._not_skills(skill) if not is_tool(name))

    def cycle_from(self, skill: Skill) -> tuple[str, ...] | None:
        """The cycle that the skill's dependencies reach, its first name repeated last."""
        cycle = self._cycles.get(skill.path)
        return cycle and tuple(self._names[path] for path in starting_at(skill.path, cycle))

    def _with_own_names(self, manifest: Manifest) -> Manifest:
        if not manifest.depends_on:
            return manifest
        return structs.replace(manifest, depends_on=tuple(map(self.own_name, manifest.depends_on)))

    def _dependency(self, skill: Skill, name: str) -> Skill | None:
        """A skill called `bash` that depends on `bash` means the tool, not itself."""
        other = self._by_name.get(name)
        return None if other is skill and is_tool(name) else other

    def _not_skills(self, skill: Skill) -> list[str]:
        return [name for name in skill.manifest.depends_on if not self._dependency(skill, name)]


def with_overrides(
    scans: Sequence[RootScan], scanner: Scanner, config: Config
) -> tuple[RootScan, ...]:
    """Apply the `[skills]` tables that name an alias, whose meaning depends on all the scans."""
    own_names = {skill.name for scan in scans for skill in scan.skills}
    others = [name for name in config.skills if name not in own_names]
    index = _index(_sort_out(scans)[0]) if others else {}
    aliases: dict[str, list[str]] = {}
    for name in others:
        if name in index:
            aliases.setdefault(index[name].path, []).append(name)
    return tuple(scanner.with_aliases(scan, aliases) if aliases else scan for scan in scans)


def listed_name(root: Root, skill: Skill) -> str:
    """The name that decides which of two skills a host offers."""
    if root.host != "claude-code":
        return skill.name
    return f"{root.plugin}:{skill.folder_name}" if root.plugin else skill.folder_name


def relative_folder(root: Root, skill: Skill) -> str:
    return os.path.dirname(skill.path)[len(root.path) :].lstrip("/")


def _sort_out(
    scans: Sequence[RootScan],
) -> tuple[list[tuple[Root, Skill]], list[Skill], list[LeftOut]]:
    """What can be loaded by some name, what is offered, and what is not."""
    usable = []
    offered: dict[str, Skill] = {}
    left_out = [entry for scan in scans for entry in scan.left_out]
    stronger: dict[str, Skill] = {}
    for scan in scans:
        here: dict[str, Skill] = {}
        for skill in scan.skills:
            name = listed_name(scan.root, skill)
            if refusal := _refusal(scan.root, skill):
                left_out.append(LeftOut(skill.path, *refusal))
                continue
            usable.append((scan.root, skill))
            if name in stronger and skill.real_path not in offered:
                left_out.append(
                    LeftOut(skill.path, f"shadowed by {stronger[name].path}", "shadowed")
                )
            else:
                offered.setdefault(skill.real_path, skill)
                here.setdefault(name, skill)
        stronger = here | stronger
    return usable, list(offered.values()), left_out


def _refusal(root: Root, skill: Skill) -> tuple[str, Absence] | None:
    if skill.name in root.disabled or skill.folder_name in root.disabled:
        return "switched off in the host's settings", "hidden"
    if root.host == "hermes" and not _is_for(sys.platform, skill):
        systems = " or ".join(skill.systems)
        if any(_is_for(system, skill) for system in _SYSTEMS):
            return f"only for {systems}", "hidden"
        return f"`platforms` lists operating systems, and {systems} is none", "unloadable"
    if root.host == "harnez" and (reason := _harnez_refusal(skill)):
        return reason, "unloadable"
    return None


def _is_for(system: str, skill: Skill) -> bool:
    names = (_SYSTEM_NAMES.get(name, name) for name in map(str.lower, skill.systems))
    return not skill.systems or any(map(system.startswith, names))


def _harnez_refusal(skill: Skill) -> str | None:
    if len(skill.declared_names) != 1:
        return "Harnez needs `name` or `id`, and the two equal if both are given"
    if not 0 < len(skill.description) <= HARNEZ_DESCRIPTION_CHARS:
        return f"Harnez needs a description of 1 to {HARNEZ_DESCRIPTION_CHARS:,} characters"
    if any(len(tag) > HARNEZ_TAG_CHARS for tag in skill.tags):
        return f"Harnez allows a tag {HARNEZ_TAG_CHARS} characters"
    return None


def _index(usable: list[tuple[Root, Skill]]) -> dict[str, Skill]:
    """Any skill's own name beats another's alias; between equals the stronger root wins."""
    index: dict[str, Skill] = {}
    for root, skill in usable:
        index.setdefault(listed_name(root, skill), skill)
    for root, skill in usable:
        for alias in _aliases(root, skill):
            index.setdefault(alias, skill)
    return index


def _aliases(root: Root, skill: Skill) -> list[str]:
    relative = relative_folder(root, skill)
    slash_command = re.sub(r"[^a-z0-9-]", "", re.sub(r"[ _]", "-", skill.name.lower()))
    aliases = [
        skill.name,
        skill.folder_name,
        # macOS and some archives store accents apart from their letters.
        unicodedata.normalize("NFC", skill.name),
        relative,
        relative.replace("/", ":", 1),
        f"{root.plugin}:{skill.name}" if root.plugin else "",
        re.sub(r"-+", "-", slash_command).strip("-"),
        os.path.dirname(skill.path),
        os.path.dirname(skill.real_path),
    ]
    return [alias for alias in aliases if alias]
