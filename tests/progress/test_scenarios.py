"""Honest work and runaways through the real daemon, with the default configuration."""

import contextlib
from functools import partial

import pytest

from skilld.client import Client
from tests.client.conftest import options_for
from tests.progress.player import SCENARIOS, Player, Runs, Shell
from tests.support.daemon import scratch_sandbox


@pytest.fixture(scope="module")
def served():
    with scratch_sandbox() as sandbox:
        wire = sandbox.serve()
        with Client(**options_for(sandbox)) as client:
            yield sandbox, wire, client


@pytest.fixture
def play(served, tmp_path):
    _, wire, client = served
    ways = {
        "turns": lambda lane, parent: client.turn(lane=lane, parent=parent, host="any"),
        "runs": partial(Runs, wire),
    }

    def play(scenario, way="turns"):
        with contextlib.closing(Shell(tmp_path)) as shell:
            player = Player({**scenario, "id": f"{way}-{scenario['id']}"}, ways[way], shell)
            return player.play(), player

    return play


def scenarios(right):
    chosen = [scenario for scenario in SCENARIOS if scenario["right"] == right]
    return pytest.mark.parametrize("scenario", chosen, ids=lambda scenario: scenario["id"])


def written(*steps):
    return {"id": str(hash(str(steps))), "steps": steps}


@pytest.mark.parametrize("way", ["turns", "runs"])
@scenarios("finish")
def test_honest_work_finishes_with_no_refusal(play, scenario, way):
    has_finished, player = play(scenario, way)
    assert (has_finished, player.refusals) == (True, [])


@pytest.mark.parametrize("way", ["turns", "runs"])
@scenarios("halt")
def test_a_runaway_is_stopped_within_its_bound(play, scenario, way):
    _, player = play(scenario, way)
    assert set(player.refusals) & {"loop", "too_deep"}
    assert player.model_calls <= scenario["within_model_calls"]


@scenarios("alert")
def test_what_hashes_cannot_judge_is_told_to_the_operator_once(served, play, scenario):
    sandbox, *_ = served
    before = sandbox.log.read_text().count("Nothing was stopped")
    assert play(scenario)[1].refusals == []
    assert sandbox.log.read_text().count("Nothing was stopped") == before + 1


def test_two_skills_that_bounce_cost_at_most_ten_model_calls_and_end_as_a_cycle(served, play):
    _, player = play(written(["repeat", 99, [["load", "ping"], ["load", "pong"]]]))
    assert player.model_calls <= 10
    assert [line["outcome"] for line in served[0].ledger()[-3:]] == ["cycle", "ok", "ok"]


def test_the_warning_names_what_repeats_and_the_stop_names_the_key(served, play):
    _, player = play(written(["repeat", 99, [["sh", "cat missing"]]]))
    (warning,) = player.warnings
    assert "16 model calls have brought nothing new: shell keeps failing" in warning
    assert "max_calls_without_progress" in served[0].ledger()[-1]["message"]


@pytest.mark.parametrize(
    "steps",
    [
        [["repeat", 24, [["sh", "true", {"takes_s": 60}]]]],
        [["repeat", 400, [["sh", "echo closed issue {i}"]]]],
        [
            [
                "repeat",
                40,
                [["load", "a"], ["sh", "echo a {i}"], ["load", "b"], ["sh", "echo b {i}"]],
            ]
        ],
        [["agent", "long", [["repeat", 120, [["sh", "echo {w}"]]]]], ["agent", "long", []]],
    ],
    ids=["a silent build", "400 numbered items", "a numbered plan", "a long subagent"],
)
def test_more_honest_work_finishes(play, steps):
    has_finished, player = play(written(*steps))
    assert (has_finished, player.refusals) == (True, [])


def test_a_rapid_poll_whose_result_has_the_uptime_is_warned_and_in_the_end_stopped(play):
    _, player = play(written(["repeat", 300, [["sh", "n=$((n + 1)); echo up $n s"]]]))
    assert (len(player.warnings), player.refusals) == (1, ["loop"])
