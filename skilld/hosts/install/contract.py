"""What `attach`, `detach` and `doctor` need from each host's `setup` module."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

Condition = Literal["current", "outdated", "disabled", "not attached"]


@dataclass(frozen=True)
class Request:
    """No `profiles` means all. `socket` and `state` are set only where the user chose them.

    `overrides` is how Claude Code is to list each skill that a tier hides, if that was asked for.
    """

    profiles: tuple[str, ...] = ()
    dry_run: bool = False
    socket: str | None = None
    state: str | None = None
    overrides: dict[str, str] | None = None


@dataclass(frozen=True)
class Installation:
    """The adapter in one profile. `socket` is where it looks for the daemon, if that is fixed."""

    profile: str
    folder: Path
    condition: Condition
    socket: str | None = None


class Setup(Protocol):
    def attach(self, request: Request) -> list[str]:
        """Returns lines that say what was done, or with `dry_run` what would be."""

    def detach(self, request: Request) -> list[str]: ...

    def inspect(self) -> list[Installation]:
        """Every profile of the host; none if the host is not on this machine."""
