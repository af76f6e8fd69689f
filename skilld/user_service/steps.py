"""Installing and removing the service. Each step yields a line as soon as it is done."""

import sys
import time
from collections.abc import Iterator
from typing import Final

from skilld.client.connection import Connection, DaemonUnavailable
from skilld.errors import SkilldError
from skilld.files import replace_file
from skilld.user_service.launchd import Launchd
from skilld.user_service.manager import Launch, Manager
from skilld.user_service.systemd import Systemd

START_SECONDS: Final = 30


def local_manager() -> Manager:
    return Launchd() if sys.platform == "darwin" else Systemd()


def install(manager: Manager, launch: Launch, socket: str) -> Iterator[str]:
    if not manager.is_reachable():
        raise SkilldError(
            "no service manager answers for this user, as in a container or under `su`. "
            "Log in as the user, or run `skilld serve`; --no-start only writes the file."
        )
    if answers(socket) and not manager.is_running():
        raise SkilldError(f"another skilld is serving {socket}. Stop it, and install again.")
    yield write(manager, launch)
    yield from start(manager, socket)


def start(manager: Manager, socket: str) -> Iterator[str]:
    """Start or restart the service, from its file as it stands."""
    try:
        advice = manager.start()
        _await_answer(socket)
    except SkilldError as error:
        raise SkilldError(f"{error}\nThe daemon's log may say why: `{manager.logs}`.") from None
    yield f"skilld is running, and starts when you log in. Its log: `{manager.logs}`."
    yield from advice


def write(manager: Manager, launch: Launch) -> str:
    """A file that is replaced may hold the user's own edits, so it is kept beside the new one."""
    path, content = manager.path, manager.definition(launch).encode()
    previous = path.with_name(f"{path.name}.bak")
    try:
        old = path.read_bytes() if path.exists() else None
        if old == content:
            return f"{path} is up to date."
        path.parent.mkdir(parents=True, exist_ok=True)
        if old is not None:
            replace_file(previous, old)
        replace_file(path, content)
        path.chmod(0o644)
    except OSError as error:
        raise SkilldError(f"cannot write {path}: {error.strerror}") from None
    return f"Wrote {path}." + ("" if old is None else f" The old one is {previous.name}.")


def uninstall(manager: Manager) -> Iterator[str]:
    if not manager.path.exists():
        yield "The service is not installed."
        return
    if manager.is_reachable():
        manager.stop()
        yield "Stopped the service. Attached agents go on ungoverned; `skilld detach` frees them."
    try:
        manager.path.unlink()
    except OSError as error:
        raise SkilldError(f"cannot remove {manager.path}: {error.strerror}") from None
    yield f"Removed {manager.path}. The ledger and the configuration are kept."


def answers(socket: str | None) -> bool:
    try:
        with Connection(socket) as connection:
            connection.call("hello")
    except DaemonUnavailable:
        return False
    return True


def _await_answer(socket: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not answers(socket):
        if time.monotonic() > deadline:
            raise SkilldError(f"the service did not answer on {socket} in {START_SECONDS} s.")
        time.sleep(0.1)
