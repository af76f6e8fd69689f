"""Keeps the library in step with the disk, at no cost while nobody asks."""

import logging
from typing import Final

import trio
from msgspec import structs

from skilld.catalog.library import Catalog, Library
from skilld.daemon.driver import Driver
from skilld.daemon.rpc import Wait
from skilld.kernel.turns.state import Place, Skill

# A busy daemon looks again in the background; one that was idle looks before it answers.
REFRESH_SECONDS: Final = 0.5
STALE_SECONDS: Final = 1.0
# Adapters give up on the daemon after 250 ms, so a slow disk gets less than that.
PATIENCE_SECONDS: Final = 0.15

log = logging.getLogger("skilld")


class Skills:
    def __init__(self, library: Library, driver: Driver, nursery: trio.Nursery) -> None:
        self.library = library
        self._driver = driver
        self._nursery = nursery
        self._scanned_at = trio.current_time()
        self._one_scan = trio.Lock()
        self._scan_done: trio.Event | None = None
        self._resolved, self._written_caps = driver.config, driver.config.caps
        self._resolve_caps()

    def before_lookup(self, *, is_needed: bool) -> Wait | None:
        """Work outside any skill reads no manifest, so it starts a scan but never waits for one."""
        is_stale = self.freshen() > STALE_SECONDS
        return self._wait_for_scan if is_stale and is_needed else None

    def freshen(self) -> float:
        """Start a scan if one is due. Returns the library's age in seconds."""
        age_seconds = trio.current_time() - self._scanned_at
        if age_seconds > REFRESH_SECONDS and self._scan_done is None:
            self._scan_done = trio.Event()
            self._nursery.start_soon(self._scan_once, self._scan_done)
        return age_seconds

    def find(
        self, name: str | None, path: str | None, place: Place, pasted_tokens: int | None = None
    ) -> Skill | None:
        """The skill of that name, even if no catalog has it; else the one whose file that is."""
        name = name or (path and self._catalog(place).name_of_file(path, place.workdir))
        if not name:
            return None
        self._resolve_caps()
        config, profile = self._driver.config, place.profile or "default"
        name, manifest, cycle = self._catalog(place).policy_in(config, profile, place.workdir, name)
        return Skill(name, manifest, cycle, pasted_tokens)

    def own_name(self, name: str, place: Place) -> str:
        return self._catalog(place).own_name(name)

    async def scan(self) -> None:
        """Look at the disk now, with the configuration in force."""
        self._resolve_caps()
        async with self._one_scan:
            try:
                self.library = await trio.to_thread.run_sync(
                    self.library.refreshed, self._driver.config, abandon_on_cancel=True
                )
            except Exception:
                # Whatever is on the disk, the skills that were read before are still good.
                log.exception("Could not read the skills again.")
            self._scanned_at = trio.current_time()

    def _catalog(self, place: Place) -> Catalog:
        return self.library.catalog(place.profile or "default", place.workdir, place.host)

    def _resolve_caps(self) -> None:
        """Give the kernel each cap's `skill` by its own name, as the library now has it."""
        config = self._driver.config
        if config is not self._resolved:
            self._written_caps = config.caps
        caps = tuple(map(self.library.with_own_names, self._written_caps))
        if caps != config.caps:
            self._driver.configure(structs.replace(config, caps=caps))
        self._resolved = self._driver.config

    async def _scan_once(self, done: trio.Event) -> None:
        await self.scan()
        self._scan_done = None
        done.set()

    async def _wait_for_scan(self) -> None:
        if (done := self._scan_done) is not None:
            with trio.move_on_after(PATIENCE_SECONDS):
                await done.wait()
            # One request has waited; those behind it need not wait for the same scan.
            self._scanned_at = trio.current_time()
