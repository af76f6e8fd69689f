"""Runs the checks in a thread whenever their answer may have changed, and keeps what they found."""

import contextlib
import os
import threading
from collections.abc import Callable
from typing import Final

import trio

from skilld import protocol
from skilld.checks.checker import Checker
from skilld.checks.hosts import present
from skilld.config import Config
from skilld.config.changes import digest
from skilld.daemon.driver import Driver
from skilld.daemon.notify.notifier import Notifier
from skilld.daemon.rpc import awaited
from skilld.daemon.settings import Settings
from skilld.hosts.install.choices import CHOICES_NAME
from skilld.kernel.events import Alert
from skilld.kernel.run import Run
from skilld.protocol.checkup import Checked, Finding, gravest_first

BUSY_SECONDS: Final = 60
# `attach` and `detach` pass through states that look like faults.
SETTLE_SECONDS: Final = 2
UNGOVERNED_CHECKS: Final = ("unattached", "disabled")


class Checkup:
    def __init__(
        self,
        driver: Driver,
        socket: str,
        settings: Settings,
        notifier: Notifier,
        health: Callable[[], dict[str, list[str]]],
        heard: dict[str, float],
    ) -> None:
        self.methods = {"check": awaited(protocol.Params, self._check)}
        self._driver, self._settings, self._notifier = driver, settings, notifier
        self._health, self._heard = health, heard
        self._checker = Checker(socket, driver.store.folder)
        self._in_order, self._in_use = trio.Lock(), threading.Lock()
        self._found: list[Finding] = []
        self._told: set[Finding] = set()
        self._signs: object = None
        self._due_seconds, self._was_active = 0.0, False
        driver.on_commit.append(self._committed)

    def findings(self) -> list[Finding]:
        """What the last run found, with what the daemon knows of itself just now."""
        health, section = self._health(), self._driver.config.notify
        found = [Finding("daemon", "problem", problem) for problem in health["problems"]]
        found += self._found
        for way, fault in self._notifier.faults.items():
            if getattr(section, way):
                remedy = "Once that is mended, `skilld doctor --notify` clears this."
                found.append(Finding("notify", "problem", fault, remedy))
        found += (Finding("daemon", "warning", warning) for warning in health["warnings"])
        for rule in self._driver.board.pauses:
            message = f"A pause holds {rule.spelled}."
            found.append(Finding("paused", "warning", message, "`skilld resume` lets it go on."))
        return gravest_first(found)

    async def run_if_due(self) -> None:
        """An idle daemon only lists the profiles, since an ungoverned one causes no activity."""
        is_due = self._was_active and trio.current_time() >= self._due_seconds
        if is_due or self._signs != await trio.to_thread.run_sync(
            self._read_signs, self._driver.config, abandon_on_cancel=True
        ):
            await self.run()
        if untold := self._ungoverned() - self._told:
            await trio.sleep(SETTLE_SECONDS)
            await self.run()
            for finding in sorted(untold & self._ungoverned(), key=str):
                self._told.add(finding)
                details = {"reason": finding.check, "host": finding.host}
                details["profile"] = finding.profile
                self._notifier.tell(Alert("ungoverned", str(finding), {**details}))

    async def run(self) -> None:
        async with self._in_order:
            self._due_seconds, self._was_active = trio.current_time() + BUSY_SECONDS, False
            given = self._driver.config, list(self._driver.board.runs.values()), list(self._heard)
            self._signs, self._found = await trio.to_thread.run_sync(
                self._examine, *given, abandon_on_cancel=True
            )
            self._told &= self._ungoverned()

    def close(self) -> None:
        self._checker.close()

    def _examine(
        self, config: Config, runs: list[Run], profiles: list[str]
    ) -> tuple[object, list[Finding]]:
        with self._in_use:  # The thread of a caller that hung up may still be at work.
            signs = self._read_signs(config)
            self._checker.names.note(runs)
            self._checker.names.known["profile"].update(profiles)
            found = [*self._checker.of_hosts(), *self._checker.of_config(config)]
        if fault := self._settings.fault():
            found.insert(0, Finding("config", "problem", fault))
        return signs, found

    def _read_signs(self, config: Config) -> object:
        """What is cheap to look at, and changes with a reload, an edit or a new profile."""
        signs: list[object] = [config, [host.setup.profiles() for host in present()]]
        file = self._settings.file
        for path in (self._driver.store.folder / CHOICES_NAME, file.path if file else ""):
            with contextlib.suppress(OSError):
                signs.append((path, os.stat(path).st_mtime_ns))
        return signs

    def _ungoverned(self) -> set[Finding]:
        return {f for f in self._found if f.severity == "problem" and f.check in UNGOVERNED_CHECKS}

    def _committed(self, _wrote: bool) -> None:
        self._was_active = True

    async def _check(self, _: protocol.Params) -> Checked:
        await self.run()
        file, state = self._settings.file, str(self._driver.store.folder)
        return Checked(
            self.findings(), state, file.path if file else None, digest(self._driver.config)
        )
