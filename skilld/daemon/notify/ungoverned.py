"""Adds up the work that went on without the daemon, and tells of it once it has all come in."""

from typing import Final

import trio

from skilld import figures
from skilld.daemon.driver import Driver
from skilld.daemon.notify.notifier import Notifier
from skilld.kernel.events import Alert, Ungoverned
from skilld.model import NANO_PER_USD, Spend
from skilld.text import counted

# After an outage, each client's news arrives within about this time.
GATHER_SECONDS: Final = 1.5
MAX_NAMED_JOBS: Final = 5


class UngovernedWork:
    def __init__(self, driver: Driver, notifier: Notifier) -> None:
        self._notifier = notifier
        self._spend = Spend()
        self._jobs: dict[str, None] = {}
        self._has_news = trio.Event()
        driver.observers[Ungoverned].append(self._observe)

    async def run(self) -> None:
        while True:
            await self._has_news.wait()
            await trio.sleep(GATHER_SECONDS)
            spend, jobs = self._spend, list(self._jobs)
            self._spend, self._jobs, self._has_news = Spend(), {}, trio.Event()
            self._notifier.tell(_alert(spend, jobs))

    def _observe(self, effect: Ungoverned) -> None:
        if effect.spend != Spend():
            self._spend.add(effect.spend)
            if effect.job is not None and len(self._jobs) < MAX_NAMED_JOBS:
                self._jobs[effect.job] = None
            self._has_news.set()


def _alert(spend: Spend, jobs: list[str]) -> Alert:
    amounts = [counted(spend.billed_tokens, "billed token")]
    if spend.cost_nano_usd:
        amounts.insert(0, figures.dollars(spend.cost_nano_usd / NANO_PER_USD))
    among = f", among it {', '.join(jobs)}" if jobs else ""
    message = (
        f"Work went on while the daemon was away{among}. It cost {' and '.join(amounts)}, which "
        "no limit could stop, and which now counts against the caps. `skilld status` shows where "
        "they stand."
    )
    details = {"cost_usd": spend.cost_usd, "billed_tokens": spend.billed_tokens, "jobs": jobs}
    return Alert("ungoverned", message, {"reason": "outage", **details})
