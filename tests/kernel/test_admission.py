import re
from pathlib import Path

import pytest

from skilld.kernel import events as e
from skilld.kernel.run import MOVES
from tests.support.kernel import Stage


def test_priority_comes_from_the_manifest_then_the_parent_then_the_origin_under_a_ceiling():
    stage = Stage("[profiles.guest]\nmax_priority = 40")
    parent = stage.start("P", priority=70)
    runs = [
        stage.start("C", parent=parent),
        stage.start("job", origin="cron"),
        stage.start("pushy", priority=100, profile="guest"),
    ]
    assert [stage.row(run).priority for run in (parent, *runs)] == [70, 70, 30, 40]


def test_only_a_repeat_in_a_runs_own_ancestry_is_a_cycle():
    stage = Stage()
    b = stage.start("B", parent=stage.start("A"))
    stage.start("A", parent=stage.start("B"))
    stage.finish(stage.start("D", parent=b))
    d = stage.start("D", parent=b)
    assert stage.admit("A", parent=d).cycle == ("A", "B", "D", "A")


def test_a_skill_whose_dependencies_reach_a_cycle_is_refused():
    assert Stage().admit("A", dependency_cycle=("B", "C", "B")).cycle == ("B", "C", "B")


def test_delegation_depth_is_bounded():
    stage = Stage()
    run = stage.start(None)
    for lane in "2345678":
        run = stage.start(None, parent=run, lane=lane)
    assert stage.admit(None, parent=run, lane="9").reason == "too_deep"


def test_fan_out_and_activations_are_bounded():
    stage = Stage("max_descendants = 2\nmax_activations = 3")
    root = stage.start("root")
    for _ in range(3):
        stage.finish(stage.start("again", parent=root))
    assert stage.admit("again", parent=root).reason == "too_many_activations"
    for lane in "12":
        stage.start("worker", parent=root, lane=lane)
    assert stage.admit("worker", parent=root, lane="3").reason == "too_many_descendants"


def test_observed_work_that_outgrows_its_tree_keeps_its_job_and_profile():
    stage = Stage('mode = "observe"\nmax_descendants = 1')
    root = stage.start("root", job="nightly", profile="ops")
    stage.start("first", parent=root, lane="1")
    run = stage.board.runs[stage.start("second", parent=root, lane="2")]
    assert (run.parent, run.job, run.profile) == (None, "nightly", "ops")


def test_ending_a_parent_cancels_its_children_and_refuses_new_ones():
    stage = Stage()
    parent = stage.start("P")
    child = stage.start("C", parent=parent)
    assert stage.finish(parent).outcome == "ok"
    assert stage.line(child).outcome == "cancelled"
    assert stage.admit("C", parent=parent).reason == "parent_ended"


def test_an_ended_run_answers_for_ten_minutes():
    stage = Stage()
    run = stage.start("A")
    stage.finish(run)
    stage.advance(600_000)
    assert (stage.poll(run).verdict, stage.poll(run).state) == ("stop", "done")
    stage.advance(1)
    with pytest.raises(e.UnknownRunError):
        stage.poll(run)


def test_a_model_may_return_to_a_skill_once_and_is_stopped_if_it_keeps_trying():
    stage = Stage()
    top = stage.load("B", stage.load("A", stage.start(None)).run).run
    assert [stage.load(skill, top).read for skill in "BAB"] == [True, True, True]
    assert stage.load("A", top).reason == "cycle"
    assert stage.poll(top).verdict == "go"
    stage.load("A", top)
    assert stage.poll(top).reason == "loop"


def test_a_subagent_may_read_the_skill_of_any_ancestor():
    stage = Stage()
    subagent = stage.start(None, parent=stage.start("A"), lane="sub")
    assert stage.load("A", subagent).read
    assert stage.load("A", stage.start(None, parent=subagent, lane="subsub")).read


@pytest.mark.parametrize(
    ("active", "loaded", "reason"),
    [
        ({"priority": 80}, {}, "deferred"),
        ({}, {"priority": 20}, "deferred"),
        ({}, {}, None),
        ({"priority": 20}, {}, None),
        ({"priority": 80, "depends_on": ["B"]}, {"priority": 20}, None),
    ],
)
def test_a_less_urgent_load_is_deferred_and_leaves_no_line(active, loaded, reason):
    stage = Stage()
    top = stage.load("A", stage.start(None, origin="cron"), **active).run
    assert stage.load("B", top, **loaded).reason == reason
    assert not stage.audit.lines


def test_kill_stops_the_whole_subtree():
    stage = Stage()
    root = stage.start("root")
    runs = [root, stage.start("bg", parent=root, detached=True), stage.start("fg", parent=root)]
    stage.send(e.Kill(root))
    stage.advance(30_000)
    assert [stage.line(run).reason for run in runs] == ["killed"] * 3


def test_the_manual_draws_exactly_the_legal_moves():
    manual = (Path(__file__).parents[2] / "docs/scheduling.md").read_text()
    drawn = re.findall(r"(\w+) --> (\w+)", manual)
    assert drawn == [(state, to) for state, targets in MOVES.items() for to in targets]
