"""Keeps Python itself from stalling the daemon's loop."""

import gc
import sys
from typing import Final

# After each system call the loop waits this long for a busy thread, and a request makes several.
SWITCH_SECONDS: Final = 0.0005


def tune() -> None:
    """For the daemon's own process, once it has started."""
    sys.setswitchinterval(SWITCH_SECONDS)
    # What exists now lives as long as the process, so collections need not walk it.
    gc.freeze()
