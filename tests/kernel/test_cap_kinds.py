"""Caps on what people cap: conversations, jobs, models, rolling windows and calls."""

import pytest

from skilld.kernel import events as e
from skilld.kernel import views
from skilld.model import Spend
from tests.support.kernel import Stage, settings

HOUR = 3600
NOON = 1_800_000_000


def capped(*keys, per="day"):
    stage = Stage("\n".join(("[[caps]]", 'name = "cap"', f'per = "{per}"', *keys)))
    stage.set_time(NOON)
    return stage


def spend(stage, tokens, **place):
    """Returns why the run was refused, if it was."""
    answer = stage.admit("a", **place)
    if answer.verdict == "go":
        stage.charge(answer.run, tokens)
        stage.finish(answer.run)
    return answer.reason


def call(stage, run, model, tokens=0):
    answer = stage.send(e.Checkpoint(run, reserve={}, provider="acme", model=model))
    if answer.verdict == "go":
        stage.send(e.Charge(run, e.Call(Spend(tokens), model=model, provider="acme")))
    return answer.reason


@pytest.mark.parametrize("each", ["conversation", "job", "project", "host"])
def test_each_owner_has_an_account_of_its_own(each):
    stage = capped(f'each = "{each}"', "max_tokens = 100")
    reasons = [spend(stage, 100, **{each: name}) for name in "aab"]
    assert reasons == [None, "cap_exceeded", None]


def test_a_subagent_draws_on_its_conversation():
    stage = capped('each = "conversation"', "max_tokens = 100")
    spend(stage, 100, parent=stage.start(None, lane="chat"), lane="chat/sub")
    assert stage.admit(None, lane="chat").reason == "cap_exceeded"


def test_a_filter_takes_a_list_and_a_project_its_path_or_its_name():
    stage = capped('origin = ["cron", "background"]', 'project = ["/a/*", "b"]', "max_tokens = 0")
    places = [("cron", "/a/x"), ("background", "/x/b"), ("cron", "/c"), ("interactive", "/a/x")]
    reasons = [spend(stage, 0, origin=origin, project=path) for origin, path in places]
    assert reasons == ["cap_exceeded", "cap_exceeded", None, None]


def test_a_cap_on_one_model_leaves_the_others_alone():
    stage = capped('model = "opus*"', 'provider = "acme"', "max_tokens = 100")
    run = stage.start("a")
    assert [call(stage, run, model, 100) for model in ("haiku", "opus-5", "haiku")] == [None] * 3
    assert stage.tool(run).verdict == stage.admit("b").verdict == "go"
    assert call(stage, run, "opus-5") == "cap_exceeded"


def test_model_calls_are_capped_as_they_are_permitted():
    stage = capped("max_model_calls = 2")
    run = stage.start("a")
    assert [call(stage, run, "any") for _ in range(3)] == [None, None, "cap_exceeded"]


def test_a_cap_that_only_warns_stops_nothing():
    stage = capped("max_tokens = 100", 'action = "warn"')
    assert [spend(stage, 90) for _ in range(3)] == [None] * 3
    assert stage.alerts() == ["cap_warning", "cap_reached"]


def test_a_rolling_window_forgets_each_spend_a_little_after_its_length_and_survives_a_crash():
    stage = capped("max_tokens = 100", per="5h")
    spend(stage, 60)
    stage.set_time(NOON + 2 * HOUR)
    spend(stage, 40)
    stage.crash()
    spent = []
    for hours in (4.99, 5.26, 6.99, 7.26):
        stage.set_time(NOON + hours * HOUR)
        spent.append(next(views.caps(stage.board, 1))[0].spent["tokens"])
    assert spent == [100, 40, 40, 0]


def test_a_rolling_window_stays_small_and_a_raise_or_a_reset_lasts_for_its_length():
    stage = capped("max_tokens = 1000", per="1h")
    for minute in range(300):
        stage.set_time(NOON + minute * 60)
        spend(stage, 1)
    (account,) = stage.board.caps.accounts.values()
    assert len(account.buckets) <= 21
    stage.send(e.AdjustCap("cap", reset=True, extra={"tokens": 50}))
    assert next(views.caps(stage.board, 1))[0].left == {"tokens": 1050}
    stage.set_time(NOON + 7 * HOUR)
    assert next(views.caps(stage.board, 1))[0].left == {"tokens": 1000}


@pytest.mark.parametrize("per", ["5", "fortnight", "90d"])
def test_a_period_that_is_none_is_refused_with_what_would_do(per):
    with pytest.raises(ValueError, match="such as 5h"):
        settings(f'caps = [{{name = "cap", per = "{per}", max_tokens = 1}}]')


def test_a_queued_run_that_a_cap_ends_in_its_checkpoint_does_not_come_back_after_a_crash():
    stage = Stage(
        'slots = 1\n[[caps]]\nname = "all"\nper = "day"\nmax_tokens = 100\n'
        '[[caps]]\nname = "large"\nper = "day"\nmodel = "large"\nmax_tokens = 100\n'
    )
    holder, queued = stage.start("a"), stage.queue("b")
    stage.charge(holder, 100)
    assert stage.reserve(queued, 10).reason == "cap_exceeded"
    stage.crash()
    assert list(stage.board.runs) == [holder]
