"""The catalog of every host and profile, and how it follows the disk."""

import os
from collections.abc import Iterable, Mapping
from typing import Final

from msgspec import structs

from skilld.catalog.catalog import Catalog
from skilld.catalog.look import Look, Scope
from skilld.catalog.roots import Owner, Root, Roots
from skilld.catalog.rules import Rulebook
from skilld.catalog.scanner import RootScan, RootScans, Scanner
from skilld.catalog.skill import Skill
from skilld.config import CapSection, Config

__all__ = ["Catalog", "Library", "Skill"]

MAX_PROJECTS: Final = 128


class Library:
    """The skills on disk, as last seen. `folders` replace root discovery, for every profile.

    It belongs to one thread. `look` and `refreshed` only read it, and may run in others.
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
        known, scans = {} if earlier is None else dict(earlier._catalogs), self.new_scans()
        look = Look(config, rules, self._roots, scans, known)
        for scope in (*map(Scope, self._roots), *known):
            if scope.owner in self._roots:
                look.catalog(scope)
        self._scanner.keep_only(scans.done.values())
        self._catalogs: dict[Scope, Catalog] = look.catalogs
        self._home_scans: dict[Root, RootScan] = look.home_scans

    def __len__(self) -> int:
        return len(self.skills)

    @property
    def owners(self) -> tuple[Owner, ...]:
        return tuple(self._roots)

    @property
    def skills(self) -> tuple[Skill, ...]:
        """Those outside any project, each file once."""
        first: dict[str, Skill] = {}
        for root in dict.fromkeys(root for roots in self._roots.values() for root in roots):
            for skill in self._home_scans[root].skills:
                first.setdefault(skill.real_path, skill)
        return tuple(first.values())

    def refreshed(self, config: Config) -> "Library":
        """Look at all of it again. A catalog in which nothing changed stays the same object."""
        return Library(config, self._folders, rules=self._rules, earlier=self)

    def catalog(self, profile: str, workdir: str | None = None, host: str | None = None) -> Catalog:
        """The catalog that a request means, whatever names it gives."""
        return self._catalog_at(self.scope_of(profile, workdir, host))

    def catalog_of(self, owner: Owner, workdir: str | None = None) -> Catalog:
        """The catalog of one of `owners`. Reads the disk only when a project is first named."""
        return self._catalog_at(self._scope(owner, workdir, owner.profile))

    def scope_of(self, profile: str, workdir: str | None, host: str | None) -> Scope:
        """What a request means. Its owner need not exist, or not yet."""
        return self._scope(self._rules.owner_meant(host, profile), workdir, profile)

    def known(self, scope: Scope) -> Catalog | None:
        """The catalog as it was last seen, if it was. Never reads the disk."""
        return self._catalogs.get(self._served(scope, self._roots))

    def new_scans(self) -> RootScans:
        return RootScans(self._scanner)

    def look(self, scope: Scope, scans: RootScans) -> Look:
        """Look again at one scope, at a cost that does not grow with the others."""
        roots, known = dict(self._roots), dict(self._catalogs)
        if not self._folders:
            if (own := self._rules.roots_of(scope.owner)) is None:
                roots.pop(scope.owner, None)
            else:
                roots[scope.owner] = own
        look = Look(self._config, self._rules, roots, scans, known)
        look.catalog(self._served(scope, roots))
        return look

    def keep(self, scope: Scope, look: Look) -> bool:
        """Take in what a look at the scope found. Returns whether any catalog is new."""
        is_new = any(self._catalogs.get(at) is not found for at, found in look.catalogs.items())
        if scope.owner in look.roots:
            self._roots[scope.owner] = look.roots[scope.owner]
        else:
            self._roots.pop(scope.owner, None)
        self._home_scans.update(look.home_scans)
        for at, found in look.catalogs.items():
            self._catalogs.pop(at, None)
            self._catalogs[at] = found
        if is_new:
            for oldest in [at for at in self._catalogs if not at.is_home][:-MAX_PROJECTS]:
                del self._catalogs[oldest]
        return is_new

    def own_name(self, name: str) -> str:
        """What `name` means to a rule that spans catalogs. Any skill's own name beats an alias."""
        found = [skill.name for each in self._catalogs.values() if (skill := each.find(name))]
        return found[0] if found and name not in found else name

    def with_own_names(self, cap: CapSection) -> CapSection:
        if isinstance(cap.skill, tuple):
            return structs.replace(cap, skill=tuple(map(self.own_name, cap.skill)))
        return structs.replace(cap, skill=self.own_name(cap.skill)) if cap.skill else cap

    def _scope(self, owner: Owner, workdir: str | None, profile: str) -> Scope:
        own = profile if self._config.has_own_skills(profile) else None
        if self._folders:
            return Scope(self._rules.shared_owner, None, own)
        return Scope(owner, workdir, own)

    def _served(self, scope: Scope, roots: Mapping[Owner, Roots]) -> Scope:
        """An owner that has no folders gets the shared ones."""
        return scope if scope.owner in roots else scope._replace(owner=self._rules.shared_owner)

    def _catalog_at(self, scope: Scope) -> Catalog:
        if (catalog := self.known(scope)) is None:
            scans = RootScans(self._scanner, self._home_scans)
            look = Look(self._config, self._rules, self._roots, scans, self._catalogs)
            catalog = look.catalog(self._served(scope, self._roots))
            self.keep(scope, look)
        return catalog
