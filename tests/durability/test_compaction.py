"""The journal is rewritten while requests go on."""

import contextlib
import random

import msgspec
import pytest
import trio

from skilld.config import CapSection, Config
from skilld.daemon.server import recover
from skilld.daemon.store import Store
from skilld.kernel import events as e
from skilld.kernel import stored
from skilld.ledger import journal
from skilld.ledger.reader import Skipped, read_ledger
from skilld.model import Spend

CONFIG = Config(caps=(CapSection(name="each", per="month", each="skill", max_tokens=10**9),))


def step(driver, chance):
    """Starts a tree or a child, charges a run, or ends one with its children."""
    live, key = list(driver.board.runs), str(chance.random())
    skill = f"skill-{chance.randrange(100)}"
    if len(live) < 20:
        driver.tell(e.Admit(skill, parent=chance.choice([None, *live]), key=key))
    elif chance.random() < 0.7:
        driver.tell(e.Charge(chance.choice(live), e.Call(Spend(10)), key=key))
    else:
        driver.tell(e.Finish(chance.choice(live)))


def state_of(board):
    tables = (board.endings.entries, board.keys.entries)
    return msgspec.to_builtins(
        [board.runs, board.caps.accounts, *(list(t.items()) for t in tables)]
    )


async def compact_under_traffic(folder, seed):
    """Returns the state after each step taken meanwhile."""
    chance, states = random.Random(seed), []

    async def traffic():
        while True:
            await trio.lowlevel.checkpoint()
            step(driver, chance)
            states.append(state_of(driver.board))
            # As with several clients, a step can wait for its commit while others run.
            if chance.random() < 0.3:
                driver.commit()

    with contextlib.closing(Store(folder)) as store:
        driver = await recover(CONFIG, store)
        for _ in range(100):
            step(driver, chance)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(traffic)
            await store.compact(driver.snapshot)
            nursery.cancel_scope.cancel()
        driver.commit()
    return states


async def recovered(folder):
    with contextlib.closing(Store(folder)) as store:
        return state_of((await recover(CONFIG, store)).board)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(stored, "ENTRIES_PER_PART", 2)


@pytest.mark.parametrize("seed", range(3))
async def test_requests_served_during_compaction_survive_a_restart(tmp_path, seed):
    states = await compact_under_traffic(tmp_path, seed)
    assert len(states) > 30
    assert await recovered(tmp_path) == states[-1]
    runs = [line.run for line in read_ledger(tmp_path, Skipped())]
    assert runs == [run for run, _ in states[-1][2]]


@pytest.mark.parametrize("seed", range(3))
async def test_what_compaction_syncs_is_one_moment_of_the_state(tmp_path, monkeypatch, seed):
    """It is all that a power cut is sure to leave."""
    synced, draft = [], journal.draft

    def remembering_draft(path, entries):
        fresh = draft(path, entries)
        synced.append(fresh.path.read_bytes())
        return fresh

    monkeypatch.setattr(journal, "draft", remembering_draft)
    states = await compact_under_traffic(tmp_path, seed)
    (tmp_path / journal.JOURNAL_NAME).write_bytes(synced[-1])
    assert await recovered(tmp_path) in states
