import pytest

from skilld.kernel import events as e
from tests.support.kernel import Stage, settings


def test_overshoot_is_recorded_in_full_and_the_stop_decides_the_outcome():
    stage = Stage()
    run = stage.start("A", max_tokens=6000)
    assert stage.charge(run, 7200).budget_field == "tokens"
    assert stage.tool(run).verdict == "stop"
    assert stage.admit("child", parent=run).verdict == "stop"
    line = stage.finish(run, outcome="ok")
    assert (line.outcome, line.tokens, line.tool_calls) == ("budget_exceeded", 7200, 0)


@pytest.mark.parametrize(("calls_again", "outcome"), [(False, "ok"), (True, "budget_exceeded")])
def test_exactly_at_a_limit_is_ok_until_another_model_call(calls_again, outcome):
    stage = Stage()
    run = stage.start("A", max_tokens=100)
    assert stage.charge(run, 100).verdict == stage.tool(run).verdict == "go"
    if calls_again:
        stage.reserve(run)
    assert stage.finish(run).outcome == outcome


@pytest.mark.parametrize("limit", [0, 2])
def test_call_limits_are_exact(limit):
    stage = Stage()
    tools, models = stage.start("A", max_tool_calls=limit), stage.start("B", max_model_calls=limit)
    expected = ["go"] * limit + ["stop"]
    assert [stage.tool(tools).verdict for _ in expected] == expected
    assert [stage.reserve(models).verdict for _ in expected] == expected
    assert (stage.finish(tools).tool_calls, stage.finish(models).model_calls) == (limit, limit)


def test_an_exhausted_child_stops_alone_and_hands_in_its_partial_result_once():
    stage = Stage()
    parent = stage.start("P", max_tokens=1000)
    child = stage.start("C", parent=parent, max_tokens=100)
    stage.charge(child, 150)
    stage.finish(child, partial="three of five")
    answer = stage.poll(parent)
    assert answer.verdict == "go"
    assert [(p.outcome, p.partial) for p in answer.partials] == [
        ("budget_exceeded", "three of five")
    ]
    assert stage.poll(parent).partials is None
    assert b"three of five" not in b"".join(stage.journal)


def test_an_exhausted_ancestor_stops_its_subtree_even_after_it_ended():
    stage = Stage()
    parent = stage.start("P", max_tokens=100)
    one, two = (stage.start("C", parent=parent, detached=True) for _ in range(2))
    stage.finish(parent)
    stage.charge(one, 60)
    assert stage.charge(two, 60).verdict == stage.poll(one).verdict == "stop"


@pytest.mark.parametrize(("depends_on", "verdict"), [((), "go"), (("B",), "stop")])
def test_a_follower_uses_the_earlier_skills_budget_only_if_depended_on(depends_on, verdict):
    stage = Stage("[origins.interactive]\nbudget = { max_tokens = 1000 }")
    first = stage.load("A", stage.start(None), max_tokens=100, depends_on=depends_on).run
    second = stage.load("B", first).run
    assert stage.charge(second, 500).verdict == verdict
    assert stage.charge(second, 501).verdict == "stop", "it always draws on the turn"


def test_wall_time_counts_children_and_not_waits_or_approvals():
    stage = Stage("slots = 1")
    blocker, run = stage.start("blocker"), stage.queue("A", max_wall_seconds=10)
    stage.advance(50_000)
    stage.finish(blocker)
    child = stage.start("C", parent=run)
    stage.advance(4000)
    stage.send(e.Renew(child, approval=True))
    stage.advance(500_000)
    stage.send(e.Renew(child, approval=False))
    stage.advance(6000)
    assert stage.poll(child).verdict == "go"

    stage.advance(1 + 30_000)
    line = stage.line(run)
    assert (line.outcome, line.budget_field, line.wait_ms) == ("budget_exceeded", "wall_ms", 50_000)
    assert stage.line(child).approval_ms == 500_000


def test_reserved_room_means_wait_and_a_reservation_is_cut_to_the_budget():
    stage = Stage()
    parent = stage.start("P", max_tokens=1000)
    one, two = (stage.start("C", parent=parent, lane=lane) for lane in "12")
    assert stage.reserve(one, 5000).verdict == "go"
    assert stage.reserve(two, 10).reason == "reserved"
    stage.charge(one, 200)
    assert stage.reserve(two, 10).verdict == "go"


def test_tokens_are_what_a_run_adds_to_its_conversation():
    stage = Stage()
    run = stage.start("A")
    for prompt, output in [(12_000, 50), (12_350, 20), (4000, 5)]:
        stage.call_model(run, prompt, output)
    line = stage.finish(run)
    assert (line.tokens, line.input_tokens, line.model_calls) == (50 + 320 + 5, 28_350, 3)


def test_pasted_skills_pay_for_their_own_bodies_and_share_the_rest():
    stage = Stage()
    turn = stage.start(None, origin="cron")
    first = stage.start("A", parent=turn, follows=True, pasted_tokens=300)
    second = stage.start("B", parent=first, follows=True, pasted_tokens=100)
    stage.call_model(second, 12_001, 40)
    lines = [stage.finish(run) for run in (second, first, turn)]
    assert [(line.tokens, line.estimated) for line in lines] == [
        (120, True),
        (320, True),
        (0, False),
    ]
    assert sum(line.input_tokens for line in lines) == 12_001


def test_a_keyed_request_takes_effect_once_for_each_run():
    stage = Stage()
    run, other = stage.start("A", key="k"), stage.start("B")
    assert stage.start("A", key="k") == run
    for target in (run, run, other):
        stage.charge(target, 10, key="k")
        stage.tool(target, key="k")
    assert [(line.tokens, line.tool_calls) for line in map(stage.finish, (run, other))] == [
        (10, 1),
        (10, 1),
    ]


def test_a_late_charge_gets_its_own_line_and_still_draws_on_the_parent():
    stage = Stage()
    parent = stage.start("P", max_tokens=100)
    child = stage.start("C", parent=parent)
    stage.finish(child)
    assert stage.charge(child, 150).state == "done"
    [late] = [line for line in stage.audit.lines.values() if line.source == "late"]
    assert (late.skill, late.parent, late.tokens) == ("C", child, 150)
    assert stage.poll(parent).reason == "budget_exceeded"


def test_identical_calls_warn_at_ten_and_stop_at_twenty_but_progress_is_left_alone():
    stage = Stage()
    stuck, polling = stage.start("stuck"), stage.start("polling")
    answers = [stage.send(e.Charge(stuck, result=e.Result("same"))) for _ in range(20)]
    assert [n for n, answer in enumerate(answers, 1) if answer.warning] == [10]
    assert [answer.reason for answer in answers[18:]] == [None, "loop"]
    for fingerprint in (f for n in range(200) for f in ("sleep", f"line {n}")):
        assert stage.send(e.Charge(polling, result=e.Result(fingerprint))).verdict == "go"


def test_extending_moves_the_wall_timer():
    stage = Stage()
    run = stage.start("A", max_wall_seconds=1)
    stage.send(e.Extend(run, {"wall_ms": 1000}))
    stage.advance(2000)
    assert stage.poll(run).verdict == "go"
    stage.advance(1)
    assert stage.poll(run).budget_field == "wall_ms"


def test_observe_mode_answers_go_and_records_what_would_have_happened():
    stage = Stage('mode = "observe"\nslots = 1')
    first = stage.start("A", max_tokens=100, writes_to=["/a"])
    locked, crowded = stage.start("B", writes_to=["/a"]), stage.start("C")
    cycle = stage.start("B", parent=locked)
    assert stage.charge(first, 150).verdict == stage.charge(first, 70).verdict == "go"
    lines = [stage.finish(run) for run in (first, cycle, locked, crowded)]
    assert [line.outcome for line in lines] == ["ok"] * 4
    assert [line.would_stop for line in lines[:2]] == ["budget_exceeded", "cycle"]
    assert [line.would_wait for line in lines[2:]] == ["lock", "slot"]
    assert lines[0].would_save_tokens == 70


def test_a_change_to_observe_mode_ends_every_wait():
    stage = Stage()
    holder = stage.start("holder", lane="chat", writes_to=["/a"])
    queued, blocked = stage.queue("queued", lane="chat"), stage.start("blocked")
    stage.acquire(blocked, "/a")
    stage.send(e.Configure(settings('mode = "observe"')))
    assert stage.states(queued, blocked) == ["running", "running"]
    stage.finish(holder)
    assert stage.admit("late", parent=holder).verdict == "go"


def test_a_dependency_of_a_stopped_skill_is_refused_even_behind_one_that_goes_on():
    stage = Stage()
    dependant = stage.start("a", depends_on=["c"], max_tokens=5)
    follower = stage.start("b", parent=dependant, follows=True)
    assert stage.charge(dependant, 10).reason == "budget_exceeded"
    assert stage.poll(follower).verdict == "go"
    assert stage.admit("c", parent=follower, follows=True).reason == "budget_exceeded"
