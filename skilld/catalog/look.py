"""One look at the disk, which builds the catalogs that it is asked for and no others."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from skilld.catalog.catalog import Catalog, with_overrides
from skilld.catalog.roots import Owner, Root, Roots
from skilld.catalog.rules import Rulebook
from skilld.catalog.scanner import RootScan, RootScans
from skilld.config import Config
from skilld.model import DEFAULT_PROFILE


class Scope(NamedTuple):
    """What decides a catalog."""

    owner: Owner
    workdir: str | None = None
    # Set only for a profile with tables of its own. Several profiles can mean one owner.
    profile: str | None = None

    @property
    def is_home(self) -> bool:
        return self.workdir is None and self.profile is None


class Look:
    """Changes nothing outside itself, so it can run in any thread.

    A catalog of `earlier` that the disk still bears out is used again, as the same object.

    Attributes:
        catalogs: those asked for, and those that they are built on.
        home_scans: the scans of their owners' roots outside any project.
    """

    def __init__(
        self,
        config: Config,
        rules: Rulebook,
        roots: Mapping[Owner, Roots],
        scans: RootScans,
        earlier: Mapping[Scope, Catalog],
    ) -> None:
        self.roots = roots
        self.catalogs: dict[Scope, Catalog] = {}
        self.home_scans: dict[Root, RootScan] = {}
        self._config, self._rules, self._scans, self._earlier = config, rules, scans, earlier

    def catalog(self, scope: Scope) -> Catalog:
        if scope not in self.catalogs:
            catalog = self._own_catalog(scope)
            if scope.owner == Owner(self._rules.default.host, DEFAULT_PROFILE):
                # Scripts run as `default` too, and keep their skills in the shared folders.
                shared = self.catalog(scope._replace(owner=self._rules.shared_owner))
                catalog = catalog.backed_by(shared)
            self.catalogs[scope] = catalog
        return self.catalogs[scope]

    def _own_catalog(self, scope: Scope) -> Catalog:
        owner, workdir, profile = scope
        roots, earlier = self.roots[owner], self._earlier.get(scope)
        self.home_scans.update({root: self._scans.of(root) for root in roots})
        stocked = at_home = self._stocked(roots)
        if workdir is not None:
            stocked = self._stocked(
                self._rules.with_project(owner, roots, os.path.abspath(workdir))
            )
            if stocked == at_home:
                catalog = self.catalog(scope._replace(workdir=None))
                return earlier if earlier and earlier.scans == catalog.scans else catalog
        scans = with_overrides(stocked, self._scans.scanner, self._config, profile)
        return earlier if earlier and earlier.scans == scans else Catalog(scans)

    def _stocked(self, roots: Roots) -> list[RootScan]:
        return [scan for scan in map(self._scans.of, roots) if scan.skills or scan.left_out]
