"""Hermes' profiles, each of which has a folder and settings of its own."""

import os
from pathlib import Path

from skilld.hosts.hermes.declaration import DECLARATION
from skilld.model import DEFAULT_PROFILE


def profile_homes(only: str | None = None) -> dict[str, Path]:
    """Each profile's folder. `HERMES_HOME` may name the root or one of its profiles.

    With `only`, no other named profile is looked at.
    """
    root = DECLARATION.home.path()
    if root.parent.name == "profiles":
        root = root.parents[1]
    try:
        names = [name for name in os.listdir(root / "profiles") if only in (None, name)]
    except OSError:
        names = []
    named = {name: root / "profiles" / name for name in sorted(names) if name[0] != "."}
    # The name is the root's own, whatever folder may have it too.
    homes = {DEFAULT_PROFILE: root} | named | {DEFAULT_PROFILE: root}
    return {name: home for name, home in homes.items() if os.path.isdir(home)}
