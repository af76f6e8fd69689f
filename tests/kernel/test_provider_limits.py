import pytest

from skilld.kernel import events as e
from skilld.model import Spend
from tests.support.kernel import Stage, settings


def limit(rule, name="account"):
    return f'[[provider_limits]]\nname = "{name}"\n{rule}\n'


ONE_AT_A_TIME = limit("max_in_flight = 1")


def call(stage, run, tokens=0, model="small", provider="acme"):
    reserve = {"tokens": tokens, "billed_tokens": tokens}
    return stage.send(e.Checkpoint(run, reserve=reserve, provider=provider, model=model))


def turned_away(stage, run, retry_after_ms):
    stage.send(e.Charge(run, e.Call(Spend(), provider="acme"), retry_after_ms=retry_after_ms))


def woken(stage):
    effects, stage.effects = stage.effects, []
    return [effect.run for effect in effects if isinstance(effect, e.Woken)]


def test_room_goes_by_priority_whoever_asks_again_first():
    stage = Stage(ONE_AT_A_TIME)
    first, low, high = (stage.start(f"s{p}", priority=p) for p in (50, 10, 90))
    assert [call(stage, run).reason for run in (first, low, high)] == [None, "provider", "provider"]
    woken(stage)
    stage.charge(first, 5)
    assert woken(stage) == [high]
    assert "behind s90" in call(stage, low).message
    assert call(stage, high).verdict == "go"


def test_equals_go_in_the_order_they_asked_however_old_their_runs_are():
    stage = Stage(ONE_AT_A_TIME)
    old, young = stage.start("old"), stage.start("young")
    call(stage, old)
    call(stage, young)
    stage.advance(10)
    stage.charge(old, 5)
    stage.poll(young)
    assert call(stage, young).verdict == "go"
    call(stage, old)
    stage.advance(10)
    stage.charge(young, 5)
    assert (call(stage, young).verdict, call(stage, old).verdict) == ("wait", "go")


def test_tools_overlap_a_call_and_a_tool_ends_the_call_before_it():
    stage = Stage(ONE_AT_A_TIME)
    one, two = stage.start("one"), stage.start("two")
    call(stage, one)
    assert stage.tool(two).verdict == "go"
    stage.tool(one)
    assert call(stage, two).verdict == "go"


def test_a_call_that_waits_for_one_model_does_not_hold_up_another():
    stage = Stage(limit("max_in_flight = 3") + limit('model = "big-*"\nmax_in_flight = 1', "big"))
    one, two, three = stage.start("one"), stage.start("two", priority=90), stage.start("three")
    call(stage, one, model="big-1")
    assert "'big': 1 of 1 calls in flight" in call(stage, two, model="big-2").message
    assert call(stage, three).verdict == "go"


def test_no_sliding_minute_has_more_requests_than_the_limit():
    stage = Stage(limit("max_requests_per_minute = 2"))
    run = stage.start("s")
    call(stage, run)
    stage.advance(30_000)
    call(stage, run)
    stage.advance(30_000)
    assert call(stage, run).verdict == "wait"
    woken(stage)
    stage.advance(1000)
    assert woken(stage) == [run]
    assert [call(stage, run).verdict for _ in range(2)] == ["go", "wait"]


def test_what_a_call_really_used_replaces_its_estimate():
    stage = Stage(limit("max_tokens_per_minute = 1000"))
    run = stage.start("s")
    call(stage, run, 900)
    stage.charge(run, 100)
    assert call(stage, run, 100).verdict == "go"
    stage.charge(run, 850)
    assert "950 of 1,000 tokens a minute" in call(stage, run, 100).message


def test_a_call_larger_than_a_minute_gets_one_to_itself():
    stage = Stage(limit("max_tokens_per_minute = 1000"))
    huge, small = stage.start("huge"), stage.start("small")
    call(stage, small, 10)
    assert call(stage, huge, 5000).verdict == "wait"
    stage.advance(30_000)
    assert call(stage, small, 10).verdict == "wait"
    stage.advance(31_000)
    assert call(stage, huge, 5000).verdict == "go"


@pytest.mark.parametrize(("asked_ms", "paused_ms"), [(3000, 3000), (10**9, 600_000)])
def test_one_retry_after_pauses_every_matching_call(asked_ms, paused_ms):
    stage = Stage(limit('provider = "acme"'))
    one, two = stage.start("one"), stage.start("two", profile="other")
    call(stage, one)
    turned_away(stage, one, asked_ms)
    assert call(stage, one, provider="elsewhere").verdict == "go"
    stage.advance(paused_ms - 1)
    assert call(stage, two).reason == "provider"
    stage.advance(1)
    assert call(stage, two).verdict == "go"


@pytest.mark.parametrize(
    "leave",
    [
        lambda stage, run: stage.send(e.Lose(run)),
        lambda stage, run: stage.send(e.Renew(run, approval=True)),
        lambda stage, run: stage.acquire(run, "/held"),
        lambda stage, run: stage.start("child", parent=run),
    ],
    ids=["lost", "approval", "lock", "child"],
)
def test_a_permit_is_not_held_across_another_wait(leave):
    stage = Stage(ONE_AT_A_TIME)
    one, two = stage.start("one"), stage.start("two", writes_to=["/held"])
    call(stage, one)
    call(stage, two)
    leave(stage, one)
    assert call(stage, two).verdict == "go"


def test_a_waiter_that_does_not_come_loses_its_turn_but_not_its_place():
    stage = Stage(ONE_AT_A_TIME)
    one, silent, last = (stage.start(name) for name in "abc")
    for run in (one, silent, last):
        call(stage, run)
        stage.advance(1)
    stage.charge(one, 1)
    stage.advance(5000)
    assert call(stage, last).verdict == "go"
    call(stage, one)
    call(stage, silent)
    stage.charge(last, 1)
    assert (call(stage, one).verdict, call(stage, silent).verdict) == ("wait", "go")


def test_permits_places_and_pauses_survive_a_restart():
    stage = Stage(ONE_AT_A_TIME)
    one, two, three = (stage.start(name) for name in "abc")
    for run in (one, three, two):
        call(stage, run)
        stage.advance(1)
    stage.crash()
    assert call(stage, three).verdict == "wait"
    turned_away(stage, one, 2000)
    stage.crash()
    assert "2 s more" in call(stage, three).message
    stage.advance(2000)
    assert (call(stage, two).verdict, call(stage, three).verdict) == ("wait", "go")


def test_a_wait_is_shown_and_costs_no_wall_time():
    stage = Stage(ONE_AT_A_TIME)
    one, two = stage.start("one"), stage.start("two", max_wall_seconds=5)
    call(stage, one)
    call(stage, two)
    stage.advance(60_000)
    row = stage.row(two)
    assert (row.reason, row.wall_ms, row.wait_ms) == ("provider", 0, 60_000)
    assert "1 of 1 calls in flight" in row.message


def test_removing_a_limit_lets_its_waiters_go():
    stage = Stage(ONE_AT_A_TIME)
    one, two = stage.start("one"), stage.start("two")
    call(stage, one)
    call(stage, two)
    stage.send(e.Configure(settings("")))
    assert call(stage, two).verdict == "go"


def test_observe_mode_only_records_the_wait():
    stage = Stage('mode = "observe"\n' + ONE_AT_A_TIME)
    runs = stage.start("one"), stage.start("two")
    assert [call(stage, run).verdict for run in runs] == ["go", "go"]
    assert [stage.finish(run).would_wait for run in runs] == [None, "provider"]
