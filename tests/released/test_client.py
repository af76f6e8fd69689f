"""The released Python client and `skilld run` work with today's daemon."""

import json
import subprocess
import textwrap

import pytest

from tests.hosts.hermes.scripts import await_lines, line_of, live_run, runs
from tests.support.daemon import PATIENCE_SECONDS
from tests.support.released import as_released, released_bin

pytestmark = pytest.mark.integration

CONFIG = """
skills.writer.writes_to = ["notes"]
skills.small.budget.max_tokens = 100
skills.slow.budget.max_wall_seconds = 0.05
prices.house = { input = 1000, output = 2000 }
"""
ASYNC_PROGRAM = """
async def main():
    client = AsyncClient(timeout_seconds=60, fail_closed=True)
    async with client.run("writer", profile="studio", origin="cron") as parent:
        await parent.checkpoint(reserve=50, model="house", provider="own")
        await parent.charge(usage={"input_tokens": 10, "output_tokens": 20}, model="house")
        async with parent.lock("index"), parent.approval():
            await parent.sleep(0.001)
        try:
            async with client.run("small") as child:
                await child.checkpoint("read")
                child.partial = "Half."
                await child.charge(101, fingerprint="f")
        except Stopped as stop:
            stopped = [stop.reason, stop.budget_field]
        await parent.checkpoint()
    print(json.dumps([stopped, parent.partials[0]["partial"], parent.record]))
"""
BLOCKING_PROGRAM = (
    ASYNC_PROGRAM.replace("async ", "").replace("await ", "").replace("AsyncClient", "Client")
)


def start(sandbox, program):
    imports = "import asyncio, json\nfrom skilld.client import *\n"
    command = [released_bin() / "python", "-I", "-c", imports + textwrap.dedent(program)]
    return subprocess.Popen(command, env=sandbox.env, cwd=sandbox.home, stdout=subprocess.PIPE)


@pytest.mark.parametrize(
    "program",
    [f"{BLOCKING_PROGRAM}main()", f"{ASYNC_PROGRAM}asyncio.run(main())"],
    ids=["blocking", "async"],
)
def test_a_program_waits_for_its_lock_is_charged_and_hears_of_its_childs_stop(sandbox, program):
    daemon = sandbox.serve(CONFIG)
    rival = daemon.call("admit", skill="writer", tied=True)["run"]
    process = start(sandbox, program)
    live_run(daemon, profile="studio", blocker=rival)
    daemon.call("finish", run=rival)

    stopped, partial, record = json.loads(process.communicate(timeout=PATIENCE_SECONDS)[0])
    assert (stopped, partial) == (["budget_exceeded", "tokens"], "Half.")
    assert runs(sandbox) == [("writer", "ok"), ("small", "budget_exceeded"), ("writer", "ok")]
    assert record == sandbox.ledger()[-1]
    assert (record["origin"], record["model_calls"], record["cost_usd"]) == ("cron", 1, 0.05)
    assert line_of(sandbox, "small")["parent"] == record["run"]


def test_what_a_program_spooled_without_a_daemon_reaches_the_ledger(sandbox):
    program = """
        with Client().run("nightly", profile="studio") as run:
            run.checkpoint("read")
            run.charge(42, cost_usd=0.5)
    """
    start(sandbox, program).communicate(timeout=PATIENCE_SECONDS)
    sandbox.serve()
    await_lines(sandbox, 1)
    expected = {"profile": "studio", "tokens": 42, "tool_calls": 1, "cost_usd": 0.5}
    assert line_of(sandbox, "nightly").items() >= expected.items()


def test_skilld_run_nests_passes_on_a_status_and_is_stopped_by_a_budget(sandbox):
    sandbox.serve(CONFIG)
    inner = [released_bin() / "skilld", "run", "writer", "--", "sh", "-c", "exit 7"]
    with as_released():
        nested = sandbox.cli("run", "outer", "--fail-closed", "--", *inner)
        stopped = sandbox.cli("run", "slow", "--fail-closed", "--", "sleep", "600")

    assert (nested.returncode, stopped.returncode) == (7, 124)
    assert runs(sandbox) == [("writer", "error"), ("outer", "error"), ("slow", "budget_exceeded")]
    assert line_of(sandbox, "writer")["parent"] == line_of(sandbox, "outer")["run"]
