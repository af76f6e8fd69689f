"""Where a host keeps its files. Set-up, skills and history all ask here."""

import os
from pathlib import Path
from typing import NamedTuple


class Home(NamedTuple):
    """The folder that `variable` names, or else `default`; and within it `below`, if given."""

    variable: str
    default: str
    below: str = ""

    def path(self) -> Path:
        base = os.path.expanduser(os.environ.get(self.variable) or self.default)
        return Path(os.path.abspath(base), self.below)
