from skilld.kernel import events as e
from tests.support.kernel import Stage


def test_equal_priorities_are_served_in_order_and_never_preempt():
    stage = Stage("slots = 1")
    first, second, third = stage.start("A"), stage.queue("B"), stage.queue("C")
    assert stage.poll(first).verdict == "go"
    stage.finish(first)
    assert stage.states(second, third) == ["running", "queued"]


def test_a_lane_is_preempted_by_its_top_even_with_slots_to_spare():
    stage = Stage()
    low = stage.start("low", priority=20, lane="chat")
    high = stage.queue("high", priority=80, lane="chat")
    stage.advance(60_000)
    assert stage.states(high) == ["queued"], "a lane is never forced"
    assert stage.poll(low).reason == "preempted"
    stage.finish(high)
    assert stage.poll(low).verdict == "go"


def test_nobody_is_disturbed_for_a_waiter_that_could_not_start():
    stage = Stage("slots = 2")
    holder = stage.start("holder", priority=90, writes_to=["/a"])
    low = stage.start("low", priority=10)
    stage.queue("high", priority=80, writes_to=["/a"])
    assert stage.poll(low).verdict == "go"
    stage.release(holder, "/a")
    assert stage.poll(low).reason == "preempted"


def test_a_lock_holder_and_its_descendants_are_not_preempted():
    stage = Stage("slots = 1")
    holder = stage.start("holder", priority=10, writes_to=["/a"])
    stage.queue("high", priority=90)
    assert stage.poll(holder).verdict == "go"
    assert stage.poll(stage.start("child", parent=holder)).verdict == "go"


def test_a_victim_that_takes_a_lock_at_its_checkpoint_is_no_longer_one():
    stage = Stage("slots = 1")
    parent = stage.start("parent", priority=10)
    child = stage.start("child", parent=parent)
    assert stage.acquire(parent, "/a").reason == "calling"
    high = stage.queue("high", priority=90, writes_to=["/a"])
    stage.finish(child)
    assert stage.poll(parent).verdict == "go"
    assert stage.poll(high).reason == "lock"


def test_a_silent_victim_is_borrowed_against_once_and_repays_at_its_checkpoint():
    stage = Stage("slots = 1")
    low = stage.start("low", priority=10)
    first, second = stage.queue("first", priority=90), stage.queue("second", priority=90)
    stage.advance(29_999)
    assert stage.states(first) == ["queued"]
    stage.advance(120_000)
    assert stage.states(low, first, second) == ["running", "running", "queued"]
    assert stage.poll(low).reason == "preempted"
    assert stage.states(second) == ["queued"]


def test_a_person_takes_the_slot_of_whichever_unattended_run_checks_in_first():
    stage = Stage("slots = 3")
    chore, job = stage.start("chore", origin="background"), stage.start("job", origin="cron")
    chat = stage.start("chat", priority=40)
    person = stage.queue("person")
    assert stage.poll(chat).verdict == "go"
    assert stage.poll(job).verdict == stage.poll(chore).verdict == "wait"
    assert stage.states(person, job) == ["running", "running"]


def test_a_run_is_preempted_three_times_at_most():
    stage = Stage("slots = 1")
    low = stage.start("low", priority=10)
    for _ in range(3):
        high = stage.queue("high", priority=90)
        assert stage.poll(low).verdict == "wait"
        stage.finish(high)
    stage.queue("high", priority=90)
    assert stage.poll(low).verdict == "go"


def test_priority_is_lent_along_a_chain_and_leaves_with_the_waiter():
    stage = Stage()
    low = stage.start("low", priority=10, writes_to=["/a"])
    middle = stage.start("middle", priority=20, writes_to=["/b"])
    stage.acquire(middle, "/a")
    high = stage.queue("high", priority=90, writes_to=["/b"])
    assert stage.row(low).effective_priority == 90
    stage.finish(high)
    assert stage.row(low).effective_priority == 20


def test_a_turn_lends_no_priority_to_its_skill():
    stage = Stage()
    skill = stage.start("slow", priority=10, parent=stage.start(None))
    assert stage.row(skill).effective_priority == 10


def test_renicing_a_waiter_lets_it_preempt():
    stage = Stage("slots = 1")
    running, waiter = stage.start("A"), stage.queue("B")
    stage.send(e.Renice(waiter, 51))
    assert stage.poll(running).reason == "preempted"


def test_a_wait_to_start_expires():
    stage = Stage("slots = 1")
    stage.start("A")
    waiter = stage.queue("B")
    stage.advance(30 * 60_000)
    line = stage.line(waiter)
    assert (line.outcome, line.reason, line.wait_ms) == ("refused", "queue_timeout", 1_800_000)


def test_a_stopped_run_that_goes_silent_is_borrowed_against_like_any_other():
    stage = Stage("slots = 1\nstop_grace_seconds = 600")
    stage.charge(stage.start("low", priority=10, max_tokens=1), 2)
    high = stage.queue("high", priority=90)
    stage.advance(30_000)
    assert stage.states(high) == ["running"]
