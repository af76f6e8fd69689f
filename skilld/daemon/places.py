"""Works out where a request runs and whose work it is, from what it says and from its parent."""

import time
from functools import lru_cache
from typing import Final

from msgspec import structs

from skilld import protocol
from skilld.daemon.driver import Driver
from skilld.daemon.skills import Skills
from skilld.hosts import host_of_lane
from skilld.kernel.run import Run
from skilld.kernel.turns.state import Place
from skilld.projects import project_of
from skilld.protocol import ProtocolError, turns

MAX_HEARD_PROFILES: Final = 1000
# A folder that becomes a repository is noticed within this time.
PROJECT_SECONDS: Final = 60


class Places:
    """
    Attributes:
        heard: for each profile, the monotonic time at which it last began some work.
    """

    def __init__(self, driver: Driver, skills: Skills) -> None:
        self.heard: dict[str, float] = {}
        self._driver, self._skills = driver, skills

    def of_run(self, params: protocol.Admit) -> Place:
        return self._heard(self.of(params, self._driver.board.live(params.parent or "")))

    def of_turn(self, stated: turns.Statement, parent: Place | None) -> Place:
        place = self.of(stated, parent or self._driver.board.live(stated.caller or ""))
        relations = {"caller": stated.caller, "detached": stated.detached, "fork": stated.fork}
        return self._heard(structs.replace(place, **relations))

    def of(self, stated: protocol.Placed, above: Run | Place | None = None) -> Place:
        """Only what a look-up of skills needs is inherited here. The kernel does the rest."""
        if stated.workdir is not None and (stated.workdir[0] != "/" or "\0" in stated.workdir):
            raise ProtocolError(protocol.INVALID_PARAMS, "`workdir` must be an absolute path.")
        profile = stated.profile or (above.profile if above else None) or "default"
        workdir = stated.workdir or (above.workdir if above else None)
        host = stated.host or host_of_lane(stated.lane)
        # A script that names another profile does not mean one of its caller's host.
        if host is None and above is not None and profile == above.profile:
            host = above.host
        project = workdir and _project(workdir, int(time.monotonic()) // PROJECT_SECONDS)
        whose = stated.origin, stated.job, stated.conversation
        place = Place(stated.lane, host, profile, *whose, workdir, project)
        if stated.carried_skill is None:
            return place
        carried_skill = self._skills.catalog(place, may_be_stale=True).own_name(
            stated.carried_skill
        )
        return structs.replace(place, carried_skill=carried_skill)

    def _heard(self, place: Place) -> Place:
        self._skills.freshen(place)
        if place.profile in self.heard or len(self.heard) < MAX_HEARD_PROFILES:
            self.heard[place.profile or ""] = time.monotonic()
        return place


@lru_cache(1024)
def _project(workdir: str, _period: int) -> str:
    return project_of(workdir)
