"""A table that forgets."""

from collections import OrderedDict, defaultdict
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")
# The entries that have been put, by their table's name.
Changes = defaultdict[str, dict[str, Any]]


class Recent(Generic[Value]):
    """Keeps at most `limit` entries, each for at least `keep_ms` while there is room."""

    def __init__(self, limit: int, keep_ms: int) -> None:
        self.limit = limit
        self.keep_ms = keep_ms
        self.entries: OrderedDict[str, tuple[int, Value]] = OrderedDict()
        self._name, self._changes = "", Changes(dict)
        # No entry is too old until this has passed.
        self._fresh_until_ms = 0

    def report_to(self, changes: Changes, name: str) -> None:
        """Forgetting is not among them: it happens again when the journal is read back."""
        self._name, self._changes = name, changes

    def get(self, key: str) -> Value | None:
        entry = self.entries.get(key)
        return None if entry is None else entry[1]

    def put(self, key: str, value: Value, now_ms: int) -> None:
        self.entries[key] = self._changes[self._name][key] = (now_ms, value)
        self.entries.move_to_end(key)
        if now_ms > self._fresh_until_ms or len(self.entries) > self.limit:
            self.forget(now_ms)

    def discard(self, key: str) -> None:
        """For an entry that a journaled change elsewhere has made obsolete."""
        self.entries.pop(key, None)
        self._changes.get(self._name, {}).pop(key, None)

    def forget(self, now_ms: int) -> None:
        entries = self.entries
        while len(entries) > self.limit:
            entries.popitem(last=False)
        while entries and now_ms > self._fresh_until_ms:
            self._fresh_until_ms = next(iter(entries.values()))[0] + self.keep_ms
            if now_ms > self._fresh_until_ms:
                entries.popitem(last=False)

    def load(self, entries: dict[str, tuple[int, Value]], now_ms: int) -> None:
        for key, entry in entries.items():
            self.entries[key] = entry
            self.entries.move_to_end(key)
        self._fresh_until_ms = 0
        self.forget(now_ms)
