"""A moment as the ledger writes it."""

import time
from functools import lru_cache


def timestamp(unix_seconds: float) -> str:
    """Such as `2026-12-01T14:30:00.250Z`."""
    # By way of microseconds, since a float may fall just short of the millisecond that it means.
    seconds, ms = divmod(round(unix_seconds * 1_000_000) // 1000, 1000)
    return f"{_second(seconds)}.{ms:03d}Z"


@lru_cache(1)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)).zfill(19)
