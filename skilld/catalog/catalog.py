"""One profile's skills, by every name that its host accepts."""

import copy
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import structs

from skilld.catalog import lock_paths
from skilld.catalog.dependencies import find_cycles, starting_at
from skilld.catalog.discovery import Absence, LeftOut
from skilld.catalog.roots import Root
from skilld.catalog.scanner import RootScan, Scanner
from skilld.catalog.skill import Skill
from skilld.catalog.tools import is_tool
from skilld.config import Config
from skilld.model import Manifest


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
        if self._fallback is fallback:
            return self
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
        return Policy(
            skill.name, self._with_own_names(skill.manifest, skill), holder.cycle_from(skill)
        )

    def policy_in(self, config: Config, profile: str, workdir: str | None, name: str) -> Policy:
        """The same for a run that is to be admitted, so with absolute paths to lock."""
        policy = self.policy(name, lambda _: config.manifest_for(name, Manifest(), profile=profile))
        if not policy.manifest.writes_to:
            return policy
        manifest = lock_paths.resolved(policy.manifest, workdir, config.lock_root)
        return policy._replace(manifest=manifest)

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

    def all_required_tools(self) -> list[str]:
        return [tool for skill in self.skills for tool in self.required_tools(skill)]

    def unknown_dependencies(self, skill: Skill) -> tuple[str, ...]:
        return tuple(name for name in self._not_skills(skill) if not is_tool(name))

    def cycle_from(self, skill: Skill) -> tuple[str, ...] | None:
        """The cycle that the skill's dependencies reach, its first name repeated last."""
        cycle = self._cycles.get(skill.path)
        return cycle and tuple(self._names[path] for path in starting_at(skill.path, cycle))

    def _with_own_names(self, manifest: Manifest, skill: Skill | None = None) -> Manifest:
        if not manifest.depends_on:
            return manifest
        names = (self.own_name(self._as_meant(skill, name)) for name in manifest.depends_on)
        return structs.replace(manifest, depends_on=tuple(names))

    def _as_meant(self, skill: Skill | None, name: str) -> str:
        """A plugin's skill means its neighbour, before another skill of that name."""
        if skill is None or not skill.plugin:
            return name
        neighbour = f"{skill.plugin}:{name}"
        return name if self._by_name.get(neighbour, skill) is skill else neighbour

    def _dependency(self, skill: Skill, name: str) -> Skill | None:
        """A skill called `bash` that depends on `bash` means the tool, not itself."""
        other = self._by_name.get(self._as_meant(skill, name))
        return None if other is skill and is_tool(name) else other

    def _not_skills(self, skill: Skill) -> list[str]:
        return [name for name in skill.manifest.depends_on if not self._dependency(skill, name)]


def with_overrides(
    scans: Sequence[RootScan], scanner: Scanner, config: Config, profile: str | None
) -> tuple[RootScan, ...]:
    """Apply what a file alone cannot settle: the profile's tables, and those that name an alias."""
    own_names = {skill.name for scan in scans for skill in scan.skills}
    keys = dict.fromkeys(key for tables in config.skill_groups(profile).values() for key in tables)
    others = [name for name in keys if name not in own_names]
    index = _index(_sort_out(scans)[0]) if others else {}
    aliases: dict[str, list[str]] = {}
    for name in others:
        if name in index:
            aliases.setdefault(index[name].path, []).append(name)
    if not aliases and profile is None:
        return tuple(scans)
    return tuple(scanner.with_tables(scan, aliases, profile) for scan in scans)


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
            name = scan.root.rules.listed_name(scan.root, skill)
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
    if root.allowed is not None and skill.name not in root.allowed:
        return "not among those that the host's settings allow", "hidden"
    return root.rules.refusal(skill)


def _index(usable: list[tuple[Root, Skill]]) -> dict[str, Skill]:
    """Any skill's own name beats another's alias; between equals the stronger root wins."""
    index: dict[str, Skill] = {}
    for root, skill in usable:
        index.setdefault(root.rules.listed_name(root, skill), skill)
    for root, skill in usable:
        for alias in _aliases(root, skill):
            index.setdefault(alias, skill)
    return index


def _aliases(root: Root, skill: Skill) -> list[str]:
    relative = root.relative_folder(skill)
    name = skill.bare_name
    words = re.sub(r"[ _]", "-", name.lower())
    # Some hosts' slash commands keep letters beyond ASCII, and some drop them.
    commands = (re.sub(others, "", words) for others in (r"[^a-z0-9-]", r"[^\w-]"))
    aliases = [
        name,
        skill.name,
        skill.folder_name,
        # macOS and some archives store accents apart from their letters.
        unicodedata.normalize("NFC", name),
        relative,
        relative.replace("/", ":", 1),
        f"{root.plugin}:{name}" if root.plugin else "",
        *(re.sub(r"-+", "-", command).strip("-") for command in commands),
        os.path.dirname(skill.path),
        os.path.dirname(skill.real_path),
    ]
    return [alias for alias in aliases if alias]
