"""The agent hosts that skilld governs: one line here, and one folder beside this file, for each.

A host's modules are imported when they are first asked for, so that no command pays for the others.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from skilld.hosts.capabilities import Declaration
    from skilld.hosts.install.setup import Setup


class Host:
    """`name` is the host's name in commands and the ledger. Its folder has `_` for `-`."""

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def declaration(self) -> "Declaration":
        """What skilld can enforce in it, and which versions were run."""
        return cast("Declaration", self._module("declaration").DECLARATION)

    @property
    def setup(self) -> "Setup":
        """Puts its adapter in place, takes it out, and reports on it."""
        return cast("Setup", self._module("setup").SETUP)

    @property
    def skills(self) -> ModuleType:
        """Where it finds skills, and how it lists them."""
        return self._module("skills")

    @property
    def history(self) -> ModuleType:
        """Reads its past turns, for `skilld import`."""
        return self._module("history")

    def _module(self, part: str) -> ModuleType:
        return importlib.import_module(f"{__name__}.{self.name.replace('-', '_')}.{part}")


HOSTS = {
    "hermes": Host("hermes"),
    "claude-code": Host("claude-code"),
}
