"""Reads the skills under a root, and each file only as often as it changes."""

import os
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Final, NamedTuple

from msgspec import Struct, structs

from skilld.catalog.discovery import LeftOut, discover
from skilld.catalog.roots import Root
from skilld.catalog.skill import Skill, content_hash, parse_skill, read_bytes
from skilld.config import Config, fits
from skilld.model import Manifest

# File times are coarse, so a file this fresh could change again without its times showing it.
SETTLE_NS: Final = 2_000_000_000


class RootScan(Struct, frozen=True):
    """What one root holds."""

    root: Root
    skills: tuple[Skill, ...]
    left_out: tuple[LeftOut, ...]


class _Reading(NamedTuple):
    stamp: tuple[int, ...] | None
    written: Skill
    governed: Skill


class Scanner:
    """Reads under one configuration, and takes over what an earlier scanner read."""

    def __init__(self, config: Config, earlier: "Scanner | None" = None) -> None:
        self._config = config
        self._readings: dict[str, _Reading] = dict(earlier._readings) if earlier else {}
        self._stale_policy = set(self._readings) if earlier and earlier._config != config else set()

    def scan(self, root: Root, thorough: bool = False) -> RootScan:
        paths, left_out = discover(root, thorough)
        skills = []
        for path in paths:
            try:
                skills.append(self._as_named_by(root, self._read(path)))
            except OSError as error:
                left_out.append(LeftOut(path, f"cannot be read: {error.strerror}"))
        return RootScan(root, tuple(skills), tuple(left_out))

    def with_tables(
        self, scan: RootScan, aliases: dict[str, list[str]], profile: str | None
    ) -> RootScan:
        """The scan under the profile's tables too, and those that `aliases` gives for each path."""
        skills = list(scan.skills)
        for index, skill in enumerate(skills):
            if profile is not None or skill.path in aliases:
                written = structs.replace(
                    skill, manifest=self._readings[skill.path].written.manifest
                )
                skills[index] = self._govern(written, aliases.get(skill.path, ()), profile)
        return structs.replace(scan, skills=tuple(skills))

    def keep_only(self, scans: Iterable[RootScan]) -> None:
        paths = {skill.path for scan in scans for skill in scan.skills}
        self._readings = {path: self._readings[path] for path in paths & self._readings.keys()}
        self._stale_policy = set()

    def _read(self, path: str) -> _Reading:
        stamp = _stamp(path)
        reading = self._readings.get(path)
        if reading is None or stamp is None or stamp != reading.stamp:
            data = read_bytes(path)
            if reading is None or reading.written.hash != content_hash(data):
                written = parse_skill(path, data)
                reading = _Reading(stamp, written, self._govern(written))
            reading = reading._replace(stamp=stamp)
        if path in self._stale_policy:
            reading = reading._replace(governed=self._govern(reading.written))
        self._readings[path] = reading
        return reading

    def _as_named_by(self, root: Root, reading: _Reading) -> Skill:
        name = root.rules.own_name(root, reading.written)
        if name == reading.written.name:
            return reading.governed
        return self._govern(structs.replace(reading.written, name=name, plugin=root.plugin))

    def _govern(
        self, skill: Skill, aliases: Sequence[str] = (), profile: str | None = None
    ) -> Skill:
        config = self._config
        if skill.plugin:
            keys = (key for tables in config.skill_groups(profile).values() for key in tables)
            aliases = [*(key for key in keys if fits(skill.bare_name, key)), *aliases]
        manifest = config.manifest_for(skill.name, skill.manifest, aliases, profile)
        is_configured = manifest.tier is not None and (
            config.manifest_for(skill.name, Manifest(), aliases, profile).tier is not None
        )
        governed = manifest, is_configured, tuple(aliases)
        if governed == (skill.manifest, skill.tier_is_configured, skill.table_aliases):
            return skill
        return structs.replace(
            skill, manifest=manifest, tier_is_configured=is_configured, table_aliases=tuple(aliases)
        )


class RootScans:
    """Scans each root once, for however many catalogs and threads want it."""

    def __init__(self, scanner: Scanner, done: Mapping[Root, RootScan] | None = None) -> None:
        self.scanner = scanner
        self.done = dict(done or {})
        self._locks: dict[Root, threading.Lock] = {}

    def of(self, root: Root) -> RootScan:
        with self._locks.setdefault(root, threading.Lock()):
            if root not in self.done:
                self.done[root] = self.scanner.scan(root)
            return self.done[root]


def _stamp(path: str) -> tuple[int, ...] | None:
    status = os.stat(path)
    if abs(time.time_ns() - status.st_ctime_ns) < SETTLE_NS:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
