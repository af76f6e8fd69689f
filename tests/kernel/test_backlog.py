from skilld.kernel import backlog, views
from skilld.kernel import events as e
from skilld.model import PauseRule
from tests.support.kernel import Stage, settings

CAP = '[[caps]]\nname = "all"\nper = "day"\nmax_tokens = 1000\n'


def test_runs_that_a_reload_frees_start_a_slice_at_a_time_and_nobody_overtakes_them():
    stage = Stage("slots = 1", slice_size=2)
    holder = stage.start("a")
    queued = [stage.queue("a") for _ in range(5)]
    stage.send(e.Configure(settings("")))
    assert stage.states(*queued) == ["running"] * 2 + ["queued"] * 3
    assert stage.poll(holder).verdict == "go"
    late = stage.admit("a")
    assert (late.verdict, "number 4 in line" in late.message) == ("wait", True)
    stage.advance(0)
    assert stage.states(*queued, late.run) == ["running"] * 4 + ["queued"] * 2
    stage.catch_up()
    assert set(stage.states(*queued, late.run)) == {"running"}


def test_a_call_that_began_before_its_runs_review_is_reserved_under_the_new_caps():
    stage = Stage(slice_size=2)
    runs = [stage.start("a") for _ in range(5)]
    stage.reserve(runs[3], 10)
    stage.send(e.Configure(settings(CAP)))
    stage.reserve(runs[4], 200)
    child = stage.start("b", parent=runs[2])
    stage.reserve(child, 300)
    stage.catch_up()
    assert next(views.caps(stage.board, 1))[0].reserved == {"tokens": 510}
    for run in runs:
        stage.finish(run)
    assert not stage.board.caps.reserved


def test_a_cap_that_a_reload_removed_keeps_nothing_of_a_call_that_ends_before_its_review():
    stage = Stage(CAP, slice_size=1)
    *_, last = (stage.start("a") for _ in range(4))
    stage.reserve(last, 10)
    stage.send(e.Configure(settings("")))
    stage.charge(last, 10)
    assert not stage.board.caps.reserved


def test_a_timer_whose_rule_a_reload_removed_does_not_fire_before_its_runs_review():
    stage = Stage("max_lock_hold_seconds = 5", slice_size=1)
    *_, holder = (stage.start("a", writes_to=[f"/{number}"]) for number in range(4))
    stage.queue("b", writes_to=["/3"])
    stage.send(e.Configure(settings("")))
    stage.advance(6000)
    stage.catch_up()
    assert stage.poll(holder).verdict == "go"


def test_timers_that_fall_due_together_fire_in_slices_each_at_its_own_time():
    stage = Stage("lease_seconds = 10", slice_size=2)
    runs = [stage.start("a") for _ in range(5)]
    stage.advance(60_000)
    assert stage.states(*runs).count("done") == 2
    stage.start("b")
    assert stage.states(*runs).count("done") == 2
    assert backlog.is_behind(stage.board)
    stage.catch_up()
    assert [stage.line(run).wall_ms for run in runs] == [10_000] * 5


def test_a_resume_lets_runs_go_a_slice_at_a_time():
    stage = Stage(slice_size=2)
    stage.send(e.Pause(PauseRule("cron")))
    runs = [stage.queue("a", origin="cron") for _ in range(5)]
    stage.send(e.Resume(PauseRule()))
    assert stage.states(*runs) == ["running"] * 2 + ["queued"] * 3
    stage.catch_up()
    assert set(stage.states(*runs)) == {"running"}
