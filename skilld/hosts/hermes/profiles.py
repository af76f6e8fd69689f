"""Hermes' profiles, each of which has a folder and settings of its own."""

import os
from pathlib import Path

from skilld.hosts.hermes.declaration import DECLARATION
from skilld.model import DEFAULT_PROFILE


def profile_homes() -> dict[str, Path]:
    """Each profile's folder. `HERMES_HOME` may name the root or one of its profiles."""
    root = DECLARATION.home.path()
    if root.parent.name == "profiles":
        root = root.parents[1]
    named = {path.name: path for path in sorted(root.glob("profiles/[!.]*"))}
    # The name is the root's own, whatever folder may have it too.
    homes = {DEFAULT_PROFILE: root} | named | {DEFAULT_PROFILE: root}
    return {name: home for name, home in homes.items() if os.path.isdir(home)}
