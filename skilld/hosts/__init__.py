"""The agent hosts that skilld governs: one line here, and one folder beside this file, for each.

A host's modules are imported when they are first asked for, so that no command pays for the others.
"""

import functools
import importlib
from types import ModuleType
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from skilld.catalog.rules import Rulebook, Rules
    from skilld.history.sessions import History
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
    def skills(self) -> "Rules":
        """Where it finds skills, and how it lists them."""
        return cast("Rules", self._module("skills").RULES)

    @property
    def history(self) -> "History":
        """Reads its past turns, for `skilld import`."""
        return cast("History", self._module("history"))

    def _module(self, part: str) -> ModuleType:
        return importlib.import_module(f"{__name__}.{self.name.replace('-', '_')}.{part}")


HOSTS = {
    "hermes": Host("hermes"),
    "claude-code": Host("claude-code"),
    "codex": Host("codex"),
    "gemini-cli": Host("gemini-cli"),
    "opencode": Host("opencode"),
    "openclaw": Host("openclaw"),
}
# These have rules for skills and nothing else. The last stands for every other client.
SKILLS_ONLY = (Host("harnez"), Host("spec"))


@functools.cache
def rulebook() -> "Rulebook":
    """Every host's rules for skills, to hand to the catalog."""
    from skilld.catalog.rules import Rulebook

    return Rulebook([host.skills for host in (*HOSTS.values(), *SKILLS_ONLY)])


def host_of_lane(lane: str | None) -> str | None:
    """The host that a lane's prefix names, as in `hermes:SESSION`."""
    prefix, colon, _ = (lane or "").partition(":")
    return prefix if colon and prefix in HOSTS else None


def read_lane(lane: str) -> tuple[str, str | None]:
    """The lane of a lane's conversation, and its job, as far as its host can tell."""
    host = HOSTS.get(host_of_lane(lane) or "")
    return host.declaration.read_lane(lane) if host else (lane, None)
