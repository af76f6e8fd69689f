"""Keeps Python itself from stalling the daemon's loop."""

import gc
import sys
from collections.abc import Callable
from typing import Final

# After each system call the loop waits this long for a busy thread, and a request makes several.
SWITCH_SECONDS: Final = 0.0005
OLDEST_GENERATION: Final = 2


def tune(has_live_runs: Callable[[], bool]) -> None:
    """For the daemon's own process, once it has started.

    A full collection walks every object, which takes 50 ms with full tables. So its survivors are
    frozen, and the next walks only what is new. Reference counts still free them. Cycles among
    them wait for a collection that finds no live run, and so no lock that a stall could let past.
    """

    def around_collection(phase: str, details: dict[str, int]) -> None:
        if details["generation"] == OLDEST_GENERATION:
            if phase == "stop":
                gc.freeze()
            elif not has_live_runs():
                gc.unfreeze()

    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()
    gc.callbacks.append(around_collection)
