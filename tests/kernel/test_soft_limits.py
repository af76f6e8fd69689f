"""Jobs, holds, pauses, subscription windows, and what the operator is told of them."""

from skilld.kernel import events as e
from skilld.model import PauseRule, Spend
from tests.support.kernel import Stage

HOLD = 'slots = 1\norigins.cron = {on_budget = "hold", hold_seconds = 60}'


def tick(stage, tokens=0, outcome="ok", **options):
    """One run of a job, whose work is done by a skill."""
    root = stage.admit(None, origin="cron", job="nightly")
    if root.verdict == "go":
        run = stage.load("a", root.run, **options).run
        stage.charge(run, tokens)
        stage.finish(run)
        stage.finish(root.run, outcome=outcome)
    return root.reason


def test_a_job_s_budget_covers_all_that_it_calls_and_its_own_name_beats_a_glob():
    stage = Stage(
        "jobs.nightly.budget = {max_tokens = 100}\n"
        'jobs."n*".budget = {max_tokens = 5, max_tool_calls = 9}'
    )
    root = stage.start(None, job="nightly")
    assert stage.row(root).limits == {"tokens": 100, "tool_calls": 9}
    assert stage.charge(stage.start("a", parent=root, lane="sub"), 101).reason == "budget_exceeded"
    assert len(stage.told("run_stopped")) == 1


def test_a_stopped_skill_of_a_job_is_told_with_the_job_the_cost_and_the_command():
    stage = Stage()
    tick(stage, 150, max_tokens=100)
    (alert,) = stage.told("run_stopped")
    assert alert.message == (
        "The job nightly (profile default) was stopped. a has used 150 tokens, and its budget is "
        "100 tokens. It has cost 150 billed tokens. `skilld why r-2` tells more."
    )
    assert alert.details.items() >= {"skill": "a", "reason": "budget_exceeded"}.items()


def test_a_slow_job_skips_the_ticks_that_arrive_meanwhile():
    stage = Stage('jobs."*".overlap = "skip"')
    slow = stage.start(None, job="nightly")
    stage.crash()
    assert [tick(stage) for _ in range(4)] == ["overlap"] * 4
    stage.start(None, job="nightly", profile="other")
    stage.finish(slow)
    assert (tick(stage), stage.alerts()) == (None, [])


def test_a_job_that_fails_all_night_is_told_of_once_and_a_success_starts_the_count_again():
    stage = Stage()
    for outcome in ("error", "error", "ok", "error", "error"):
        tick(stage, outcome=outcome)
    assert stage.alerts() == []
    stage.crash()
    for _ in range(14):
        tick(stage, 150, max_tokens=100)
    assert [alert.details["failures"] for alert in stage.told("job_failing")] == [3]


def test_a_job_is_paused_after_its_failures_until_it_is_resumed():
    stage = Stage("jobs.nightly.pause_after_failures = 2")
    assert [tick(stage, outcome="error") for _ in range(3)] == [None, None, "paused"]
    assert "skilld resume --job nightly" in stage.told("job_failing")[0].message
    stage.send(e.Resume(PauseRule(job="nightly")))
    assert tick(stage) is None


def test_the_model_hears_once_when_most_of_a_budget_is_gone():
    stage = Stage()
    run = stage.start("a", max_tokens=100)
    warnings = [stage.charge(run, tokens).warning for tokens in (79, 1, 1)]
    assert warnings == [
        None,
        "a has used 80 tokens of its 100 tokens. Finish the most important part now.",
        None,
    ]


def test_a_held_run_frees_its_slot_survives_a_crash_and_goes_on_when_extended():
    stage = Stage(HOLD)
    root = stage.start(None, origin="cron")
    run = stage.load("a", root, max_tokens=100).run
    assert stage.charge(run, 150).verdict == "go"
    assert stage.tool(run).reason == "held"
    stage.finish(stage.start("other"))
    stage.crash()
    stage.send(e.Extend(root, {"tokens": 10}))
    assert stage.tool(run).reason == "held"
    stage.send(e.Extend(root, {"tokens": 100}))
    assert stage.tool(run).verdict == "go"
    assert (stage.finish(run).outcome, stage.line(run).tool_calls) == ("ok", 1)
    assert f"skilld extend {run} --tokens" in stage.told("run_held")[0].message
    assert stage.alerts() == ["run_held"]


def test_a_held_run_that_nobody_extends_is_stopped():
    stage = Stage(HOLD)
    run = stage.start("a", origin="cron", max_tool_calls=0)
    assert stage.tool(run).reason == "held"
    stage.advance(60_000)
    assert stage.tool(run).reason == "budget_exceeded"
    assert stage.alerts() == ["run_held", "run_stopped"]


def test_a_pause_holds_matching_work_survives_a_crash_and_keeps_nobody_else_waiting():
    stage = Stage("slots = 1")
    live = stage.start("a", origin="cron")
    stage.send(e.Pause(PauseRule("cron")))
    new = stage.queue("b", origin="cron", writes_to=["/x"])
    stage.crash()
    assert stage.tool(live).reason == stage.poll(new).reason == "paused"
    stage.finish(stage.start("c", origin="background", writes_to=["/x"]))
    stage.send(e.Resume(PauseRule()))
    assert stage.tool(live).verdict == "go"
    assert stage.poll(new).reason == "slot"


def test_a_reserve_keeps_the_end_of_a_window_for_people_until_it_resets():
    stage = Stage('quota_reserves = [{provider = "acme", origin = ["cron"], above_percent = 70}]')
    cron, person = stage.start("a", origin="cron"), stage.start("b")

    def ask(run, provider="acme"):
        return stage.send(e.Checkpoint(run, reserve={}, provider=provider)).reason

    stage.send(e.Quota("acme", "5h", 70, 60_000))
    assert ask(cron) is None
    stage.send(e.Quota("acme", "5h", 75, 60_000))
    assert (ask(cron, "other"), ask(cron), ask(person)) == (None, "quota", None)
    stage.crash()
    stage.advance(59_999)
    assert ask(cron) == "quota"
    stage.advance(1)
    assert ask(cron) is None


def test_a_window_also_resets_while_the_machine_sleeps():
    stage = Stage("quota_reserves = [{above_percent = 70}]")
    run = stage.start("a")
    stage.send(e.Quota("acme", "5h", 75, 60_000))
    assert stage.send(e.Checkpoint(run, reserve={}, provider="acme")).reason == "quota"
    stage.send(e.RealTime(60_000))
    assert stage.states(run) == ["running"]


def test_two_agents_that_answer_each_other_are_told_of_once():
    stage = Stage()
    for _ in range(132):
        stage.finish(stage.start(None, lane="chat"))
        stage.advance(5000)
    assert [alert.details["reason"] for alert in stage.told("unusual_spend")] == ["conversation"]


def test_a_cache_that_has_stopped_hitting_is_told_of_once():
    stage, told = Stage(), []
    run = stage.start(None)
    for cached in (0, 0, 0, 149_000, 0, 149_000, 0, 0, 0, 0):
        spend = Spend(input_tokens=150_000 - cached, cache_read_tokens=cached)
        stage.send(e.Charge(run, e.Call(spend, False, True)))
        told.append(len(stage.told("unusual_spend")))
    assert told == [0] * 8 + [1, 1]


def test_a_job_s_run_at_three_times_its_median_is_told_of():
    stage = Stage()
    for tokens in (100, 90, 1000, 299):
        tick(stage, tokens)
    assert stage.alerts() == []
    tick(stage, 600)
    assert "3 times its usual 200 billed tokens" in stage.told("unusual_spend")[0].message


def test_a_person_gets_an_overdraft_even_when_every_run_is_immune_to_preemption():
    stage = Stage("slots = 2\noverdraft_after_seconds = 5")
    for path in ("/a", "/b"):
        stage.start("cron", origin="cron", writes_to=[path])
    people = [stage.queue(None) for _ in range(3)]
    stage.advance(60_000)
    assert stage.states(*people) == ["running", "running", "queued"]


def test_the_wait_for_a_lock_is_recorded_even_if_the_load_is_then_deferred():
    stage = Stage()
    stage.start("a", writes_to=["/roster"])
    turn = stage.start(None)
    stage.load("b", turn, writes_to=["/roster"])
    stage.advance(30_000)
    assert stage.finish(turn).lock_wait_ms == 30_000
