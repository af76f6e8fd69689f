"""Hands each alert to the operator's command and to Apprise, each in a process of its own."""

import contextlib
import logging
import os
import signal
import subprocess
import time
from typing import Any, Final, get_args

import msgspec
import trio

from skilld.daemon.driver import Driver
from skilld.daemon.notify.folding import Folding
from skilld.daemon.notify.inert import inert
from skilld.daemon.notify.through_apprise import APPRISE
from skilld.kernel.events import Alert
from skilld.model import EventName
from skilld.text import plain
from skilld.timestamps import timestamp

EVENT_VERSION: Final = 1
MAX_WAITING_ALERTS: Final = 100
MAX_DELIVERIES_AT_ONCE: Final = 4
MAX_COMPLAINT_CHARS: Final = 300
SUMMARY_SECONDS: Final = 60

log = logging.getLogger("skilld")


class Notifier:
    """
    Attributes:
        counts: how often each event has happened, whether or not it was sent.
        faults: for each way of delivery whose last try failed, a sentence that says how.
    """

    def __init__(self, driver: Driver) -> None:
        self.failures = 0
        self.counts = dict.fromkeys(get_args(EventName), 0)
        self.faults: dict[str, str] = {}
        self._driver = driver
        self._folding = Folding()
        self._has_folded = trio.Event()
        self._send, self._receive = trio.open_memory_channel[Alert](MAX_WAITING_ALERTS)
        driver.observers[Alert].append(self.tell)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for _ in range(MAX_DELIVERIES_AT_ONCE):
                nursery.start_soon(self._work)
            while True:
                if not self._folding.has_untold:
                    self._has_folded = trio.Event()
                    await self._has_folded.wait()
                await trio.sleep(SUMMARY_SECONDS)
                for alert in self._folding.due(trio.current_time()):
                    self._queue(alert)

    def tell(self, alert: Alert) -> None:
        """Log the alert, and send it unless its cause was told of lately."""
        log.warning("%s", plain(alert.message))
        self.counts[alert.event] += 1
        section = self._driver.config.notify
        is_wanted = section.events is None or alert.event in section.events
        if is_wanted and (section.command or section.urls):
            if self._folding.admits(alert, trio.current_time()):
                self._queue(alert)
            else:
                self._has_folded.set()

    async def deliver(self, alert: Alert) -> list[str]:
        """Send it now, whatever came before. Returns a sentence for each way that failed."""
        section, message = self._driver.config.notify, inert(alert.message)
        self.faults = {way: fault for way, fault in self.faults.items() if getattr(section, way)}
        async with trio.open_nursery() as nursery:
            if command := section.command:
                head = {"v": EVENT_VERSION, "t": timestamp(time.time()), "event": alert.event}
                words = ("/bin/sh", "-c", command) if isinstance(command, str) else command
                event = {**head, "message": message, **alert.details}
                nursery.start_soon(self._call, "command", words, event)
            if section.urls:
                post = {"urls": section.urls, "event": alert.event, "message": message}
                nursery.start_soon(self._call, "urls", APPRISE, post)
        return list(self.faults.values())

    def _queue(self, alert: Alert) -> None:
        try:
            self._send.send_nowait(alert)
        except trio.WouldBlock:
            self.failures += 1
            log.error("The notify command or addresses are too far behind, and missed an alert.")

    async def _work(self) -> None:
        async for alert in self._receive:
            await self.deliver(alert)

    async def _call(self, way: str, words: tuple[str, ...], given: object) -> None:
        seconds = self._driver.config.notify.timeout_seconds
        how: str | None = f"was killed after {seconds:g} s"
        with trio.move_on_after(seconds):
            how = await _run(words, msgspec.json.encode(given) + b"\n", is_ours=way == "urls")
        if how is None:
            self.faults.pop(way, None)
            return
        self.failures += 1
        subject = "The notify command" if way == "command" else "Delivery to [notify] urls"
        self.faults[way] = f"{subject} {how}."
        log.error("%s", plain(self.faults[way]))


async def _run(words: tuple[str, ...], line: bytes, *, is_ours: bool) -> str | None:
    """Returns how it failed, if it did. Only our own process is known to print no secret."""
    output: dict[str, Any] = {"stdout": subprocess.DEVNULL}
    if is_ours:
        output = {"capture_stdout": True, "stderr": subprocess.DEVNULL}
    try:
        done = await trio.run_process(
            words,
            stdin=line,
            check=False,
            start_new_session=True,
            deliver_cancel=_kill_group,
            **output,
        )
    except (OSError, ValueError, IndexError) as error:
        return f"could not be started ({error})"
    if not done.returncode:
        return None
    complaint = (done.stdout or b"").decode(errors="replace").strip()[:MAX_COMPLAINT_CHARS]
    return f"failed: {complaint}" if complaint else f"exited with status {done.returncode}"


async def _kill_group(process: trio.Process) -> None:
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
