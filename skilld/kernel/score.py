"""What a lane has done lately, as `progress.py` and `unusual.py` weigh it."""

from collections import deque
from typing import Final

from msgspec import Struct

# Three for each tool call. A ring of calls that is longer goes unnoticed.
MAX_HASHES: Final = 3 * 512


class Habits(Struct, eq=False, gc=False):
    """Across a lane's turns."""

    starts_ms: deque[int] | None = None
    is_told_of_turns: bool = False
    # In a row, on long prompts. `None` until one has hit.
    cache_misses: int | None = None
    is_told_of_cache: bool = False


class Score(Struct, eq=False, gc=False):
    """Since the lane's last prompt."""

    points: float = 0
    is_warned: bool = False
    has_shapes: bool = False
    all_calls: int = 0
    hashes: dict[int, None] = {}

    # Since the last new thing.
    idle_calls: int = 0
    tools: dict[str, None] = {}
    returns: dict[str, int] = {}
    has_failed: bool = False

    # The step under way. Its weight is that of its best tool call so far.
    calls: int = 0
    delegated_calls: int = 0
    weight: float | None = None
    tool_ms: int = 0
    has_load: bool = False

    def is_new(self, kind: str, digest: str) -> bool:
        """Also remembers the hash, and forgets the one that has gone longest unseen."""
        key = hash((kind, digest))
        is_new = self.hashes.pop(key, True) is True
        self.hashes[key] = None
        if len(self.hashes) > MAX_HASHES:
            del self.hashes[next(iter(self.hashes))]
        return is_new

    def close_step(self, seconds_per_free_call: float) -> None:
        calls = max(self.calls, 1) + self.delegated_calls
        if self.weight == 0:
            self.points, self.idle_calls, self.tools = 0, 0, {}
        else:
            free_calls = self.tool_ms / 1000 / seconds_per_free_call
            self.points = max(self.points + calls * (self.weight or 1) - free_calls, 0)
            self.idle_calls += calls
        self.calls = self.delegated_calls = self.tool_ms = 0
        self.weight, self.has_load = None, False
