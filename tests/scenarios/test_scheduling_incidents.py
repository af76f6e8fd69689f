"""What went wrong for operators of other agent hosts, and the right result."""

from skilld.kernel.queue import AGING_MS_PER_POINT
from tests.support.daemon import eventually
from tests.support.kernel import Stage


def test_a_skill_that_delegates_to_itself_is_refused_at_the_first_reentry():
    stage = Stage()
    first = stage.start("A")
    again = stage.admit("A", parent=first, lane="subagent")
    assert (again.verdict, again.reason, again.cycle) == ("stop", "cycle", ("A", "A"))
    assert stage.line(again.run).outcome == "cycle"
    assert stage.poll(first).verdict == "go"


def test_a_child_gets_its_parents_only_slot_and_its_lock():
    stage = Stage("slots = 1")
    parent = stage.start("P", writes_to=["/notes"])
    stranger = stage.queue("S", priority=100)
    child = stage.start("C", parent=parent, writes_to=["/notes"])
    assert stage.finish(child).outcome == "ok"
    assert stage.states(parent, stranger) == ["running", "queued"]
    assert stage.finish(parent).outcome == "ok"


def test_a_person_starts_at_the_next_checkpoint_of_a_cron_backlog():
    stage = Stage("slots = 2")
    older = stage.start("job", origin="cron")
    stage.advance(1)
    newer = stage.start("job", origin="cron")
    backlog = [stage.queue("job", origin="cron") for _ in range(20)]
    assert stage.tool(newer).verdict == "go"
    person = stage.queue(None)

    assert stage.tool(older).reason == "preempted"
    assert stage.poll(person).verdict == "go"
    assert stage.tool(newer).verdict == "go"
    stage.finish(person)

    assert stage.tool(older).verdict == "go"
    assert set(stage.states(*backlog)) == {"queued"}
    line = stage.finish(older)
    assert (line.tool_calls, line.preemptions) == (1, 1)


def test_background_work_runs_within_its_bound_and_preempts_nobody():
    stage = Stage("slots = 1")
    current = stage.start(None)
    background = stage.queue("tidy", origin="background")
    while stage.states(background) == ["queued"]:
        following = stage.queue(None)
        stage.advance(20_000)
        assert stage.tool(current).verdict == "go"
        stage.finish(current)
        current = following
    assert stage.states(background) == ["running"]
    assert 0 <= stage.now_ms - (50 - 10) * AGING_MS_PER_POINT <= 20_000


def test_a_dead_tied_holders_lock_frees_at_once_and_its_late_release_frees_nothing(sandbox):
    sandbox.skill("writer", "writes_to: [notes]")
    wire, doomed = sandbox.serve(), sandbox.connect()
    dead = doomed.call("admit", skill="writer", tied=True)["run"]
    waiting = wire.send("admit", skill="writer", wait_ms=30_000)
    eventually(lambda: len(wire.call("status")["runs"]) == 2)
    doomed.close()

    heir = wire.result(waiting)
    assert heir["verdict"] == "go"
    assert "half written" in heir["warning"]
    assert wire.call("release", run=dead, paths=["notes"])["state"] == "done"
    assert wire.call("admit", skill="writer")["reason"] == "lock"


def test_a_silent_holders_lock_frees_after_one_lease():
    stage = Stage("lease_seconds = 120")
    silent = stage.start("writer", writes_to=["/notes"])
    stage.charge(silent, 40)
    stage.advance(60_000)
    heir = stage.queue("writer", writes_to=["/notes"])
    stage.advance(59_999)
    assert stage.states(heir) == ["queued"]
    stage.advance(1)
    assert stage.states(heir) == ["running"]
    assert (stage.line(silent).outcome, stage.line(silent).tokens) == ("lost", 40)
