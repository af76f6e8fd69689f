"""Which shares an exchange looks at, so that its work does not grow with the accounts."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Final

from skilld.kernel.run import Share

# One share of a cap with `each` keeps an allowance for this long after it was last used.
BUSY_SECONDS: Final = 60


class Agenda:
    """A share is due when it is used here, when its pool changes, and when it falls idle."""

    def __init__(self) -> None:
        self._due: dict[Share, None] = {}
        self._last_used: OrderedDict[Share, float] = OrderedDict()

    def add(self, shares: Iterable[Share]) -> None:
        self._due.update(dict.fromkeys(shares))

    def add_busy(self) -> None:
        self.add(self._last_used)

    def note_use(self, shares: Iterable[Share], now: float) -> None:
        for share in shares:
            self._due[share], self._last_used[share] = None, now
            self._last_used.move_to_end(share)

    def take(self, now: float) -> dict[Share, bool]:
        """Each share that is due, and whether it is busy."""
        last_used = self._last_used
        while last_used and now - next(iter(last_used.values())) >= BUSY_SECONDS:
            self._due[last_used.popitem(last=False)[0]] = None
        due, self._due = self._due, {}
        return {share: share in last_used for share in due}
