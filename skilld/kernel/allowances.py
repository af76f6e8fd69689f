"""What this machine may use of the limits that it shares with others.

The kernel never talks to them. Its driver draws allowances ahead, and the kernel only takes from
what is in hand, so a call needs the network only when that has run out.
"""

from skilld.config import OutageRule
from skilld.kernel.amounts import Amounts
from skilld.kernel.events import Pool
from skilld.kernel.run import Run, Share


class Allowances:
    def __init__(self, machine: str) -> None:
        # Journaled. The name lasts as long as the totals that were reported under it.
        self.machine = machine
        self.machines = 1

        # The rule in force while the others cannot be reached.
        self.outage: OutageRule | None = None
        # Below zero after spend that nobody had reserved.
        self.in_hand: dict[Pool, int] = {}
        self.low_marks: dict[Pool, int] = {}
        # What lost machines had drawn. They may only be cut off, and still spending it.
        self.stranded: dict[Pool, int] = {}
        # The provider limits under which another machine was told to wait.
        self.paused: frozenset[str] = frozenset()

        # For the driver, which clears them.
        self.asking: dict[Run, Amounts] = {}
        self.touched: dict[Share, None] = {}
        self.has_news = False
        self.is_short = False

    def take(self, pool: Pool, amount: int) -> None:
        self.in_hand[pool] = left = self.in_hand.get(pool, 0) - amount
        if amount > 0 and left <= self.low_marks.get(pool, 0):
            self.has_news = True

    def hold(self, pool: Pool, amount: int) -> None:
        """The driver hears of it when half of this has been taken."""
        self.in_hand[pool], self.low_marks[pool] = amount, amount // 2
        if not amount:
            del self.in_hand[pool], self.low_marks[pool]

    def covers(self, pool: Pool, need: int) -> bool:
        return need <= self.in_hand.get(pool, 0)

    def covers_call(self, pool: Pool, limit: int, used: int, need: int) -> bool:
        """A provider's limit costs no money, so an outage slows its calls and never stops them."""
        if self.outage is None:
            return self.covers(pool, need)
        return self.outage == "allow" or not used or used + need <= limit // self.machines

    def cut_off(self, rule: OutageRule) -> None:
        """The others take back a silent machine's room under provider limits, but not caps."""
        self.outage, self.paused = rule, frozenset()
        self.in_hand = {pool: amount for pool, amount in self.in_hand.items() if pool.window}
