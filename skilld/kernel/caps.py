"""Budgets over a window of time, shared by every run that matches."""

from collections.abc import Iterator
from typing import Final

from msgspec import Struct

from skilld.config import CapSection, fits
from skilld.kernel import amounts
from skilld.kernel.allowances import Allowances
from skilld.kernel.amounts import REPORTED, Amounts, Meter, spelled
from skilld.kernel.events import AdjustCap, Alert, Pool, Window
from skilld.kernel.run import Run, Share, Stop
from skilld.model import Budget, Spend

WARNING_PERCENT: Final = 80
MAX_ACCOUNTS: Final = 50_000
# Past the limit, new values of `each` share one account: that errs towards stopping.
OVERFLOW: Final = "(other)"
# Until the first `Calendar`. Overdue timers fire before it, and end runs that hold reservations.
NO_CALENDAR: Final = dict.fromkeys(("hour", "day", "week", "month"), Window("", ""))


class Account(Struct, omit_defaults=True, gc=False):
    """One share of one cap in one window."""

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

    @property
    def key(self) -> str:
        return _key(self.window, (self.cap, self.each))

    def pool(self, meter: Meter) -> Pool:
        return Pool(self.cap, meter, self.each, self.window)


def _key(window: str, share: Share) -> str:
    return f"{window}|{len(share[0])}|{share[0]}|{share[1]}"


class Caps:
    def __init__(self, allowances: Allowances) -> None:
        self.sections: dict[str, CapSection] = {}
        # Those of them that are shared with a fleet.
        self.shared: dict[str, CapSection] = {}
        self.windows: dict[str, Window] = NO_CALENDAR
        self.accounts: dict[str, Account] = {}
        # Apart from the accounts, since a call in flight can outlast a window.
        self.reserved: dict[Share, Amounts] = {}
        self.changed: dict[str, Account] = {}
        self._limits: dict[str, Amounts] = {}
        self._allowances = allowances

    def configure(self, sections: tuple[CapSection, ...]) -> None:
        self.sections = {cap.name: cap for cap in sections}
        self.shared = {cap.name: cap for cap in sections if cap.scope == "fleet"}
        self._limits = {
            cap.name: amounts.limits_of(
                Budget(
                    max_tokens=cap.max_tokens,
                    max_billed_tokens=cap.max_billed_tokens,
                    max_cost_usd=cap.max_cost_usd,
                )
            )
            for cap in sections
        }

    def turn_to(self, windows: dict[str, Window]) -> None:
        """The window before is kept, so that a clock set back does not hand it out twice."""
        self.windows = windows
        before: dict[str, str] = {}
        for account in self.accounts.values():
            if account.window < windows[account.per].label:
                before[account.per] = max(account.window, before.get(account.per, ""))
        self.accounts = {
            key: account
            for key, account in self.accounts.items()
            if account.window >= before.get(account.per, "")
        }

    def shares_of(self, run: Run, inherited: tuple[Share, ...]) -> tuple[Share, ...]:
        """A run is also under its sponsor's caps, or delegation would escape them."""
        shares = dict.fromkeys(inherited)
        for cap in self.sections.values():
            each = getattr(run, cap.each) if cap.each else ""
            if each is not None and _matches(cap, run):
                shares[cap.name, each] = None
        return tuple(shares)

    def account(self, share: Share) -> Account:
        """The current window's account. An untouched one is not kept."""
        per = self.sections[share[0]].per
        window = self.windows[per].label
        account = self.accounts.get(_key(window, share))
        if account is None and share[1] not in ("", OVERFLOW) and self._is_full():
            return self.account((share[0], OVERFLOW))
        return account or Account(*share, per, window)

    def limits(self, account: Account) -> Amounts:
        limits = self._limits[account.cap]
        if not (account.extra or account.extra_elsewhere):
            return limits
        extra = dict(account.extra)
        if account.cap in self.shared:
            amounts.add(extra, account.extra_elsewhere)
        return {meter: limit + extra.get(meter, 0) for meter, limit in limits.items()}

    def spent(self, account: Account, meter: Meter) -> int:
        """By the whole fleet, as far as this machine knows."""
        own = account.spent.get(meter, 0)
        if account.cap not in self.shared:
            return own
        return max(own + account.spent_elsewhere.get(meter, 0) - account.forgiven.get(meter, 0), 0)

    def stranded(self, account: Account, meter: Meter) -> int:
        stranded = self._allowances.stranded
        return (
            stranded.get(account.pool(meter), 0) if stranded and account.cap in self.shared else 0
        )

    def pools(self, shares: tuple[Share, ...]) -> Iterator[tuple[Pool, Meter]]:
        for name, each in shares:
            if cap := self.shared.get(name):
                window = self.windows[cap.per].label
                kept = each and self.account((name, each)).each
                for meter in self._limits[name]:
                    yield Pool(name, meter, kept, window), meter

    def is_current(self, pool: Pool) -> bool:
        cap = self.shared.get(pool.name)
        return cap is not None and pool.window == self.windows[cap.per].label

    def unspent(self, shares: tuple[Share, ...]) -> Iterator[tuple[Share, Meter, int]]:
        for share in shares:
            if share[0] in self.sections:
                account = self.account(share)
                for meter, limit in self.limits(account).items():
                    if share[0] in self.shared:
                        yield share, meter, self._unspent_in_fleet(account, meter, limit)
                    else:
                        yield share, meter, limit - account.spent.get(meter, 0)

    def reserve(self, shares: tuple[Share, ...], reservation: Amounts, sign: int) -> None:
        for share in shares:
            reserved = self.reserved.setdefault(share, {})
            amounts.add(reserved, reservation, sign)
            if not reserved:
                del self.reserved[share]

    def charge(self, shares: tuple[Share, ...], spend: Spend) -> list[Alert]:
        alerts = []
        for share in shares:
            if share[0] in self.sections:
                account = self.keep(self.account(share))
                amounts.draw(account.spent, spend, REPORTED)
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
            self.keep(account)
            if account.cap in self.shared:
                self._allowances.touched[account.cap, account.each] = None
                self._allowances.has_news = True
                if event.reset:
                    amounts.add(account.forgiven, {m: self.spent(account, m) for m in REPORTED})
            elif event.reset:
                account.spent = {}
            amounts.add(account.extra, event.extra)
            self.rearm(account)

    def rearm(self, account: Account) -> None:
        """Back under a threshold, it may be announced again."""
        percent, _ = self._fullest(account)
        account.alerted_percent = min(account.alerted_percent, _threshold(percent))

    def current(self, name: str, each: str | None = None) -> list[Account]:
        cap = self.sections[name]
        if cap.each is None or each is not None:
            return [self.account((name, each if cap.each and each else ""))]
        window = self.windows[cap.per].label
        kept = [a.each for a in self.accounts.values() if (a.cap, a.window) == (name, window)]
        reserving = [each for reserved_cap, each in self.reserved if reserved_cap == name]
        return [self.account((name, each)) for each in dict.fromkeys(kept + reserving)]

    def standing(self, account: Account, meter: Meter) -> str:
        whose = f" for {account.each}" if account.each else ""
        spent = spelled(meter, self.spent(account, meter))
        return (
            f"The cap '{account.cap}'{whose} has spent {spent} of "
            f"{spelled(meter, self.limits(account)[meter])} this {account.per}, "
            f"and resets at {self.windows[account.per].resets_at}."
        )

    def keep(self, account: Account) -> Account:
        key = account.key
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
            "spent": amounts.published({m: self.spent(account, m) for m in REPORTED}),
            "limits": amounts.published(self.limits(account)),
            "resets_at": self.windows[account.per].resets_at,
        }
        message = self.standing(account, meter)
        return [Alert("cap_reached" if threshold == 100 else "cap_warning", message, details)]


def _threshold(percent: int) -> int:
    return 100 if percent >= 100 else WARNING_PERCENT if percent >= WARNING_PERCENT else 0


def _matches(cap: CapSection, run: Run) -> bool:
    return (
        cap.tier in (None, run.tier)
        and cap.origin in (None, run.origin)
        and fits(run.skill, cap.skill)
        and fits(run.profile, cap.profile)
    )
