"""What `doctor` and `status` find: the daemon's findings, and those that only a shell can make."""

import argparse
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final, NamedTuple

from skilld import __version__, locations
from skilld.checks.checker import Checker
from skilld.cli.live.remote import typed
from skilld.client.connection import Connection
from skilld.client.link import switched_off
from skilld.config import Config
from skilld.config.changes import digest
from skilld.config.last_good import ConfigFile
from skilld.errors import SkilldError, UsageError
from skilld.files import is_same_path
from skilld.protocol import UNKNOWN_METHOD
from skilld.protocol.checkup import Checked, Finding, gravest_first
from skilld.user_service.steps import local_manager

HELLO_SECONDS: Final = 2
# The first check may have to read the whole ledger.
CHECK_SECONDS: Final = 120
RESTART: Final = "Restart it: `skilld service install` does, if it is the service."


class Examination(NamedTuple):
    """`hello` is `None` with no daemon. `config` is the file's, or else the last good one."""

    findings: list[Finding]
    hello: dict[str, Any] | None
    config: Config


def examine(args: argparse.Namespace) -> Examination:
    socket, state = locations.socket_path(args.socket), Path(locations.state_folder(args.state))
    hello, checked, found = _ask_daemon(socket)
    file = ConfigFile(args.config, args.state)
    is_daemons_file = (
        checked and checked.config_path and is_same_path(checked.config_path, file.path)
    )
    try:
        config = file.load()
    except UsageError as error:
        config = file.last_good() or Config()
        if not is_daemons_file:
            faults = str(error).splitlines()
            found += (Finding("config", "problem", f"{f.rstrip('.')}.", "Mend it.") for f in faults)
    else:
        if checked and not is_daemons_file:
            found += _other_file(checked, config, file.path)
    # This shell may see hosts that the daemon does not, by a variable that moves their homes.
    with contextlib.closing(Checker(socket, Path(checked.state) if checked else state)) as checker:
        found += checker.of_hosts()
        found += checked.findings if checked else checker.of_config(config)
    if switched_off():
        message = "SKILLD_DISABLE is set, so agents started here are ungoverned."
        found.append(Finding("shell", "problem", message, "Unset it."))
    if hello and not local_manager().path.exists():
        message = "No service is installed, so nothing starts the daemon after a reboot."
        found.append(Finding("service", "warning", message, "Run `skilld service install`."))
    return Examination(gravest_first(found), hello, config)


def _ask_daemon(socket: str) -> tuple[dict[str, Any] | None, Checked | None, list[Finding]]:
    hello, checked, found = None, None, []
    try:
        with Connection(socket, HELLO_SECONDS) as daemon:
            hello = daemon.hello()
            if hello["version"] == __version__:
                daemon.timeout_seconds = CHECK_SECONDS
                checked = typed(daemon.call("check"), Checked)
    except SkilldError as error:
        if getattr(error, "code", None) != UNKNOWN_METHOD:
            lead = "The daemon could not check itself" if hello else "Nothing is governed"
            return hello, None, [Finding("daemon", "problem", f"{lead}: {error}")]
    if hello and not checked:
        message = f"The daemon is not version {__version__}, as this command is."
        found.append(Finding("daemon", "problem", message, RESTART))
        found += (Finding("daemon", "problem", each) for each in hello.get("problems", []))
        found += (Finding("daemon", "warning", each) for each in hello.get("warnings", []))
    return hello, checked, found


def _other_file(checked: Checked, config: Config, path: str) -> Iterator[Finding]:
    if os.path.exists(path) and digest(config) != checked.config_digest:
        message = f"{path} is not in force: the daemon reads {checked.config_path or 'no file'}."
        remedy = "Give the daemon and this command the same --config."
        yield Finding("config", "problem", message, remedy)
