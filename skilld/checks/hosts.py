"""Whether each profile of each host is governed, or was left out on purpose."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from skilld import locations
from skilld.errors import SkilldError
from skilld.files import is_same_path
from skilld.hosts import HOSTS, Host
from skilld.hosts.install import choices
from skilld.protocol.checkup import Finding, Severity

if TYPE_CHECKING:
    from skilld.hosts.install.setup import Installation


def present() -> list[Host]:
    """The hosts that have a home here. The others' modules need not be imported."""
    return [host for host in HOSTS.values() if os.path.isdir(host.declaration.home.path())]


def findings(socket: str, state: Path) -> Iterator[Finding]:
    for host in present():
        try:
            chosen = choices.read(state, host.name)
        except SkilldError as error:
            chosen = {}
            remedy = "Run `skilld attach` again, which notes anew what is left out."
            yield Finding("unattached", "warning", str(error), remedy)
        yield from _of_host(host, host.setup.inspect(), chosen, socket, state)


def _of_host(
    host: Host, found: "list[Installation]", chosen: choices.Choices, socket: str, state: Path
) -> Iterator[Finding]:
    is_attached = any(
        each.is_attached or chosen.get(str(each.folder)) == "attached" for each in found
    )
    if not is_attached:
        message = f"{host.declaration.title} is on this machine, and is not attached."
        remedy = f"`skilld attach {host.name}` governs it."
        yield Finding("unattached", "hint", message, remedy, host.name)
        return
    wanted = [f for f in found if f.is_attached or chosen.get(str(f.folder)) != "left out"]
    for each in wanted:
        # Without the profile's name, `attach` would take in those that were left out.
        is_named = len(wanted) < len(found) or (len(found) > 1 and not each.is_attached)
        target = f"{host.name} --profile {shlex.quote(each.profile)}" if is_named else host.name
        choice = chosen.get(str(each.folder))
        for check, severity, fault, remedy in _faults(target, each, choice, socket, state):
            message = f"{host.declaration.title} profile {each.profile} {fault}."
            yield Finding(check, severity, message, remedy, host.name, each.profile)


def _faults(
    target: str, found: "Installation", choice: choices.Choice | None, socket: str, state: Path
) -> Iterator[tuple[str, Severity, str, str]]:
    attach = f"Run `skilld attach {target}`"
    if found.condition == "not attached":
        fault = "has lost its adapter" if choice == "attached" else "is not attached"
        remedy = f"{attach}, or `skilld detach {target}` to leave it out on purpose."
        yield "unattached", "problem", f"{fault}, so its work is ungoverned", remedy
    elif found.condition == "unreadable":
        yield "adapter", "problem", "has settings that cannot be read", found.obstacle or ""
    elif found.condition == "disabled":
        yield "disabled", "problem", "is disabled", found.obstacle or f"{attach}."
    elif found.condition == "outdated":
        yield "adapter", "problem", "is outdated", f"{attach}, and restart the host."
    elif not is_same_path(found.socket or locations.default_socket_path(), socket):
        remedy = f"Run `skilld attach {target} --socket {shlex.quote(socket)}`."
        if found.socket:
            yield "adapter", "problem", f"looks for the daemon at {found.socket}", remedy
        else:
            yield "adapter", "warning", "finds the daemon only where SKILLD_SOCKET is set", remedy
    elif found.state and not is_same_path(found.state, state):
        fault = f"keeps the usage of an outage in {found.state}, and the state is in {state}"
        yield "adapter", "warning", fault, "Give `attach`, `serve` and `doctor` one --state."
