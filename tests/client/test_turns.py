"""`client.turn()` against the real daemon."""

import json
import signal
import threading

import pytest

from skilld.client import AsyncClient, Client, Turn, link
from tests.client.conftest import options_for
from tests.support.daemon import eventually

USAGE = {"prompt_tokens": 1000, "completion_tokens": 50}


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def agent(sandbox, warnings):
    with Client(**{**options_for(sandbox), "warn": warnings.append}) as client:
        yield client


def lines(sandbox, *fields):
    return [tuple(line.get(field) for field in fields) for line in sandbox.ledger()]


def requests(sandbox):
    rows = sandbox.scrape().splitlines()
    counts = [row for row in rows if row.startswith("skilld_request") and "_count{" in row]
    return sum(float(row.split()[-1]) for row in counts if "turn." in row)


def test_a_step_costs_two_round_trips(sandbox, agent):
    sandbox.serve(metrics=True)
    with agent.turn() as turn:
        for step in "abcde":
            turn.before_model()
            turn.after_model(USAGE)
            turn.before_tool("shell")
            turn.after_tool("shell", step, step)
    assert requests(sandbox) == 5 * 2 + 1
    assert lines(sandbox, "model_calls", "tool_calls", "output_tokens") == [(5, 5, 250)]


def test_a_turn_can_be_kept_as_json_between_short_processes(sandbox, agent):
    sandbox.skill("a", "budget: {max_tool_calls: 1}")
    sandbox.serve()
    stored = json.dumps(agent.turn().state)

    def hook(action):
        nonlocal stored
        own = link.Link(str(sandbox.socket), str(sandbox.state), 20)
        turn = Turn(own, json.loads(stored), renews=False)
        decision = action(turn)
        stored = json.dumps(turn.state)
        link.close_all(turn._connections)
        own.drop_spares()
        return decision and decision.verdict

    assert hook(lambda turn: turn.before_tool("view", load="a")) == "go"
    assert [hook(lambda turn: turn.before_tool("shell")) for _ in range(2)] == ["go", "stop"]
    assert [hook(Turn.before_model) for _ in range(2)] == ["wrap_up", "stop"]
    hook(Turn.end)
    assert lines(sandbox, "skill", "outcome") == [("a", "budget_exceeded"), (None, "ok")]


def test_loads_wait_are_deferred_and_are_offered_again(sandbox, agent):
    sandbox.skill("urgent", "priority: 90\nwrites_to: [roster]")
    idle = sandbox.skill("idle", "priority: 10")
    daemon = sandbox.serve()
    holder = daemon.call("admit", skill="urgent")["run"]
    with agent.turn() as turn:
        assert turn.before_tool("view", load="urgent", wait=False).reason == "lock"
        assert turn.poll(idle=True, wait=lambda _: False).reason == "lock"
        finish = threading.Thread(target=daemon.call, args=["finish"], kwargs={"run": holder})
        finish.start()
        assert turn.before_tool("view", load="urgent").verdict == "go"
        finish.join()
        refusal = turn.before_tool("read", load_path=str(idle))
        assert (refusal.verdict, turn.skills, turn.deferred) == ("refuse", ["urgent"], ["idle"])
        assert turn.skill_done() == "urgent"
        assert '"idle"' in turn.before_model().text
        assert turn.before_tool("read", load_path=str(idle.with_name("notes.md"))).verdict == "go"
        assert turn.skills == []


def test_a_line_says_whose_work_it_was(sandbox, agent, monkeypatch):
    (sandbox.home / "repo/.git").mkdir(parents=True)
    monkeypatch.setenv("SKILLD_JOB", "nightly")
    monkeypatch.setenv("SKILLD_ORIGIN", "cron")
    sandbox.serve()
    with agent.turn(lane="hermes:1", workdir=sandbox.home / "repo/src") as turn:
        turn.before_model()
        with agent.turn(parent=turn, lane="hermes:1/sub") as subagent:
            subagent.before_model()
            subagent.after_model(USAGE, provider="acme")
    whose = ("hermes", "nightly", "hermes:1", str(sandbox.home / "repo"), "cron")
    fields = ("host", "job", "conversation", "project", "origin", "provider")
    assert lines(sandbox, *fields) == [(*whose, "acme"), (*whose, None)]


def test_spend_during_an_outage_stops_the_turn_once_the_daemon_is_back(sandbox, agent, warnings):
    sandbox.skill("a", "budget: {max_tokens: 1000}")
    with agent.turn() as turn:
        assert turn.before_tool("view", load="a").verdict == turn.before_model().verdict == "go"
        turn.after_model(tokens=5000)
        sandbox.serve()
        assert turn.before_tool("shell").reason == "budget_exceeded"
    assert lines(sandbox, "skill", "tokens", "tool_calls") == [("a", 5000, 0), (None, 0, 1)]
    assert len(warnings) == 1


def test_a_long_outage_is_spooled_as_it_goes_and_counted_once(sandbox, agent):
    with agent.turn() as turn:
        for _ in range(120):
            turn.after_model(tokens=1)
        assert len(list(sandbox.state.glob("spool/*"))) == 2
        sandbox.serve()
        turn.before_model()
    eventually(lambda: not list(sandbox.state.glob("spool/*")))
    assert sum(line["tokens"] for line in sandbox.ledger()) == 120


def test_a_turn_that_ends_while_the_daemon_restarts_is_finished_as_ok(sandbox, agent):
    sandbox.skill("a", "writes_to: [roster]")
    sandbox.serve()
    with agent.turn() as turn:
        turn.before_tool("view", load="a")
        sandbox.stop(signal.SIGKILL)
        turn.after_model(tokens=7)
    sandbox.serve()
    eventually(lambda: not list(sandbox.state.glob("spool/*")))
    assert [line["outcome"] for line in sandbox.ledger()] == ["ok"] * len(sandbox.ledger())
    assert ("a", "ok") in lines(sandbox, "skill", "outcome")
    assert sum(line["tokens"] for line in sandbox.ledger()) == 7


def test_a_waiting_turn_sits_out_a_restart_but_not_a_long_outage(sandbox, agent, monkeypatch):
    sandbox.skill("a", "writes_to: [roster]")
    sandbox.serve().call("admit", skill="a")
    monkeypatch.setattr(link, "RESTART_SECONDS", 600)
    with agent.turn() as turn:

        def ask():
            return turn.before_tool("view", load="a", key="load", wait=False)

        assert ask().reason == "lock"
        sandbox.stop(signal.SIGKILL)
        assert ask().verdict == "wait"
        sandbox.serve()
        assert ask().reason == "lock"
        sandbox.stop(signal.SIGKILL)
        monkeypatch.setattr(link, "RESTART_SECONDS", 0)
        assert ask().verdict == "go"


def test_failing_closed_is_opt_in_and_makes_no_wrap_up_call(sandbox):
    with Client(**options_for(sandbox), fail_closed=True) as client, client.turn() as turn:
        decision = turn.before_model()
    assert (decision.verdict, decision.reason) == ("stop", "unavailable")
    assert "skilld serve" in decision.marker


def test_usage_that_cannot_be_read_is_estimated_and_spoils_nothing(sandbox, agent):
    sandbox.serve()
    with agent.turn() as turn:
        turn.before_model()
        turn.after_model({"prompt_tokens": "many"})
        assert turn.before_tool("shell").verdict == "go"
    assert lines(sandbox, "tool_calls", "estimated") == [(1, True)]


def test_bad_values_from_a_host_cost_no_good_usage(sandbox, agent):
    sandbox.serve()
    with agent.turn() as turn:
        turn.before_model(context_tokens=1.5)
        turn.after_model(object(), tokens=3.2, cost_usd=float("nan"), model="\ud800" * 999)
        turn.after_model(tokens=100, no_such_parameter=1)
        turn.after_model(tokens=4)
        turn.before_tool("shell")
    turn.after_model(tokens=10)
    eventually(lambda: not list(sandbox.state.glob("spool/*.turn")))
    assert [
        sum(column) for column in zip(*lines(sandbox, "tokens", "tool_calls"), strict=True)
    ] == [17, 1]


def test_renewal_hands_in_usage_and_gives_up_a_turn_whose_lane_was_taken(sandbox, agent):
    daemon = sandbox.serve("lease_seconds = 0.3")
    abandoned = agent.turn(lane="chat")
    abandoned.before_model()
    abandoned.after_model(tokens=5)
    eventually(lambda: daemon.call("status")["runs"][0]["tokens"] == 5)
    with agent.turn(lane="chat") as turn:
        turn.before_model()
        eventually(lambda: abandoned not in agent._link.leases._live)


async def test_the_async_turn_is_the_same(sandbox):
    sandbox.skill("a", "budget: {max_model_calls: 1}")
    sandbox.serve()
    async with AsyncClient(**options_for(sandbox)) as client, client.turn() as turn:
        turn.paste("a")
        assert [(await turn.before_model()).verdict for _ in "123"] == ["go", "wrap_up", "stop"]
    assert lines(sandbox, "skill", "outcome") == [("a", "budget_exceeded"), (None, "ok")]


def test_incident_another_tools_writes_to_makes_no_turn_wait_but_scripts_still_do(sandbox, agent):
    sandbox.skill("gbrain", "writes_to: [people/]")
    sandbox.skill("mixed", "writes_to: [people/, ~/people/]")
    daemon = sandbox.serve()
    with agent.turn(lane="hermes:1") as one, agent.turn(lane="hermes:2") as two:
        for turn in (one, two):
            assert turn.before_tool("view", load="gbrain", wait=False).verdict == "go"
    assert [wait for skill, wait in lines(sandbox, "skill", "would_wait") if skill] == [
        "lock",
        None,
    ]

    def follower(lane, skill):
        root = daemon.call("admit", skill=None, lane=lane)["run"]
        return daemon.call("admit", skill=skill, parent=root, follows=True, wait_ms=0)["verdict"]

    scripts = [daemon.call("admit", skill="gbrain", host="hermes", wait_ms=0) for _ in range(2)]
    assert [answer["verdict"] for answer in scripts] == ["go", "wait"]
    assert [follower("hermes:3", "gbrain"), follower("hermes:4", "mixed")] == ["go", "wait"]
