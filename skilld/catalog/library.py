"""The catalog of every host and profile, and how it follows the disk."""

import os
from collections.abc import Iterable
from typing import Final, NamedTuple

from msgspec import structs

from skilld.catalog.catalog import Catalog, with_overrides
from skilld.catalog.roots import Owner, Root
from skilld.catalog.rules import Rulebook
from skilld.catalog.scanner import RootScan, Scanner
from skilld.catalog.skill import Skill
from skilld.config import CapSection, Config
from skilld.model import DEFAULT_PROFILE

__all__ = ["Catalog", "Library", "Skill"]

MAX_PROJECTS: Final = 128


class _Place(NamedTuple):
    owner: Owner
    workdir: str | None = None
    # Set only for a profile with tables of its own. Several profiles can mean one owner.
    profile: str | None = None

    @property
    def is_home(self) -> bool:
        return self.workdir is None and self.profile is None


class Library:
    """The skills on disk at one moment. `folders` replace root discovery, for every profile.

    `catalog` belongs to one thread, and `refreshed` may run beside it in another.
    """

    def __init__(
        self,
        config: Config,
        folders: Iterable[str | os.PathLike[str]] = (),
        *,
        rules: Rulebook,
        earlier: "Library | None" = None,
    ) -> None:
        self._folders = tuple(os.path.abspath(os.path.expanduser(folder)) for folder in folders)
        self._config, self._rules = config, rules
        self._scanner: Scanner = Scanner(config, None if earlier is None else earlier._scanner)
        named = tuple(Root(folder, rules.given) for folder in dict.fromkeys(self._folders))
        self._roots = {rules.shared_owner: named} if named else rules.home_roots()
        everywhere = dict.fromkeys(root for roots in self._roots.values() for root in roots)
        self._scans = {root: self._scanner.scan(root) for root in everywhere}
        self._places = {home: self._scans_for(home) for home in map(_Place, self._roots)}
        for place in () if earlier is None else list(earlier._places):
            if not place.is_home and place.owner in self._roots:
                self._places[place] = self._scans_for(place)
        self._scanner.keep_only([scan for scans in self._places.values() for scan in scans])
        self._catalogs: dict[_Place, Catalog] = {}
        found = [skill for scan in self._scans.values() for skill in scan.skills]
        self.skills = _distinct(found)
        self.owners = tuple(self._roots)
        if earlier is None:
            self._build_catalogs()

    def __len__(self) -> int:
        return len(self.skills)

    def refreshed(self, config: Config) -> "Library":
        """Look at the disk again. Returns this same library if nothing changed."""
        fresh = Library(config, self._folders, rules=self._rules, earlier=self)
        places = dict(self._places)
        if fresh._roots == self._roots and all(
            places.get(place) == scans for place, scans in fresh._places.items()
        ):
            self._scanner, self._config = fresh._scanner, config
            return self
        fresh._build_catalogs()
        return fresh

    def catalog(self, profile: str, workdir: str | None = None, host: str | None = None) -> Catalog:
        """The catalog that a request means, whatever names it gives."""
        owner = self._rules.owner_for(self._roots, host, profile)
        return self._catalog_at(self._place(owner, workdir, profile))

    def catalog_of(self, owner: Owner, workdir: str | None = None) -> Catalog:
        """The catalog of one of `owners`. Reads the disk only when a project is first named."""
        return self._catalog_at(self._place(owner, workdir, owner.profile))

    def own_name(self, name: str) -> str:
        """What `name` means to a rule that spans catalogs. Any skill's own name beats an alias."""
        found = [skill.name for each in self._catalogs.values() if (skill := each.find(name))]
        return found[0] if found and name not in found else name

    def with_own_names(self, cap: CapSection) -> CapSection:
        if isinstance(cap.skill, tuple):
            return structs.replace(cap, skill=tuple(map(self.own_name, cap.skill)))
        return structs.replace(cap, skill=self.own_name(cap.skill)) if cap.skill else cap

    def _place(self, owner: Owner, workdir: str | None, profile: str) -> _Place:
        own = profile if self._config.has_own_skills(profile) else None
        return _Place(owner, None if self._folders else workdir, own)

    def _catalog_at(self, place: _Place) -> Catalog:
        catalog = self._catalogs.get(place)
        if catalog is None:
            if place not in self._places:
                self._make_room()
                self._places[place] = self._scans_for(place)
            catalog = self._catalogs[place] = self._build(place)
        return catalog

    def _scans_for(self, place: _Place) -> tuple[RootScan, ...]:
        """The owner's scans that hold anything."""
        owner, workdir, profile = place
        roots = self._roots[owner]
        if workdir is not None:
            roots = self._rules.with_project(owner, roots, os.path.abspath(workdir))
        scans = (self._scans.get(root) or self._scanner.scan(root) for root in roots)
        stocked = [scan for scan in scans if scan.skills or scan.left_out]
        return with_overrides(stocked, self._scanner, self._config, profile)

    def _build_catalogs(self) -> None:
        for place in list(self._places):
            self._catalog_at(place)

    def _build(self, place: _Place) -> Catalog:
        scans = self._places[place]
        at_home = self._catalogs.get(place._replace(workdir=None))
        catalog = at_home if at_home and at_home.scans == scans else Catalog(scans)
        if place.owner == Owner(self._rules.default.host, DEFAULT_PROFILE):
            # Scripts run as `default` too, and keep their skills in the shared folders.
            return catalog.backed_by(
                self._catalog_at(place._replace(owner=self._rules.shared_owner))
            )
        return catalog

    def _make_room(self) -> None:
        if len(self._places) >= len(self._roots) + MAX_PROJECTS:
            oldest = next(place for place in self._places if not place.is_home)
            del self._places[oldest]
            self._catalogs.pop(oldest, None)


def _distinct(skills: list[Skill]) -> tuple[Skill, ...]:
    first: dict[str, Skill] = {}
    for skill in skills:
        first.setdefault(skill.real_path, skill)
    return tuple(first.values())
