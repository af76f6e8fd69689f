"""The running daemon's parts, and how they are joined."""

from typing import TYPE_CHECKING

import trio

from skilld.catalog.library import Library
from skilld.config import Config
from skilld.config.last_good import ConfigFile
from skilld.daemon.address import Address
from skilld.daemon.agent_methods import AgentMethods
from skilld.daemon.backfill import Backfills
from skilld.daemon.checkup import Checkup
from skilld.daemon.connection import Outbox
from skilld.daemon.driver import Driver
from skilld.daemon.glance import GlanceMethods
from skilld.daemon.holds import Holds
from skilld.daemon.listener import Listener
from skilld.daemon.loading import Loading
from skilld.daemon.notify.notifier import Notifier
from skilld.daemon.notify.ungoverned import UngovernedWork
from skilld.daemon.operator_methods import OperatorMethods
from skilld.daemon.places import Places
from skilld.daemon.pricing import Pricing
from skilld.daemon.rpc import Rpc
from skilld.daemon.settings import Settings
from skilld.daemon.skills import Skills
from skilld.daemon.status_method import StatusMethod
from skilld.daemon.ties import Ties
from skilld.daemon.turn_methods import TurnMethods
from skilld.daemon.upkeep import Upkeep
from skilld.daemon.watch import Watch

if TYPE_CHECKING:
    from skilld.daemon.fleet.member import Member


def fleet_member(driver: Driver) -> "Member | None":
    """Without `[fleet]`, neither that package nor its Redis client is imported."""
    if driver.config.fleet is None:
        return None
    from skilld.daemon.fleet.member import Member

    return Member(driver.config.fleet, driver)


class Service:
    """Starts serving as it is made, and stops when its nursery is cancelled."""

    def __init__(
        self,
        driver: Driver,
        source: ConfigFile | Config,
        library: Library,
        fleet: "Member | None",
        address: Address,
        nursery: trio.Nursery,
    ) -> None:
        outbox = Outbox()
        self.driver, self.fleet = driver, fleet
        self.rpc = Rpc(driver, outbox)
        self.listener = Listener(address, self.rpc, outbox)
        self.skills = Skills(library, driver, nursery)
        self.pricing = Pricing(driver.store.folder, driver.config)
        self.holds = Holds(driver, nursery)
        self.notifier = Notifier(driver)
        self.settings = Settings(source, driver.config, self.configure, self.notifier)
        self.loading = Loading(driver, self.skills)
        upkeep = Upkeep(driver, outbox)

        places = Places(driver, self.skills)
        parts = driver, self.skills, places, self.pricing, self.holds, Ties(driver, nursery)
        agents, turns = AgentMethods(*parts), TurnMethods(*parts)
        operators = OperatorMethods(driver, self._health, fleet.refresh if fleet else None)
        self._backfills = backfills = Backfills(driver, self.skills, places, self.pricing, turns)
        status = StatusMethod(driver, places.heard)
        self.checkup = checkup = Checkup(
            driver, str(address.path), self.settings, self.notifier, self._health, places.heard
        )
        self._glance, self._nursery = GlanceMethods(driver, checkup), nursery
        watch = Watch(driver, nursery, status, checkup.findings)
        for group in (
            agents,
            turns,
            operators,
            backfills,
            status,
            watch,
            self.loading,
            self.settings,
            checkup,
            self._glance,
        ):
            self.rpc.methods.update(group.methods)

        nursery.start_soon(driver.run_timers)
        nursery.start_soon(upkeep.sync_forever)
        nursery.start_soon(upkeep.inspect_forever, driver.store.inspect, self.listener.inspect)
        for what, job in {
            "tidy the ledgers": upkeep.tidy_forever,
            "read the spool": lambda: upkeep.after_activity(backfills.collect_spool),
            "forget idle lanes": lambda: upkeep.after_activity(self.loading.forget_idle_lanes),
            "run the checks": lambda: upkeep.after_activity(checkup.run_if_due),
            "prepare the prices": self.pricing.prepare,
            "send a notification": self.notifier.run,
            "tell of ungoverned work": UngovernedWork(driver, self.notifier).run,
        }.items():
            nursery.start_soon(driver.persist, what, job)
        nursery.start_soon(self.listener.run)
        if fleet is not None:
            nursery.start_soon(fleet.run)

    def close(self) -> None:
        self.checkup.close()
        self._glance.close()

    def problems(self) -> list[str]:
        """A sentence for each thing that the daemon cannot do just now."""
        self.driver.store.inspect()
        return [
            *self.driver.store.problems,
            *self.listener.problems.values(),
            *self._backfills.problems.values(),
            *self.pricing.problems,
        ]

    def _health(self) -> dict[str, list[str]]:
        # Without Redis it goes on by rule, and a restart would not help, so that is no problem.
        warnings = [*(self.fleet.warnings if self.fleet else ()), *self.pricing.warnings]
        return {"problems": self.problems(), "warnings": warnings}

    async def configure(self, config: Config) -> None:
        self.driver.configure(config)
        self.pricing.configure(config)
        self.driver.commit()
        self._nursery.start_soon(self.driver.persist, "run the checks", self.checkup.run)
        await self.skills.scan()
        await self.driver.wait_configured()
