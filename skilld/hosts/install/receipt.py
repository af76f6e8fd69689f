"""What `attach` chose, which the host's settings alone do not show."""

import json
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

RECEIPT_VERSION = 1


@dataclass(frozen=True)
class Receipt:
    """A plugin reads `socket` and `state` from this file. `overrides` are those that are ours."""

    socket: str | None = None
    state: str | None = None
    python: str = ""
    overrides: dict[str, str] = field(default_factory=dict)
    # Read from the receipts of 0.1.0, which kept no note of how to undo an edit.
    found_settings: bool = field(default=False, compare=False)

    @staticmethod
    def read(path: Path) -> "Receipt | None":
        """`None` if it is absent, damaged or of another version: `attach` then writes it anew."""
        try:
            stored = json.loads(path.read_bytes())
            python, overrides = str(stored.get("python", "")), dict(stored.get("overrides", {}))
            found = stored.get("made_settings") is False
            receipt = Receipt(stored["socket"], stored["state"], python, overrides, found)
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return None
        return receipt if stored.get("v") == RECEIPT_VERSION else None

    def encode(self) -> bytes:
        stored = {"v": RECEIPT_VERSION, "socket": self.socket, "state": self.state}
        optional = {"python": self.python, "overrides": self.overrides}
        return json.dumps(stored | {key: v for key, v in optional.items() if v}).encode()


def base_python() -> str:
    """The interpreter under any virtual environment, which an upgrade of skilld may replace."""
    base: str = getattr(sys, "_base_executable", "")
    return base if os.access(base, os.X_OK) else sys.executable
