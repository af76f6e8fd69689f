"""Keeps the library in step with the disk, at no cost while nobody asks.

The disk is read only in threads, and a request has only its own catalog looked at again. A handler
whose catalog is unread or stale raises `NotYet`, and is called again when the look is done.
"""

import logging
import math
from functools import partial
from typing import Final

import trio
from msgspec import structs

from skilld import protocol
from skilld.catalog.library import Catalog, Library
from skilld.catalog.look import Scope
from skilld.catalog.scanner import RootScans
from skilld.daemon.driver import Driver
from skilld.daemon.rpc import NotYet
from skilld.kernel.turns.state import Place, Skill
from skilld.model import DEFAULT_PROFILE

# A catalog in use is looked at again in the background; one that was idle, before the answer.
REFRESH_SECONDS: Final = 0.5
STALE_SECONDS: Final = 1.0
# Looks that begin this close together scan a root once. Most projects share their owner's.
SHARE_SECONDS: Final = 0.25
# Catalogs that nobody asks for still count in the metrics, and give caps their skills' names.
WHOLE_SCAN_SECONDS: Final = 300
# Adapters give up on the daemon after 200 ms, so a slow disk gets less than that.
PATIENCE_SECONDS: Final = 0.15
MAX_THREADS: Final = 8
MAX_DATED_SCOPES: Final = 4096

log = logging.getLogger("skilld")


class _Looking:
    """A look at one scope that is under way."""

    def __init__(self) -> None:
        self.done = trio.Event()
        self.is_overdue = self.has_failed = False

    async def wait(self) -> None:
        """A catalog that was never read has no stand-in: its skills would go without locks."""
        await self.done.wait()
        if self.has_failed:
            message = "The skills could not be read; the daemon's log has the cause."
            raise protocol.ProtocolError(protocol.INTERNAL_ERROR, message)

    async def wait_briefly(self) -> None:
        with trio.move_on_after(PATIENCE_SECONDS):
            await self.done.wait()
        # One request has waited; those behind it need not wait for the same look.
        self.is_overdue = True


class Skills:
    def __init__(self, library: Library, driver: Driver, nursery: trio.Nursery) -> None:
        self.library = library
        self._driver = driver
        self._nursery = nursery
        self._scanned_at = trio.current_time()
        self._scan_due_at = self._scanned_at + WHOLE_SCAN_SECONDS
        self._one_scan = trio.Lock()
        self._looked_at: dict[Scope, float] = {}
        self._looking: dict[Scope, _Looking] = {}
        self._threads = trio.CapacityLimiter(MAX_THREADS)
        self._shared_scans, self._shared_since = library.new_scans(), -math.inf
        self._resolved, self._written_caps = driver.config, driver.config.caps
        self._resolve_caps()

    def freshen(self, place: Place) -> None:
        """Start a look if one is due, so that a skill which is loaded later need not wait."""
        scope, now = self._scope(place), trio.current_time()
        is_due = now - self._looked_at.get(scope, self._scanned_at) > REFRESH_SECONDS
        if (is_due or not self.library.known(scope)) and len(self._looking) < MAX_THREADS:
            self._look_at(scope)

    def catalog(self, place: Place, *, may_be_stale: bool = False) -> Catalog:
        """Raises: NotYet."""
        scope = self._scope(place)
        if (catalog := self.library.known(scope)) is None:
            raise NotYet(self._look_at(scope).wait)
        age_seconds = trio.current_time() - self._looked_at.get(scope, self._scanned_at)
        if age_seconds > REFRESH_SECONDS:
            looking = self._look_at(scope)
            if age_seconds > STALE_SECONDS and not (may_be_stale or looking.is_overdue):
                raise NotYet(looking.wait_briefly)
        return catalog

    def find(
        self,
        name: str | None,
        path: str | None,
        place: Place,
        pasted_tokens: int | None = None,
        *,
        may_be_stale: bool = False,
    ) -> Skill | None:
        """The skill of that name, even if no catalog has it; else the one whose file that is."""
        if not (name or path):
            return None
        catalog = self.catalog(place, may_be_stale=may_be_stale)
        if not (name := name or catalog.name_of_file(path or "", place.workdir)):
            return None
        config, profile = self._driver.config, place.profile or DEFAULT_PROFILE
        name, manifest, cycle = catalog.policy_in(config, profile, place.workdir, name)
        return Skill(name, manifest, cycle, pasted_tokens)

    async def look_now(self, place: Place) -> None:
        """Until the catalog has every edit made before this call. Callers share a look."""
        scope, self._shared_since = self._scope(place), -math.inf
        if begun := self._looking.get(scope):
            await begun.done.wait()
        await self._look_at(scope).done.wait()

    async def scan(self) -> None:
        """Look at every catalog now, with the configuration in force."""
        self._resolve_caps()
        async with self._one_scan:
            started = trio.current_time()
            try:
                self.library = await trio.to_thread.run_sync(
                    self.library.refreshed, self._driver.config, abandon_on_cancel=True
                )
            except Exception:
                # Whatever is on the disk, the skills that were read before are still good.
                log.exception("Could not read the skills again.")
            self._scanned_at, self._looked_at, self._shared_since = started, {}, -math.inf
            self._resolve_caps()

    def _scope(self, place: Place) -> Scope:
        return self.library.scope_of(place.profile or DEFAULT_PROFILE, place.workdir, place.host)

    def _look_at(self, scope: Scope) -> _Looking:
        if (now := trio.current_time()) >= self._scan_due_at:
            self._scan_due_at = now + WHOLE_SCAN_SECONDS
            self._nursery.start_soon(self.scan)
        if scope not in self._looking:
            self._looking[scope] = _Looking()
            self._nursery.start_soon(self._look, scope, self._looking[scope])
        return self._looking[scope]

    async def _look(self, scope: Scope, looking: _Looking) -> None:
        library, head_start_seconds = None, 0.0
        # A scan of every catalog that ends meanwhile replaces the library.
        while library is not self.library:
            library, (scans, head_start_seconds) = self.library, self._scans_to_share()
            try:
                look = await trio.to_thread.run_sync(
                    partial(library.look, scope, scans),
                    abandon_on_cancel=True,
                    limiter=self._threads,
                )
            except Exception:
                log.exception("Could not read the skills again.")
                looking.has_failed = True
                break
            if library.keep(scope, look):
                self._resolve_caps()
        if len(self._looked_at) >= MAX_DATED_SCOPES:
            self._looked_at.clear()
        self._looked_at[scope] = trio.current_time() - head_start_seconds
        del self._looking[scope]
        looking.done.set()

    def _scans_to_share(self) -> tuple[RootScans, float]:
        """With how old, in seconds, they may be already."""
        now = trio.current_time()
        if now - self._shared_since > SHARE_SECONDS:
            self._shared_scans, self._shared_since = self.library.new_scans(), now
        return self._shared_scans, now - self._shared_since

    def _resolve_caps(self) -> None:
        """Give the kernel each cap's `skill` by its own name, as the library now has it."""
        config = self._driver.config
        if config is not self._resolved:
            self._written_caps = config.caps
        caps = tuple(map(self.library.with_own_names, self._written_caps))
        if caps != config.caps:
            self._driver.configure(structs.replace(config, caps=caps))
            self._driver.commit()
        self._resolved = self._driver.config
