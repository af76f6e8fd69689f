import json
from contextlib import closing

import trio

from skilld.config import Config
from skilld.daemon.driver import Driver
from skilld.daemon.status_method import AT_ONCE_ROWS, StatusMethod
from skilld.daemon.store import Store
from skilld.kernel import events
from skilld.kernel.core import Kernel
from skilld.protocol import Params

CROWD = AT_ONCE_ROWS + 30


def test_a_large_status_has_every_row_and_keeps_its_place_among_the_replies(sandbox):
    wire = sandbox.serve()
    first = wire.call("admit", skill="a")["run"]
    wire.call("acquire", run=first, paths=["/notes"])
    small = wire.call("status")
    rest = [wire.call("admit", skill="a")["run"] for _ in range(CROWD)]
    requests = [wire.send("status"), wire.send("finish", run=rest[-1]), wire.send("status")]
    replies = [wire.read() for _ in requests]
    assert [reply["id"] for reply in replies] == requests
    before, _, after = (reply["result"] for reply in replies)
    assert [row["run"] for row in before["runs"]] == [first, *rest]
    assert [row["run"] for row in after["runs"]] == [first, *rest[:-1]]
    assert before["locks"] == small["locks"] != []
    assert (before.keys(), before["heard"].keys()) == (small.keys(), {"default"})


async def test_runs_go_on_while_a_large_status_is_built(tmp_path):
    with closing(Store(tmp_path)) as store:
        driver = Driver(Kernel(Config()), store)
        runs = [driver.ask(events.Admit("a")).run for _ in range(CROWD)]
        status, replies = StatusMethod(driver, {}).methods["status"], []

        async def ask():
            replies.append(await status.work(Params()))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(ask)
            for _ in range(3):
                await trio.lowlevel.checkpoint()
            for run in (runs[0], *runs[-100:]):
                driver.tell(events.Finish(run))
        rows = json.loads(b"".join(replies[0]))["runs"]
    assert [row["run"] for row in rows] == runs[:-100]
