"""The daemon's life: claim the socket and the state, recover, serve until told to stop."""

import contextlib
import logging
import os
import signal
import socket
from pathlib import Path
from typing import NamedTuple

import trio

from skilld.catalog.library import Library
from skilld.config import Config
from skilld.config.last_good import ConfigFile
from skilld.daemon import interpreter
from skilld.daemon.address import Address
from skilld.daemon.driver import Driver
from skilld.daemon.metrics import expose
from skilld.daemon.peers import group_id
from skilld.daemon.service import Service, fleet_member
from skilld.daemon.settings import starting_config
from skilld.daemon.slices import SLICE_SIZE
from skilld.daemon.store import Store
from skilld.errors import SkilldError
from skilld.hosts import rulebook
from skilld.kernel.core import Kernel
from skilld.kernel.stored import Stored

log = logging.getLogger("skilld")


class Options(NamedTuple):
    socket: Path
    state: Path
    config: ConfigFile | Config
    skills: tuple[str, ...] = ()
    # A host and port. Unless `metrics_required`, a port in use only costs a warning.
    metrics: tuple[str, int] | None = None
    metrics_required: bool = False


async def serve(
    options: Options, task_status: trio.TaskStatus[Service] = trio.TASK_STATUS_IGNORED
) -> None:
    """Serve until cancelled. Live runs are left in the journal, for the next start."""
    config, fault = starting_config(options.config)
    gid = group_id(config.socket_group)
    with contextlib.ExitStack() as stack:
        try:
            store = stack.enter_context(contextlib.closing(Store(options.state)))
            driver = await recover(config, store)
            library = Library(config, options.skills, rules=rulebook())
            fleet = fleet_member(driver)
            # Last, so that an agent finds no socket rather than one that does not answer yet.
            address = stack.enter_context(contextlib.closing(Address(options.socket, gid)))
        except OSError as error:
            raise SkilldError(f"cannot start: {error}") from None
        try:
            async with trio.open_nursery() as nursery:
                service = Service(driver, options.config, library, fleet, address, nursery)
                stack.callback(service.close)
                expose(service, options.metrics, options.metrics_required, nursery)
                _announce(options, service)
                service.settings.begin(fault)
                task_status.started(service)
        except BaseExceptionGroup as group:
            # After a broken invariant the board cannot be trusted, and nothing more is written.
            if group.subgroup(Exception) is None:
                try:
                    await _say_goodbye(driver)
                finally:
                    if fleet is not None:
                        with trio.CancelScope(shield=True):
                            await fleet.leave()
            raise


async def serve_with_signals(options: Options) -> None:
    """SIGTERM and SIGINT stop the daemon; SIGHUP reloads its configuration."""
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with trio.open_nursery() as nursery:
            service: Service = await nursery.start(serve, options)
            interpreter.tune(lambda: bool(service.driver.board.runs))
            _tell_systemd("READY=1")
            async for number in signals:
                if number != signal.SIGHUP:
                    break
                with contextlib.suppress(SkilldError):  # It has been logged and told.
                    await service.settings.reload()
            _tell_systemd("STOPPING=1")
            nursery.cancel_scope.cancel()
    log.info("Stopped.")


async def recover(config: Config, store: Store) -> Driver:
    kernel = Kernel(config, os.urandom(5).hex(), store.history(), SLICE_SIZE)
    driver = Driver(kernel, store)
    live_runs = {run.id for run in kernel.board.runs.values() if run.state != "done"}
    await store.recover(live_runs, driver.snapshot)
    return driver


async def _say_goodbye(driver: Driver) -> None:
    """Record the clock, so that wall time used since the last request is not forgotten."""
    driver.on_commit.clear()
    driver.on_woken.clear()
    driver.catch_up()
    driver.commit()
    driver.store.commit(Stored(driver.board.now_ms, driver.board.serial), [])
    with trio.CancelScope(shield=True):
        await driver.store.finish(driver.snapshot)


def _announce(options: Options, service: Service) -> None:
    config, library = service.driver.config, service.skills.library
    log.info(
        "Serving %d skills on %s (mode %s, slots %s, pid %d). State is in %s.",
        len(library),
        options.socket,
        config.mode,
        config.slots or "unlimited",
        os.getpid(),
        options.state,
    )
    if restored := len(service.driver.board.runs):
        log.info("Restored %d live runs.", restored)
    if warned := sum(bool(skill.warning_lines) for skill in library.skills):
        log.warning("%d skills have warnings; `skilld skills` shows them.", warned)


def _tell_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        abstract = "\0" + address[1:] if address.startswith("@") else address
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.sendto(message.encode(), abstract)
