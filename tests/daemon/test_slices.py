"""Long work is committed a slice at a time, and the loop turns in between."""

import json
from collections import Counter

import msgspec
import pytest
import trio

from skilld.client.spool import complete
from skilld.config import Config
from skilld.daemon.backfill import LINES_PER_SLICE
from skilld.daemon.server import Options, serve
from skilld.daemon.slices import SLICE_SIZE
from skilld.kernel.events import Ended, Waited
from skilld.locations import SPOOL_NAME
from tests.support.daemon import eventually

CROWD = 2 * SLICE_SIZE + 10


class Served:
    """A daemon in this process. `effects` counts those of each kind in each turn of its loop."""

    def __init__(self, service):
        self.service, self.effects, self._turns = service, Counter(), 0
        for kind in (Ended, Waited):
            service.driver.observers[kind].append(self._count)

    def _count(self, effect):
        self.effects[type(effect), self._turns] += 1

    def before_io_wait(self, _timeout):
        self._turns += 1

    def slices_of(self, kind):
        return [count for (each, _), count in self.effects.items() if each is kind]


@pytest.fixture
def start(sandbox, nursery):
    async def start(**settings):
        options = Options(
            sandbox.socket,
            sandbox.state,
            msgspec.convert(settings, Config),
            (str(sandbox.library),),
        )
        served = Served(await nursery.start(serve, options))
        trio.lowlevel.add_instrument(served)
        return served

    return start


def admit_crowd(wire, **params):
    return [wire.call("admit", skill=None, **params)["run"] for _ in range(CROWD)]


async def test_tied_runs_are_lost_in_slices(sandbox, start):
    served = await start()

    def agents():
        last = admit_crowd(holder := sandbox.connect(), tied=True)[-1]
        holder.close()
        return sandbox.connect().call("renew", run=last, wait_ms=60_000)["reason"]

    assert await trio.to_thread.run_sync(agents) == "lost"
    assert served.slices_of(Ended) == [SLICE_SIZE, SLICE_SIZE, 10]


async def test_a_spool_file_is_counted_in_slices(sandbox, start):
    path = sandbox.state / SPOOL_NAME / "1.jsonl"
    path.parent.mkdir(parents=True)
    path.write_text("\n".join(json.dumps(complete({"wall_ms": 1})) for _ in range(CROWD)))
    served = await start()
    await trio.to_thread.run_sync(eventually, lambda: not path.exists())
    assert (max(served.slices_of(Ended)), len(sandbox.ledger())) == (LINES_PER_SLICE, CROWD)


async def test_the_daemon_works_off_a_reload_unasked_and_held_replies_do_not_hurry_it(
    sandbox, start
):
    served = await start(slots=1)
    wire = await trio.to_thread.run_sync(sandbox.connect)

    def queue():
        wire.call("admit", skill=None)
        held = [wire.send("admit", skill=None, wait_ms=60_000) for _ in range(CROWD)]
        wire.call("hello")
        return held

    held = await trio.to_thread.run_sync(queue)
    served.effects.clear()
    await served.service.configure(Config())
    assert not served.service.driver.board.stale_trees
    verdicts = await trio.to_thread.run_sync(lambda: {wire.result(n)["verdict"] for n in held})
    assert verdicts == {"go"}
    assert max(served.slices_of(Waited)) < CROWD == sum(served.slices_of(Waited))


async def test_every_view_of_many_accounts_has_the_fullest(sandbox, start):
    await start(caps=[{"name": "jobs", "each": "job", "per": "month", "max_tokens": 1000}])

    def operator():
        wire = sandbox.connect()
        for n in range(1, CROWD + 1):
            wire.call("record", skill=None, key=f"{n}", job=f"{n}", calls=[{"tokens": n}])
        return wire.call("caps")["caps"], wire.call("glance")["figures"]["caps"]

    caps, [gravest] = await trio.to_thread.run_sync(operator)
    assert [cap["spent"]["tokens"] for cap in caps] == list(range(1, CROWD + 1))
    assert gravest["spent"] == CROWD
