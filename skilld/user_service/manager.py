"""What `skilld service` needs from a service manager."""

import subprocess
from pathlib import Path
from typing import Final, NamedTuple, Protocol

from skilld.errors import SkilldError

PATIENCE_SECONDS: Final = 120


class Launch(NamedTuple):
    command: tuple[str, ...]
    environment: dict[str, str]


class Manager(Protocol):
    """`path` is where the definition goes, and `logs` a command that shows the log."""

    path: Path
    logs: str

    def definition(self, launch: Launch) -> str: ...

    def installed(self) -> Launch | None:
        """What the file at `path` launches, if it is there and can be understood."""

    def is_reachable(self) -> bool: ...

    def is_running(self) -> bool: ...

    def start(self) -> list[str]:
        """Start now, or restart, and at every login. Returns advice for the user."""

    def stop(self) -> None:
        """Stop now, and start no more."""


def ask(*command: str) -> str | None:
    """The command's output, or None if it failed."""
    try:
        return order(*command)
    except SkilldError:
        return None


def order(*command: str) -> str:
    spelled = " ".join(command)
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=PATIENCE_SECONDS,
        )
    except OSError as error:
        raise SkilldError(f"cannot run `{spelled}`: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise SkilldError(f"`{spelled}` did not end in {PATIENCE_SECONDS} s") from None
    if done.returncode:
        raise SkilldError(f"`{spelled}` failed: {done.stderr.strip() or done.returncode}")
    return done.stdout
