"""What has been spent under one share of one cap.

A calendar window has an account of its own. A rolling window has one account for good, whose
totals only grow, as a fleet needs them to. It notes those totals once in each of a few buckets of
time, and when a bucket has wholly left the window, all spend up to its note is forgiven. So it is
small, and errs towards the limit.
"""

from msgspec import Struct

from skilld.kernel.amounts import Amounts, Meter
from skilld.kernel.events import Pool
from skilld.kernel.run import Share


class Account(Struct, omit_defaults=True, gc=False):
    cap: str
    each: str
    per: str
    window: str
    spent: Amounts = {}
    extra: Amounts = {}
    alerted_percent: int = 0

    # In a fleet, `spent` and `extra` are this machine's own, and `settled` is how much of its spend
    # the others know. Their totals cannot be zeroed from here, so a reset forgives them instead.
    settled: Amounts = {}
    spent_elsewhere: Amounts = {}
    extra_elsewhere: Amounts = {}
    forgiven: Amounts = {}

    # In a rolling window: by the Unix time at which they lapse, the totals of spend and of raises.
    buckets: dict[int, tuple[Amounts, Amounts]] = {}
    lapsed_extra: Amounts = {}
    # From this Unix time on, nothing in it matters to any machine.
    expires_ms: int = 0

    @property
    def key(self) -> str:
        return key_of(self.window, (self.cap, self.each))

    def pool(self, meter: Meter) -> Pool:
        return Pool(self.cap, meter, self.each, self.window)

    def note(self, lapses_ms: int) -> None:
        """Put what is new in the totals into the bucket that lapses then."""
        totals = _sum(self.spent, self.spent_elsewhere), _sum(self.extra, self.extra_elsewhere)
        last = next(reversed(self.buckets.values()), (self.forgiven, self.lapsed_extra))
        if totals != last:
            # A clock that was set back must not let newer spend lapse before older.
            self.buckets[max(lapses_ms, *self.buckets, 0)] = totals

    def age(self, unix_ms: int) -> bool:
        """Forgive what has left the window. Returns whether anything had."""
        lapsed = [at_ms for at_ms in self.buckets if at_ms <= unix_ms]
        for at_ms in lapsed:
            spent, self.lapsed_extra = self.buckets.pop(at_ms)
            self.forgiven = greater(self.forgiven, spent)
        return bool(lapsed)


def key_of(window: str, share: Share) -> str:
    return f"{window}|{len(share[0])}|{share[0]}|{share[1]}"


def greater(known: Amounts, heard: Amounts) -> Amounts:
    return known | {meter: n for meter, n in heard.items() if n > known.get(meter, 0)}


def _sum(own: Amounts, others: Amounts) -> Amounts:
    totals = {meter: own.get(meter, 0) + others.get(meter, 0) for meter in own | others}
    return {meter: total for meter, total in totals.items() if total}
