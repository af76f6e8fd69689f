"""Tells people of alerts, through the operator's own command."""

import contextlib
import logging
import os
import signal
import subprocess
import time
from typing import Final

import msgspec
import trio

from skilld.daemon.driver import Driver
from skilld.kernel.events import Alert, Effect
from skilld.text import plain
from skilld.timestamps import timestamp

EVENT_VERSION: Final = 1
MAX_WAITING_ALERTS: Final = 100
MAX_COMMANDS_AT_ONCE: Final = 4

log = logging.getLogger("skilld")


class Notifier:
    def __init__(self, driver: Driver) -> None:
        self.failures = 0
        self._driver = driver
        self._send, self._receive = trio.open_memory_channel[bytes](MAX_WAITING_ALERTS)
        driver.observers.append(self._observe)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for _ in range(MAX_COMMANDS_AT_ONCE):
                nursery.start_soon(self._work)

    def _observe(self, effect: Effect) -> None:
        if type(effect) is not Alert:
            return
        log.warning("%s", plain(effect.message))
        if self._driver.config.notify.command:
            head = {"v": EVENT_VERSION, "t": timestamp(time.time()), "event": effect.event}
            event = {**head, "message": effect.message, **effect.details}
            try:
                self._send.send_nowait(msgspec.json.encode(event) + b"\n")
            except trio.WouldBlock:
                self._fail("is too far behind, and missed an alert")

    async def _work(self) -> None:
        async for event in self._receive:
            section = self._driver.config.notify
            command = section.command
            words = ("/bin/sh", "-c", command) if isinstance(command, str) else command
            with trio.move_on_after(section.timeout_seconds) as timeout:
                await self._call(words, event)
            if timeout.cancelled_caught:
                self._fail(f"was killed after {section.timeout_seconds:g} s")

    async def _call(self, words: tuple[str, ...], event: bytes) -> None:
        try:
            await trio.run_process(
                words,
                stdin=event,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
                deliver_cancel=_kill_group,
            )
        except subprocess.CalledProcessError as error:
            self._fail(f"exited with status {error.returncode}")
        except (OSError, ValueError, IndexError) as error:
            self._fail(f"could not be started ({error})")

    def _fail(self, how: str) -> None:
        self.failures += 1
        log.error("The notify command %s.", how)


async def _kill_group(process: trio.Process) -> None:
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
