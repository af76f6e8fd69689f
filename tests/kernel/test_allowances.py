"""The kernel's side of a fleet, with the test playing the other machines."""

import pytest

from skilld.kernel import events as e
from skilld.kernel import views
from tests.support.kernel import Stage, settings

CAP = '[[caps]]\nname = "team"\nper = "day"\nmax_tokens = 1000\n'
SHARED = CAP + 'scope = "fleet"\n[fleet]\nurl = "unix:///unused"\n'
POOL = e.Pool("team", "tokens", "", "day 0000")


def allot(stage, drawn=0, settled=0, elsewhere=0, stranded=0):
    standing = e.Standing("team", "", {"tokens": settled}, {"tokens": elsewhere}, {}, {})
    stage.send(e.Allot({POOL: drawn}, (standing,), {POOL: stranded}, frozenset(), 2))


def spend_until_refused(stage):
    run, spent = stage.start("s"), 0
    while (answer := stage.reserve(run, 10)).verdict == "go":
        stage.charge(run, 10)
        spent += 10
    return spent, answer


def spent(stage):
    return next(views.caps(stage.board, 1))[0].spent["tokens"]


def test_a_call_waits_for_an_allowance_and_gives_back_what_it_did_not_use():
    stage = Stage(SHARED)
    run = stage.start("s")
    assert stage.reserve(run, 100).reason == stage.row(run).reason == "allowance"
    allot(stage, drawn=100)
    assert stage.effects[-1] == e.Woken(run)
    assert stage.reserve(run, 100).verdict == "go"
    stage.charge(run, 30)
    assert [stage.reserve(run, tokens).verdict for tokens in (70, 71)] == ["go", "wait"]


def test_a_call_that_fits_only_in_a_lost_machines_allowance_is_stopped_and_not_kept_waiting():
    stage = Stage(SHARED)
    allot(stage, elsewhere=900, stranded=50)
    run = stage.start("s")
    assert [stage.reserve(run, tokens).verdict for tokens in (50, 51)] == ["wait", "stop"]


@pytest.mark.parametrize(("rule", "expected"), [("stop", 50), ("share", 300), ("allow", 600)])
def test_cut_off_a_machine_spends_what_the_rule_leaves_it(rule, expected):
    stage = Stage(SHARED)
    allot(stage, drawn=50, settled=100, elsewhere=300)
    stage.send(e.CutOff(rule))
    tokens, answer = spend_until_refused(stage)
    assert (tokens, answer.reason) == (expected, "cap_exceeded")
    assert ("cannot be reached" in answer.message) == ("cap_reached" not in stage.alerts())


def test_restarting_in_an_outage_gives_no_new_share():
    stage = Stage(SHARED)
    allot(stage, elsewhere=400)
    stage.send(e.CutOff("share"))
    stage.charge(stage.start("s"), 200)
    stage.crash()
    stage.send(e.CutOff("share"))
    assert spend_until_refused(stage)[0] == 100


def test_a_report_counts_once_however_often_it_comes_and_a_forgetful_one_takes_nothing_back():
    stage = Stage(SHARED)
    stage.charge(stage.start("s"), 100)
    for elsewhere in (400, 400, 0):
        allot(stage, elsewhere=elsewhere)
    assert spent(stage) == 500


def test_a_cap_made_local_again_counts_only_this_machine():
    stage = Stage(SHARED)
    allot(stage, settled=100, elsewhere=400)
    stage.send(e.Configure(settings(CAP)))
    assert spend_until_refused(stage)[0] == 900


def test_observe_mode_waits_for_no_allowance():
    stage = Stage('mode = "observe"\n' + SHARED)
    assert stage.reserve(stage.start("s"), 100).verdict == "go"
