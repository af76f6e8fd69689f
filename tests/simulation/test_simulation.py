from collections import Counter

import pytest

from skilld.kernel import (
    board,
    budgets,
    deadlock,
    dispatch,
    inheritance,
    moves,
    preemption,
    reservations,
    throttle,
    waits,
)
from tests.simulation.history import RARE_PATHS, play

HISTORIES = 600
MIN_HISTORIES = 150


def test_every_invariant_holds_and_every_rare_path_is_reached():
    unreached = set(RARE_PATHS)
    for seed in range(HISTORIES):
        unreached -= set(+play(seed))
        if seed >= MIN_HISTORIES and not unreached:
            break
    assert unreached == set()


@pytest.mark.integration
def test_every_invariant_holds_in_many_more_histories():
    reached = sum(map(play, range(HISTORIES, 3 * HISTORIES)), Counter())
    assert [path for path in RARE_PATHS if not reached[path]] == []


def nothing(*_):
    return None


@pytest.mark.integration
@pytest.mark.parametrize(
    ("owner", "name", "broken", "caught_as"),
    [
        (deadlock, "break_deadlocks", nothing, "a deadlock was missed"),
        (waits, "has_locks", lambda *_: True, "granted twice"),
        (waits, "has_lane", lambda *_: True, "buried run executes"),
        (inheritance, "refresh", nothing, "priority is stale"),
        (preemption, "is_protected", nothing, "protected run was preempted"),
        (preemption, "plan", nothing, "preempts nobody"),
        (board.Board, "has_free_slot", lambda _: True, "too many slots"),
        (dispatch, "_front", lambda *_: iter(()), "left waiting|not handed on|preempts nobody"),
        (reservations, "release", nothing, "outlived its call|keeps a reservation|are miscounted"),
        (throttle, "shortage", nothing, "past a provider limit"),
        (throttle, "release", nothing, "a permit outlived its call|calls in flight are miscounted"),
        (throttle, "review", nothing, "a call that could go was not woken"),
        (throttle, "takewhile", lambda *_: iter(()), "a call jumped the line"),
        (budgets, "stop_overdrawn", nothing, "overdrawn, and going"),
        (moves, "mark_queues", nothing, "left waiting|not handed on|preempts nobody"),
        (board.Board, "remember", nothing, "a repeat"),
        (board.Board, "touch", nothing, "the journal missed a change"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_breaking_a_rule_fails_the_simulation(monkeypatch, owner, name, broken, caught_as):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=caught_as):
        list(map(play, range(HISTORIES)))


def test_a_closed_fork_that_waits_for_its_parents_slot_is_as_the_journal_has_it():
    assert play(57220)["crashes"]
