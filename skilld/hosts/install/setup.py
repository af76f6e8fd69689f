"""`attach`, `detach` and the inspection for `doctor`, which are the same for every host."""

import contextlib
import os
import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from skilld import locations
from skilld.errors import SkilldError, UsageError
from skilld.files import replace_file
from skilld.hosts.capabilities import Declaration
from skilld.hosts.install import bundle, choices, undo
from skilld.hosts.install.edit import Edit, blamed_on
from skilld.hosts.install.receipt import Receipt, base_python

if TYPE_CHECKING:
    from skilld.config import Config

Condition = Literal["current", "outdated", "disabled", "unreadable", "not attached"]

VERSION_TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class Request:
    """What `attach` or `detach` is asked to do.

    No `profiles` means all. `socket` and `state` are set only where the user chose them.
    `overrides` is how the host is to list each skill that a tier hides, if that was asked for.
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
    obstacle: str | None = None
    state: str | None = None

    @property
    def is_attached(self) -> bool:
        return self.condition != "not attached"


class _Change(NamedTuple):
    edit: Edit
    before: bytes
    after: bytes
    # The file as it would be had skilld never been attached; `None` for no file.
    original: bytes | None


class Setup(ABC):
    """A host says what goes where, and this does the rest. `home` is one profile's folder."""

    declaration: Declaration
    # skilld's own folder, within a profile's. `detach` removes it.
    folder: str
    # The part of that folder that `files` replace. The rest is the adapter's to write in.
    code_folder = ""
    receipt_name = "receipt.json"
    # Whether the host starts the adapter as a Python process, which the receipt then names.
    starts_python = False

    @abstractmethod
    def files(self, home: Path, receipt: Receipt) -> bundle.Files:
        """The adapter, by paths within `code_folder`."""

    def edits(self, home: Path, receipt: Receipt, earlier: Receipt) -> Sequence[Edit]:
        """The user's files that must change. `earlier` is the receipt of the last `attach`."""
        return ()

    def profiles(self) -> dict[str, Path]:
        """Each profile that needs an adapter of its own. Most hosts have one, of their own name."""
        return {self.declaration.name: self.declaration.home.path()}

    def is_attached(self, home: Path) -> bool:
        return (home / self.folder).exists()

    def obstacle(self, home: Path) -> str | None:
        """A sentence on the host's setting that keeps the adapter from working, and its remedy."""
        return None

    def remarks(self, request: Request, receipt: Receipt) -> list[str]:
        """What else `attach` has to say of a profile."""
        return []

    def tier_overrides(self, config: "Config") -> dict[str, str]:
        """The settings for `attach --tiers`, in a host whose index nothing else can shape."""
        raise UsageError(f"--tiers does not apply to {self.declaration.title}.")

    def receipt(self, home: Path, request: Request, earlier: Receipt) -> Receipt:
        return Receipt(request.socket, request.state, base_python() if self.starts_python else "")

    def attach(self, request: Request) -> list[str]:
        """Returns lines that say what was done, or with `dry_run` what would be."""
        # Every edit is worked out before any is made, so one bad file leaves nothing half done.
        plans = []
        for name, home in self._chosen(request):
            earlier = self._earlier(home)
            receipt = self.receipt(home, request, earlier)
            changes = [self._change(home, e, True) for e in self.edits(home, receipt, earlier)]
            plans.append((name, home, receipt, changes))
        lines, changed = self._remember(request, "attached"), False
        for name, home, receipt, changes in plans:
            if self._is_installed(home, receipt) and all(c.before == c.after for c in changes):
                lines.append(f"{name}: already attached")
            elif request.dry_run:
                lines += [f"{name}: would install {home / self.folder}", *_preview(changes)]
                continue
            else:
                self._install(home, receipt, changes)
                lines.append(f"{name}: attached ({home / self.folder})")
                changed = True
            lines += self.remarks(request, receipt)
            if obstacle := self.obstacle(home):
                lines.append(f"  Nothing is governed yet. {obstacle}")
        return [*lines, self._restart()] if changed else lines

    def detach(self, request: Request) -> list[str]:
        plans = []
        for name, home in self._chosen(request):
            earlier = self._earlier(home)
            edits = self.edits(home, earlier, earlier)
            plans.append((name, home, [self._change(home, edit, False) for edit in edits]))
        lines, changed = self._remember(request, "left out"), False
        for name, home, changes in plans:
            folder = home / self.folder
            if not os.path.lexists(folder) and all(c.before == c.after for c in changes):
                lines.append(f"{name}: not attached")
            elif request.dry_run:
                lines += [f"{name}: would remove {folder}", *_preview(changes)]
            else:
                self._remove(home, changes)
                lines.append(f"{name}: detached")
                changed = True
        return [*lines, self._restart()] if changed else lines

    def inspect(self) -> list[Installation]:
        """Every profile of the host; none if the host is not on this machine."""
        return [
            self._inspect(name, home) for name, home in self.profiles().items() if home.is_dir()
        ]

    def version(self) -> str | None:
        """The version of the host's program on the PATH, or `None` if none tells it."""
        try:
            told = subprocess.check_output(
                [self.declaration.program, "--version"],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=VERSION_TIMEOUT_SECONDS,
            )
        except (OSError, subprocess.SubprocessError):
            return None
        found = re.search(rb"\d+(\.\d+)+([-.+]?\w)*", told)
        return found[0].decode() if found else None

    def _chosen(self, request: Request) -> Iterator[tuple[str, Path]]:
        host, profiles = self.declaration, self.profiles()
        if not profiles:
            raise SkilldError(
                f"{host.title} has no home at {host.home.path()}. "
                f"Run `{host.program}` once, or set {host.home.variable}."
            )
        for name in dict.fromkeys(request.profiles or profiles):
            if name not in profiles:
                known = ", ".join(profiles)
                raise UsageError(f"{host.title} has no profile `{name}`. It has: {known}.")
            yield name, profiles[name]

    def _remember(self, request: Request, choice: choices.Choice) -> list[str]:
        """The first `attach --profile` leaves the others out. A later one says nothing of them."""
        if request.dry_run:
            return []
        state, host = Path(locations.state_folder(request.state)), self.declaration.name
        chosen: choices.Choices = {}
        with contextlib.suppress(SkilldError):
            chosen = choices.read(state, host)
        found = {str(each.folder): each.is_attached for each in self.inspect()}
        chosen |= {folder: "attached" for folder, is_attached in found.items() if is_attached}
        if not any(chosen.get(folder) == "attached" for folder in found):
            chosen |= dict.fromkeys(found, "left out")
        chosen |= {str(home): choice for _, home in self._chosen(request)}
        try:
            choices.write(state, host, chosen)
        except OSError as error:
            return [f"Cannot note in {state} which profiles are left out: {error.strerror}."]
        return []

    def _earlier(self, home: Path) -> Receipt:
        return Receipt.read(home / self.folder / self.receipt_name) or Receipt()

    def _change(self, home: Path, edit: Edit, attaching: bool) -> _Change:
        with blamed_on(edit.path):
            before = edit.read()
            after = edit.added(before) if attaching else edit.removed(before)
            bare = before
            # The user may have written our entry, in a layout that only they can edit.
            with contextlib.suppress(UsageError):
                bare = edit.removed(before)
            note = home / self.folder / edit.note_name
            original = undo.original(note, edit.path, bare, self._earlier(home).found_settings)
            return _Change(edit, before, after, original)

    def _is_installed(self, home: Path, receipt: Receipt) -> bool:
        folder = home / self.folder
        with blamed_on(folder):
            return Receipt.read(folder / self.receipt_name) == receipt and bundle.is_installed(
                folder / self.code_folder, self.files(home, receipt)
            )

    def _install(self, home: Path, receipt: Receipt, changes: list[_Change]) -> None:
        folder = home / self.folder
        with blamed_on(folder):
            bundle.install(folder / self.code_folder, self.files(home, receipt))
            replace_file(folder / self.receipt_name, receipt.encode())
            for edit, _, after, original in changes:
                undo.keep(folder / edit.note_name, original, after)
                undo.put(edit.path, after)

    def _remove(self, home: Path, changes: list[_Change]) -> None:
        with blamed_on(home / self.folder):
            for change in changes:
                undo.put(change.edit.path, change.original)
            bundle.remove(home / self.folder)
        for parent in Path(self.folder).parents[:-1]:
            with contextlib.suppress(OSError):
                (home / parent).rmdir()  # Only if nothing of the user's is in it.

    def _inspect(self, name: str, home: Path) -> Installation:
        try:
            return self._read(name, home)
        except SkilldError as error:
            if not os.path.lexists(home / self.folder):
                return Installation(name, home, "not attached")
            return Installation(name, home, "unreadable", obstacle=f"Mend {error}")

    def _read(self, name: str, home: Path) -> Installation:
        receipt = self._earlier(home)
        if not self.is_attached(home):
            return Installation(name, home, "not attached")
        if obstacle := self.obstacle(home):
            return Installation(name, home, "disabled", receipt.socket, obstacle)
        # An override that the user took out is their choice, and no fault.
        plain = replace(receipt, overrides={})
        changes = (self._change(home, edit, True) for edit in self.edits(home, plain, plain))
        is_current = (
            self._is_installed(home, receipt)
            and (not self.starts_python or os.access(receipt.python, os.X_OK))
            and all(change.before == change.after for change in changes)
        )
        condition: Condition = "current" if is_current else "outdated"
        return Installation(name, home, condition, receipt.socket, state=receipt.state)

    def _restart(self) -> str:
        return f"Restart {self.declaration.title} wherever it is running."


def _preview(changes: list[_Change]) -> Iterator[str]:
    for edit, before, after, _ in changes:
        if before != after:
            yield f"  and change {edit.path}:"
            yield from (f"    {line}" for line in edit.describe(before, after))
