"""Turns, in the kernel's own events. The simulation's audit checks every step."""

from itertools import count

from skilld.kernel import events as e
from skilld.kernel.turns import events as t
from skilld.kernel.turns.state import Place, Skill
from skilld.model import Budget, Manifest, Spend
from tests.support.kernel import Stage

KEYS = map(str, count())


def skill(name, priority=None, writes_to=(), pasted_tokens=None, **budget):
    return Skill(name, Manifest(priority, None, Budget(**budget), writes_to), None, pasted_tokens)


def used(tokens, **fields):
    return t.Used(e.Call(Spend(tokens)), key=next(KEYS), **fields)


def returned(digest):
    return t.Returned(e.Result(digest, digest), key=next(KEYS))


class Agent:
    def __init__(self, stage, name="turn", parent=None, **place):
        self.stage = stage
        self.turn = t.Statement(name, Place(**place), parent=parent and parent.turn)

    def send(self, kind, reports, **fields):
        return self.stage.send(
            kind(turn=self.turn, reports=reports, **{"key": next(KEYS), **fields})
        )

    def model(self, *reports, **fields):
        return self.send(t.AskModel, reports, **fields)

    def tool(self, *reports, **fields):
        return self.send(t.AskTool, reports, tool="shell", **fields)

    def load(self, skill, *reports, **fields):
        return self.tool(*reports, load=skill, **fields)

    def end(self, *reports, **fields):
        return self.send(t.EndTurn, reports, **fields)


def names(answer):
    return [each.name for each in answer.skills]


def lines(stage, *fields):
    return [tuple(getattr(line, f) for f in fields) for line in stage.audit.lines.values()]


def test_a_budget_ends_the_turn_after_one_wrap_up_even_across_a_crash():
    stage = Stage()
    agent = Agent(stage)
    agent.model()
    assert names(agent.load(skill("a", max_tokens=100), used(10))) == ["a"]
    agent.model()
    assert agent.tool(used(150)).reason == "budget_exceeded"
    stage.crash()
    assert [agent.model(key=key).verdict for key in "xxy"] == ["wrap_up", "wrap_up", "stop"]
    agent.end(used(5))
    assert lines(stage, "skill", "tokens", "outcome") == [
        ("a", 155, "budget_exceeded"),
        (None, 10, "ok"),
    ]


def test_a_turn_that_has_done_nothing_has_nothing_to_wrap_up():
    agent = Agent(Stage())
    pasted = t.Loaded(skill("a", pasted_tokens=5, max_model_calls=0))
    assert agent.model(pasted).verdict == "stop"


def test_a_retry_after_a_load_is_not_charged_to_the_new_skill_as_well():
    stage = Stage()
    agent, usage = Agent(stage), used(10)
    agent.model()
    for _ in range(2):
        agent.load(skill("a"), usage, key="once")
    agent.end()
    assert lines(stage, "skill", "tokens", "tool_calls") == [("a", 0, 0), (None, 10, 1)]


def test_late_usage_goes_to_the_run_that_made_the_call_and_counts_no_other():
    stage = Stage()
    agent = Agent(stage)
    agent.model(key="first")
    agent.load(skill("a"))
    agent.model(key="second")
    agent.model(key="third")
    calls = (e.Call(Spend(output_tokens=n), False, True) for n in (1, 10, 100))
    keys = ("first", "second", "third")
    agent.end(*(t.Used(call, key, key=key) for call, key in zip(calls, keys, strict=True)))
    assert lines(stage, "skill", "tokens", "model_calls") == [("a", 110, 2), (None, 1, 1)]


def test_a_stale_list_revives_no_finished_skill():
    agent = Agent(Stage())
    agent.load(skill("a"))
    agent.turn.skills = (skill("a"),)
    assert names(agent.model(t.Done())) == names(agent.tool()) == []


def test_a_daemon_that_has_lost_everything_admits_the_turn_with_its_skills_and_their_locks():
    stage = Stage()
    agent = Agent(stage)
    agent.turn.skills = (skill("a", writes_to=("/roster",)),)
    assert names(agent.model()) == ["a"]
    assert stage.admit("b", writes_to=["/roster"]).reason == "lock"


def test_spend_during_an_outage_counts_against_the_budget():
    agent = Agent(Stage())
    answer = agent.model(t.Loaded(skill("a", max_tokens=1000)), used(5000))
    assert (answer.verdict, answer.reason) == ("wrap_up", "budget_exceeded")


def test_it_counts_even_if_the_skill_must_first_wait_for_a_slot():
    stage = Stage("slots = 1")
    other, agent = stage.start("other"), Agent(stage)
    assert agent.model(t.Loaded(skill("a", max_tokens=1000)), used(5000)).reason == "slot"
    stage.finish(other)
    assert agent.model().reason == "budget_exceeded"


def test_keys_are_still_journaled_after_a_turn_that_the_daemon_never_saw():
    stage = Stage()
    Agent(stage).end(used(10), t="then")
    run = stage.start("a")
    stage.charge(run, 5, key="once")
    stage.crash()
    stage.charge(run, 5, key="once")
    assert stage.finish(run).tokens == 5


def test_a_turn_that_the_daemon_never_saw_is_split_as_if_live_and_waits_for_nothing():
    stage = Stage('slots = 1\n[[caps]]\nname = "all"\nper = "day"\nmax_tokens = 1000')
    stage.start("holder", writes_to=["/roster"])
    pasted = (t.Loaded(skill(name, writes_to=("/roster",), pasted_tokens=0)) for name in "ab")
    reports = (*(t.Loaded(each.skill, key=next(KEYS)) for each in pasted), used(1000))
    for _ in range(2):
        Agent(stage, job="nightly").end(*reports, t="then")
    assert lines(stage, "skill", "tokens", "source", "job", "t") == [
        ("b", 500, "spool", "nightly", "then"),
        ("a", 500, "spool", "nightly", "then"),
        (None, 0, "spool", "nightly", "then"),
    ]
    assert stage.admit("next").reason == "cap_exceeded"


def test_a_deferred_skill_is_offered_when_the_active_one_is_done_or_in_the_next_turn():
    stage = Stage()
    agent = Agent(stage, lane="chat")
    agent.load(skill("urgent", 90))
    refusal = agent.load(skill("idle", 10))
    assert (refusal.verdict, refusal.reason, refusal.deferred) == ("refuse", "deferred", ("idle",))
    assert '"idle" was deferred' in agent.model(t.Done()).notes[0]
    assert agent.model().notes == ()
    agent.load(skill("urgent", 90))
    agent.load(skill("idle", 10))
    assert '"idle" was deferred' in Agent(stage, "next", lane="chat").model().notes[0]


def test_a_new_turn_ends_the_earlier_one_and_only_a_later_round_comes_back():
    stage = Stage()
    first = Agent(stage, "first", lane="chat")
    first.model()
    Agent(stage, "second", lane="chat").model()
    assert lines(stage, "outcome") == [("cancelled",)]
    assert first.model().verdict == "over"
    first.turn.round = 1
    assert first.model().verdict == "go"


def test_rounds_that_another_hook_forces_share_one_budget():
    agent, verdicts = Agent(Stage()), []
    agent.load(skill("a", max_model_calls=3))
    for agent.turn.round in range(5):
        verdicts.append(agent.model().verdict)
        agent.end()
    assert verdicts == ["go", "go", "go", "wrap_up", "stop"]


def test_a_lost_turn_goes_on_with_what_is_left_of_its_budget():
    stage = Stage()
    agent = Agent(stage)
    root = agent.model().run
    agent.load(skill("a", max_wall_seconds=10))
    stage.advance(8000)
    stage.send(e.Lose(root))
    assert agent.model().verdict == "go"
    stage.advance(2001)
    assert agent.tool().budget_field == "wall_ms"


def test_a_stopped_call_is_to_be_interrupted_when_the_grace_ends():
    stage = Stage("stop_grace_seconds = 5")
    agent = Agent(stage)
    agent.load(skill("a", max_wall_seconds=3))
    agent.model()
    flags = []
    for _ in range(2):
        stage.advance(4500)
        flags.append(agent.send(t.PollTurn, ()).interrupt)
    assert flags == [False, True]


def test_a_return_spends_on_the_earlier_skill_and_keeps_the_later_one_s_lock():
    stage = Stage()
    agent, later = Agent(stage), skill("b", writes_to=("/roster",), max_tokens=100)
    agent.load(skill("a"))
    agent.load(later)
    assert names(agent.load(skill("a"), used(60), returned("new"))) == ["a"]
    assert stage.admit("other", writes_to=["/roster"]).reason == "lock"
    assert agent.load(later, used(7), returned("newer")).verdict == "go"
    assert agent.tool(used(60)).reason == "budget_exceeded"
    agent.end()
    assert lines(stage, "skill", "tokens")[:3] == [("b", 60), ("b", 60), ("a", 7)]


def test_a_skill_that_was_declared_done_gets_a_whole_budget_next_time():
    agent = Agent(Stage())
    for _ in range(30):
        assert agent.load(skill("a", max_tokens=100)).verdict == "go"
        assert agent.tool(used(60), t.Done()).verdict == "go"


def test_a_subagent_is_a_child_that_shares_the_slot_the_budget_and_the_owner():
    stage = Stage("slots = 1")
    parent = Agent(stage, "parent", lane="chat", host="h", job="nightly", project="/repo")
    parent.load(skill("a", max_tokens=100))
    child = Agent(stage, "child", parent)
    assert names(child.load(skill("a"))) == []
    assert parent.tool().verdict == "go"
    assert child.tool(used(101)).reason == "budget_exceeded"
    child.end()
    assert parent.model().verdict == "wrap_up"
    assert lines(stage, "host", "job", "conversation", "project") == [
        ("h", "nightly", "chat", "/repo")
    ]


def test_a_subagent_brings_back_the_parent_that_the_daemon_lacks():
    stage = Stage("slots = 1")
    parent = Agent(stage, "parent")
    parent.turn.skills = (skill("a", max_tokens=100),)
    assert Agent(stage, "child", parent).tool(used(101)).reason == "budget_exceeded"


def test_a_parent_that_calls_its_model_lets_go_of_a_subagent_whose_end_never_came():
    stage = Stage()
    parent = Agent(stage, "parent")
    parent.model()
    child = Agent(stage, "child", parent)
    child.model()
    assert parent.model().verdict == "go"
    assert stage.board.runs[child.model().run].detached


def test_a_fork_in_the_background_takes_over_its_skill_s_locks():
    stage = Stage()
    parent = Agent(stage, "parent")
    parent.load(skill("a", writes_to=("/roster",)))
    fork = Agent(stage, "fork", parent, detached=True, fork=True)
    fork.send(t.PollTurn, ())
    parent.end()
    assert fork.model().verdict == "go"
    assert stage.admit("other", writes_to=["/roster"]).reason == "lock"


def test_a_skill_that_is_stopped_in_its_fork_ends_with_it_and_the_turn_goes_on():
    stage = Stage()
    parent = Agent(stage, "parent")
    parent.load(skill("a", max_tokens=1000))
    fork = Agent(stage, "fork", parent, fork=True)
    fork.model()
    assert fork.model(used(2000)).verdict == "wrap_up"
    assert parent.send(t.PollTurn, ()).verdict == "go"
    fork.end()
    answer = parent.model()
    assert (answer.verdict, answer.skills) == ("go", ())


def test_agents_that_start_agents_are_cut_at_the_depth_limit():
    stage, caller, reasons = Stage("max_depth = 3"), None, []
    for level in range(4):
        answer = Agent(stage, str(level), lane=f"lane {level}", caller=caller).model()
        caller = answer.run
        reasons.append(answer.reason)
    assert reasons == [None, None, None, "too_deep"]


def test_an_answer_says_when_a_limit_is_near_enough_to_need_prompt_usage():
    agent = Agent(Stage())
    assert not agent.model().near_limit
    assert not agent.load(skill("a", max_tokens=1_000_000)).near_limit
    agent.model()
    assert agent.model(used(960_000)).near_limit


def test_a_poll_says_when_a_budget_has_no_model_call_left():
    agent = Agent(Stage())
    agent.load(skill("a", max_model_calls=1))
    assert not agent.send(t.PollTurn, ()).out_of_calls
    agent.model()
    assert agent.send(t.PollTurn, ()).out_of_calls
