import asyncio
import contextlib
import time

import pytest
import trio
import trio.testing

from skilld.client import AsyncClient, Stopped, async_connection
from tests.client.conftest import live_runs, options_for
from tests.support.daemon import PATIENCE_SECONDS, eventually


class OnAsyncio:
    Event = asyncio.Event

    def run(self, main):
        return asyncio.run(main())

    async def together(self, *functions):
        await asyncio.gather(*(function() for function in functions))

    async def let_others_block(self):
        await asyncio.sleep(0)  # Tasks run in order, each until it has to wait.

    async def cancel_when(self, event, function):
        task = asyncio.create_task(function())
        await event.wait()
        task.cancel()
        await asyncio.wait([task])


class OnTrio:
    Event = trio.Event

    def run(self, main):
        return trio.run(main)

    async def together(self, *functions):
        async with trio.open_nursery() as nursery:
            for function in functions:
                nursery.start_soon(function)

    async def let_others_block(self):
        await trio.testing.wait_all_tasks_blocked()

    async def cancel_when(self, event, function):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(function)
            await event.wait()
            nursery.cancel_scope.cancel()


@pytest.fixture(params=[OnAsyncio(), OnTrio()], ids=["asyncio", "trio"])
def loop(request):
    return request.param


@pytest.fixture
def client(daemon):
    with AsyncClient(**options_for(daemon, fail_closed=True)) as client:
        yield client


def test_a_childs_stop_hands_its_partial_result_to_the_parent(loop, client):
    async def main():
        async with client.run("plain") as parent:
            child = client.run("small")
            child.partial = "x" * 60_000
            async with child:
                await child.checkpoint("read")
                await child.checkpoint("read")
                with pytest.raises(Stopped, match="tool"):
                    await child.checkpoint("read")
            await parent.checkpoint()
        assert [each["partial"] for each in parent.partials] == [child.partial]
        assert child.record["outcome"] == "budget_exceeded"

    loop.run(main)


def test_tasks_that_write_one_path_take_turns(loop, client):
    steps = []

    async def write():
        async with client.run("writer") as run:
            steps.append("in")
            await run.sleep(0.005)
            steps.append("out")

    loop.run(lambda: loop.together(write, write, write))
    assert steps == ["in", "out"] * 3


def test_tasks_may_share_a_run(loop, client):
    async def main():
        async with client.run("plain") as run:
            await loop.together(*[lambda: run.charge(1)] * 20)
        return run.record["tokens"]

    assert loop.run(main) == 20


def test_a_task_cancelled_in_the_queue_leaves_it(loop, client, daemon):
    wire = daemon.connect()
    holder = wire.call("admit", skill="writer")["run"]

    async def main():
        waiting = loop.Event()
        run = client.run("writer", on_wait=lambda why: waiting.set())
        await loop.cancel_when(waiting, run.__aenter__)
        return run.record["outcome"]

    assert loop.run(main) == "cancelled"
    wire.call("finish", run=holder)
    assert live_runs(daemon) == []


def test_a_cancelled_wait_for_a_lock_is_withdrawn(loop, client, daemon):
    wire = daemon.connect()
    holder = wire.call("admit", skill="writer")["run"]

    async def main():
        waiting = loop.Event()
        async with client.run("plain", on_wait=lambda why: waiting.set()) as run:
            await loop.cancel_when(waiting, run.lock("notes").__aenter__)
            return wire.call("checkpoint", run=run.id)["verdict"]

    assert loop.run(main) == "go"
    wire.call("finish", run=holder)


def test_a_blocked_event_loop_is_not_taken_for_a_silent_daemon(loop, sandbox, monkeypatch):
    wire = sandbox.serve()
    thaw = contextlib.ExitStack()

    async def block():
        """Keep the loop until the answer has come and the client's deadline has passed."""
        await loop.let_others_block()
        thaw.close()
        eventually(lambda: wire.call("status")["runs"][0]["tool_calls"])
        leap_seconds = 2 * PATIENCE_SECONDS
        monkeypatch.setattr(async_connection, "monotonic", lambda: time.monotonic() + leap_seconds)

    async def main():
        options = options_for(sandbox, fail_closed=True)
        async with AsyncClient(**options) as client, client.run("plain") as run:
            thaw.enter_context(sandbox.frozen())
            await loop.together(lambda: run.checkpoint("read"), block)
        return run.record["tool_calls"]

    assert loop.run(main) == 1


def test_work_goes_on_without_a_daemon(loop, sandbox):
    warnings = []

    async def main():
        async with AsyncClient(**options_for(sandbox, warn=warnings.append)).run("plain") as run:
            await run.charge(5)

    loop.run(main)
    assert len(warnings) == len(list(sandbox.state.glob("spool/*.jsonl"))) == 1
