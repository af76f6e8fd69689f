from skilld.kernel import events as e
from skilld.kernel import views
from tests.support.kernel import Stage


def capped(more=""):
    return Stage(f'[[caps]]\nname = "cap"\nper = "day"\nmax_tokens = 100\n{more}')


def spend(stage, skill, tokens, **options):
    run = stage.start(skill, **options)
    stage.charge(run, tokens)
    return stage.finish(run)


def test_each_gives_every_value_its_own_account():
    stage = capped('each = "profile"')
    spend(stage, "A", 100, profile="one")
    assert stage.admit("A", profile="one").reason == "cap_exceeded"
    assert stage.admit("A", profile="two").verdict == "go"


def test_delegation_does_not_escape_a_skills_cap():
    stage = capped('skill = "blog-*"')
    assert spend(stage, "helper", 500).outcome == "ok"
    assert spend(stage, "helper", 101, parent=stage.start("blog-post")).reason == "cap_exceeded"


def test_a_reservation_larger_than_the_unspent_room_is_a_stop():
    stage = capped()
    spend(stage, "A", 60)
    assert stage.reserve(stage.start("A"), 41).reason == "cap_exceeded"
    assert stage.reserve(stage.start("A"), 40).verdict == "go"


def test_a_clock_set_back_does_not_hand_out_a_window_twice():
    stage = capped()
    spend(stage, "A", 100)
    stage.turn_calendar(1)
    assert spend(stage, "A", 10).outcome == "ok"
    stage.turn_calendar(-1)
    assert stage.admit("A").reason == "cap_exceeded"


def test_each_alert_fires_once_even_across_a_crash_and_again_after_a_reset():
    stage = capped()
    for tokens in (79, 1, 5):
        spend(stage, "A", tokens)
    stage.crash()
    for tokens in (5, 10):
        spend(stage, "A", tokens)
    stage.admit("A")
    assert stage.alerts() == ["cap_warning", "cap_reached", "run_stopped"]
    stage.send(e.AdjustCap("cap", reset=True))
    spend(stage, "A", 80)
    assert stage.alerts()[3:] == ["cap_warning"]


def test_a_reservation_outlasts_its_window():
    stage = capped()
    stage.reserve(stage.start("A"), 70)
    stage.turn_calendar(1)
    assert next(views.caps(stage.board, 1))[0].left == {"tokens": 30}


def test_runs_that_were_queued_when_a_cap_was_spent_do_not_go():
    stage = Stage('slots = 1\n[[caps]]\nname = "cap"\nper = "day"\nmax_tokens = 100')
    first, second = stage.start("A"), stage.queue("A")
    stage.charge(first, 100)
    assert stage.tool(first).verdict == "go"
    stage.finish(first)
    assert stage.poll(second).reason == "cap_exceeded"
