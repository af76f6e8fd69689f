"""What a skill that ran in the past is called today, and its policy."""

import os
from collections.abc import Iterable

from skilld.catalog.library import Library
from skilld.config import Config
from skilld.hosts import host_of_lane, rulebook
from skilld.model import Manifest, Tier


class Policies:
    def __init__(self, config: Config, folders: Iterable[str] = ()) -> None:
        self.config = config
        self._library = Library(config, folders, rules=rulebook())

    def find(
        self,
        name: str,
        profile: str,
        lane: str | None,
        workdir: str | None = None,
        tier: Tier | None = None,
    ) -> tuple[str, Manifest]:
        """A skill that is no longer on disk has the configuration's policy, and keeps `tier`."""
        workdir = workdir if workdir and os.path.isdir(workdir) else None
        catalog = self._library.catalog(profile, workdir, host_of_lane(lane))
        policy = catalog.policy(name, lambda _: self.config.manifest_for(name, Manifest(tier=tier)))
        return policy.name, policy.manifest
