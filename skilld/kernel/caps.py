"""Budgets over a window of time, shared by every run that matches."""

from collections.abc import Iterator
from typing import Final

from skilld import periods
from skilld.config import CapSection
from skilld.kernel import amounts
from skilld.kernel.accounts import Account, key_of
from skilld.kernel.allowances import Allowances
from skilld.kernel.amounts import CAPPED, REPORTED, Amounts, Meter, spelled
from skilld.kernel.events import AdjustCap, Alert, Calendar, Pool, Window
from skilld.kernel.run import Run, Share, Stop
from skilld.model import Spend

WARNING_PERCENT: Final = 80
MAX_ACCOUNTS: Final = 50_000
# Past the limit, new values of `each` share one account: that errs towards stopping.
OVERFLOW: Final = "(other)"
# Until the first `Calendar`. Overdue timers fire before it, and end runs that hold reservations.
NO_WINDOW: Final = Window("", "")
# How long an idle rolling account is kept past its window, so that a fleet's records go first.
SPARE_MS: Final = 2 * 24 * 3_600_000

# The provider and the model of a call.
Target = tuple[str | None, str | None]


class Caps:
    def __init__(self, allowances: Allowances) -> None:
        self.sections: dict[str, CapSection] = {}
        # Those of them that are shared with a fleet.
        self.shared: dict[str, CapSection] = {}
        self.windows: dict[str, Window] = {}
        # Whether any cap names a provider or model, and whether any limits model calls.
        self.names_calls = self.counts_calls = False
        self.accounts: dict[str, Account] = {}
        # Apart from the accounts, since a call in flight can outlast a window.
        self.reserved: dict[Share, Amounts] = {}
        self.changed: dict[str, Account] = {}
        self._limits: dict[str, Amounts] = {}
        self._allowances = allowances
        self._unix_ms = 0

    def configure(self, sections: tuple[CapSection, ...]) -> None:
        self.sections = {cap.name: cap for cap in sections}
        self.shared = {cap.name: cap for cap in sections if cap.scope == "fleet"}
        self.names_calls = any(cap.names_calls for cap in sections)
        self.counts_calls = any(cap.max_model_calls is not None for cap in sections)
        self._limits = {cap.name: amounts.limits_of(cap.budget) for cap in sections}

    def turn_to(self, calendar: Calendar) -> None:
        """The window before is kept, so that a clock set back does not hand it out twice."""
        self.windows, self._unix_ms = calendar.windows, calendar.unix_ms
        before: dict[str, str] = {}
        for account in self.accounts.values():
            if account.window < self.window(account.per).label:
                before[account.per] = max(account.window, before.get(account.per, ""))
        self.accounts = {
            key: account
            for key, account in self.accounts.items()
            if account.window >= before.get(account.per, "")
            and not 0 < account.expires_ms <= calendar.unix_ms
        }

    def window(self, per: str) -> Window:
        return self.windows.get(per, NO_WINDOW)

    def shares_of(self, run: Run, inherited: tuple[Share, ...]) -> tuple[Share, ...]:
        """A run is also under its sponsor's caps, or delegation would escape them."""
        shares = dict.fromkeys(inherited)
        for cap in self.sections.values():
            each = getattr(run, cap.each) if cap.each else ""
            if each is not None and cap.fits_run(run):
                shares[cap.name, each] = None
        return tuple(shares)

    def of_call(self, shares: tuple[Share, ...], target: Target | None) -> tuple[Share, ...]:
        """Without the caps that name other providers or models. With no call, any at all."""
        if not self.names_calls:
            return shares
        fitting = (n for n, cap in self.sections.items() if cap.fits_call(*target or (None, None)))
        names = set(fitting)
        return tuple(share for share in shares if share[0] in names)

    def account(self, share: Share) -> Account:
        """The current window's account. An untouched one is not kept."""
        per = self.sections[share[0]].per
        window = self.window(per).label
        account = self.accounts.get(key_of(window, share))
        if account is None and share[1] not in ("", OVERFLOW) and self._is_full():
            return self.account((share[0], OVERFLOW))
        if account is not None and account.buckets and account.age(self._unix_ms):
            self.rearm(account)
        return account or Account(*share, per, window)

    def resets_at(self, account: Account) -> str:
        """In a rolling window, when the oldest spend leaves it."""
        window = self.window(account.per)
        return window.lapses.get(next(iter(account.buckets), 0), window.resets_at)

    def limits(self, account: Account) -> Amounts:
        limits = self._limits[account.cap]
        if not (account.extra or account.extra_elsewhere):
            return limits
        extra = dict(account.extra)
        if account.cap in self.shared:
            amounts.add(extra, account.extra_elsewhere)
        amounts.add(extra, account.lapsed_extra, -1)
        return {meter: limit + max(extra.get(meter, 0), 0) for meter, limit in limits.items()}

    def spent(self, account: Account, meter: Meter) -> int:
        """By the whole fleet, as far as this machine knows."""
        own = account.spent.get(meter, 0)
        if account.cap not in self.shared and not account.expires_ms:
            return own
        return max(own + account.spent_elsewhere.get(meter, 0) - account.forgiven.get(meter, 0), 0)

    def stranded(self, account: Account, meter: Meter) -> int:
        stranded = self._allowances.stranded
        return (
            stranded.get(account.pool(meter), 0) if stranded and account.cap in self.shared else 0
        )

    def pools(self, shares: tuple[Share, ...]) -> Iterator[tuple[Share, Pool, Meter]]:
        for name, each in shares:
            if cap := self.shared.get(name):
                window = self.window(cap.per).label
                kept = each and self.account((name, each)).each
                for meter in self._limits[name]:
                    yield (name, each), Pool(name, meter, kept, window), meter

    def is_current(self, pool: Pool) -> bool:
        cap = self.shared.get(pool.name)
        return cap is not None and pool.window == self.window(cap.per).label

    def unspent(self, shares: tuple[Share, ...]) -> Iterator[tuple[Share, Meter, int]]:
        """Under the caps that stop work. One that only warns always has room."""
        for share in shares:
            if (cap := self.sections.get(share[0])) and cap.action == "stop":
                account = self.account(share)
                for meter, limit in self.limits(account).items():
                    if share[0] in self.shared:
                        yield share, meter, self._unspent_in_fleet(account, meter, limit)
                    else:
                        yield share, meter, limit - self.spent(account, meter)

    def reserve(self, shares: tuple[Share, ...], reservation: Amounts, sign: int) -> None:
        for share in shares:
            if share[0] not in self.sections:
                continue  # The run has yet to be reviewed since a reload took its cap away.
            reserved = self.reserved.setdefault(share, {})
            amounts.add(reserved, reservation, sign)
            if not reserved:
                del self.reserved[share]

    def charge(
        self, shares: tuple[Share, ...], spend: Spend, is_estimated: bool = False
    ) -> list[Alert]:
        alerts = []
        for share in shares:
            if share[0] in self.sections:
                account = self.account(share)
                amounts.draw(account.spent, spend, CAPPED if self.counts_calls else REPORTED)
                amounts.add(account.spent, amounts.doubts_of(spend, is_estimated))
                self.keep(account)
                alerts += self._alert(account, *self._fullest(account))
                if share[0] in self.shared:
                    self._allowances.touched[share] = None
                    for meter in self._limits[share[0]]:
                        self._allowances.take(account.pool(meter), amounts.used(spend, meter))
        return alerts

    def refuse(self, share: Share, meter: Meter) -> tuple[Stop, list[Alert]]:
        """A cap that turns work away has been reached, even with a little left."""
        account = self.account(share)
        advice = "Stop and hand in what you have. An operator can raise it with `skilld caps`."
        is_cut_off = account.cap in self.shared and self._allowances.outage in ("share", "stop")
        if is_cut_off:
            advice = (
                "The fleet's Redis cannot be reached, and this machine has used all that it may "
                "meanwhile. Stop and hand in what you have."
            )
        message = f"{self.standing(account, meter)} {advice}"
        stop = Stop("cap_exceeded", "budget_exceeded", message, amounts.field_of(meter))
        return stop, [] if is_cut_off else self._alert(account, 100, meter)

    def adjust(self, event: AdjustCap) -> None:
        for account in self.current(event.name, event.each):
            if account.cap in self.shared:
                self._allowances.touched[account.cap, account.each] = None
                self._allowances.has_news = True
            if event.reset and (account.cap in self.shared or account.expires_ms):
                meters = (*CAPPED, *amounts.DOUBTS)
                amounts.add(account.forgiven, {m: self.spent(account, m) for m in meters})
            elif event.reset:
                account.spent = {}
            amounts.add(account.extra, event.extra)
            self.keep(account)
            self.rearm(account)

    def rearm(self, account: Account) -> None:
        """Back under a threshold, it may be announced again."""
        percent, _ = self._fullest(account)
        account.alerted_percent = min(account.alerted_percent, _threshold(percent))

    def current(self, name: str, each: str | None = None) -> list[Account]:
        cap = self.sections[name]
        if cap.each is None or each is not None:
            return [self.account((name, each if cap.each and each else ""))]
        return [self.account((name, each)) for each in self.values_of_each(name)]

    def values_of_each(self, name: str) -> list[str]:
        """Those that have drawn on the cap in this window. A cap without `each` has none."""
        cap = self.sections[name]
        if cap.each is None:
            return []
        window = self.window(cap.per).label
        kept = [a.each for a in self.accounts.values() if a.cap == name and a.window == window]
        reserving = [each for reserved_cap, each in self.reserved if reserved_cap == name]
        return list(dict.fromkeys(kept + reserving)) if reserving else kept

    def standing(self, account: Account, meter: Meter) -> str:
        whose = f" for {account.each}" if account.each else ""
        spent = spelled(meter, self.spent(account, meter))
        if meter == "cost_nano_usd" and self.spent(account, "estimated_calls"):
            spent = f"an estimated {spent}"
        when = f"this {account.per}, and resets"
        if periods.rolling_ms(account.per):
            when = f"{periods.spelled(account.per)}, and has more room"
        return (
            f"The cap '{account.cap}'{whose} has spent {spent} of "
            f"{spelled(meter, self.limits(account)[meter])} {when} at {self.resets_at(account)}."
        )

    def keep(self, account: Account) -> Account:
        key = account.key
        if lapses := self.window(account.per).lapses:
            account.note(next(reversed(lapses)))
            account.expires_ms = next(reversed(lapses)) + SPARE_MS
        self.accounts[key] = self.changed[key] = account
        return account

    def _unspent_in_fleet(self, account: Account, meter: Meter, limit: int) -> int:
        """Cut off, it is only as much of that as the rule leaves to this machine."""
        allowances = self._allowances
        unspent = limit - self.spent(account, meter) - self.stranded(account, meter)
        if allowances.outage in (None, "allow"):
            return unspent
        reserved = self.reserved.get((account.cap, account.each), {}).get(meter, 0)
        own = allowances.in_hand.get(account.pool(meter), 0) + reserved
        if allowances.outage == "share":
            unsettled = account.spent.get(meter, 0) - account.settled.get(meter, 0)
            own = max(own, (unspent + unsettled) // allowances.machines - unsettled)
        return min(unspent, own)

    def _is_full(self) -> bool:
        return len(self.accounts) >= MAX_ACCOUNTS

    def _fullest(self, account: Account) -> tuple[int, Meter]:
        return max(
            (100 * self.spent(account, meter) // limit if limit else 100, meter)
            for meter, limit in self.limits(account).items()
        )

    def _alert(self, account: Account, percent: int, meter: Meter) -> list[Alert]:
        threshold = _threshold(percent)
        if threshold <= account.alerted_percent:
            return []
        self.keep(account).alerted_percent = threshold
        details: dict[str, object] = {
            "cap": account.cap,
            "each": account.each or None,
            "percent": threshold,
            "spent": amounts.published({m: self.spent(account, m) for m in (*REPORTED, meter)}),
            "limits": amounts.published(self.limits(account)),
            "resets_at": self.resets_at(account),
        }
        message = self.standing(account, meter)
        if self.sections[account.cap].action == "warn":
            message += " It only warns, and stops nothing."
        return [Alert("cap_reached" if threshold == 100 else "cap_warning", message, details)]


def _threshold(percent: int) -> int:
    return 100 if percent >= 100 else WARNING_PERCENT if percent >= WARNING_PERCENT else 0
