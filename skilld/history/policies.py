"""What a skill that ran in the past is called today, and its policy."""

import os
from collections.abc import Iterable
from typing import Final

from skilld.catalog.catalog import Catalog
from skilld.catalog.library import Library
from skilld.config import Config
from skilld.hosts import rulebook
from skilld.kernel.turns.state import Place
from skilld.model import DEFAULT_PROFILE, Manifest, Tier

# Past clients did not go silent, and none is kept waiting, so the timers for those never fire.
FOR_EVER_SECONDS: Final = 10**15


class Policies:
    def __init__(self, config: Config, folders: Iterable[str] = ()) -> None:
        self.config = config
        self._library = Library(config, folders, rules=rulebook())

    def find(self, name: str, place: Place, tier: Tier | None = None) -> tuple[str, Manifest]:
        """A skill that is no longer on disk has the configuration's policy, and keeps `tier`."""
        profile = place.profile or DEFAULT_PROFILE
        name, manifest, _ = self._catalog(place).policy(
            name, lambda _: self.config.manifest_for(name, Manifest(tier=tier), profile=profile)
        )
        return name, manifest

    def name_of_file(self, path: str | None, place: Place) -> str | None:
        return self._catalog(place).name_of_file(path, place.workdir) if path else None

    def _catalog(self, place: Place) -> Catalog:
        workdir = place.workdir if place.workdir and os.path.isdir(place.workdir) else None
        return self._library.catalog(place.profile or DEFAULT_PROFILE, workdir, place.host)
