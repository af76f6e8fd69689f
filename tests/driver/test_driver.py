"""The driver's short forms, and proof that it can find something."""

import subprocess
import sys

import pytest
import trio

from skilld.config import Config
from skilld.daemon.server import Options, serve
from tests.driver import faults
from tests.driver.checks import FindingError
from tests.driver.drive import drive
from tests.driver.moves import MOVES
from tests.support.injection import inject
from tests.support.installs import ROOT

# What the driver must say, and the code that makes the daemon deserve it.
PLANTED = {
    "No answer to renew": """
from skilld.daemon import agent_methods, rpc
agent_methods.AgentMethods._renew = lambda *_: rpc.HELD
""",
    "Locks do not exclude": """
from skilld.kernel import locks
locks.acquire = lambda *_: None
""",
    "have two lines": """
from skilld.daemon.store import Store
commit = Store.commit
Store.commit = lambda self, changes, records: commit(self, changes, records * 2)
""",
    "have no line": """
from skilld.daemon.store import Store
commit = Store.commit
Store.commit = lambda self, changes, records: commit(self, changes, records[1:])
""",
    "charged, written": """
from skilld.model import Spend
Spend.add = lambda *_: None
""",
    "the cap had counted": """
from skilld.kernel.caps import Caps
Caps.charge = lambda *_: []
""",
}
# Building them is the slowest thing that a new daemon does, and would try a short patience.
NO_LIST_PRICES = """
from skilld.pricing.prices import Prices
Prices.prepare = lambda _: None
"""


def test_a_daemon_alone_gives_no_finding_whatever_is_asked_or_removed():
    counts = drive(3000, 4, seed=0, fleet=False)
    assert {*MOVES, "reload", "restart", *(f.__name__ for f in faults.OF_MACHINE)} == {*counts}


@pytest.mark.integration
def test_a_fleet_gives_no_finding_whatever_redis_loses():
    counts = drive(10_000, 10, seed=0, fleet=True)
    assert {fault.__name__ for fault in faults.OF_REDIS} < {*counts}


@pytest.mark.integration
@pytest.mark.parametrize("finding", PLANTED)
def test_each_check_finds_a_fault_that_is_planted_for_it(finding):
    def plant(sandbox):
        inject(sandbox, PLANTED[finding] + NO_LIST_PRICES)

    # An overlap takes luck to see, and ends the drive as soon as it is seen.
    requests = 20_000 if finding.startswith("Locks") else 400
    with pytest.raises(FindingError, match=finding):
        drive(requests, 0, seed=0, fleet=False, prepare=plant, patience_seconds=5)


async def test_the_driver_has_a_move_for_every_method_of_the_daemon(sandbox):
    options = Options(sandbox.socket, sandbox.state, Config(), (str(sandbox.library),))
    async with trio.open_nursery() as nursery:
        service = await nursery.start(serve, options)
        nursery.cancel_scope.cancel()
    assert {*MOVES} == {*service.rpc.methods}


def test_the_driver_imports_nothing_of_skilld():
    code = "import sys, tests.driver.drive; sys.exit('skilld' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
