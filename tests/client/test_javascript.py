"""`skilld.mjs` in Node and in Bun, against the real daemon."""

import json
import os
import shlex
import signal

import pytest

from tests.client.conftest import live_runs
from tests.support.daemon import eventually

pytestmark = pytest.mark.integration

LOCK = "writes_to: [roster]"


def lines(sandbox, *fields):
    return [tuple(line.get(field) for field in fields) for line in sandbox.ledger()]


def tokens_once_collected(sandbox):
    eventually(lambda: not list(sandbox.state.glob("spool/*.turn")))
    return sum(line["tokens"] for line in sandbox.ledger())


def test_a_budget_gives_one_wrap_up_and_its_stop_outlasts_the_daemon(sandbox, js):
    sandbox.skill("a", "budget: {max_tokens: 100}")
    sandbox.serve()
    js("turn = client.turn(); turn.paste('a'); await turn.beforeModel({model: 'm'})")
    js("turn.afterModel({prompt_tokens: 9, completion_tokens: 500}, {model: 'm', costUsd: 0.5})")
    stop = js("return turn.beforeTool('shell')")
    assert (stop["verdict"], stop["budgetField"]) == ("stop", "tokens")
    assert [js.verdict("beforeModel()") for _ in "12"] == ["wrap_up", "stop"]
    js("await turn.end()")
    assert lines(sandbox, "skill", "outcome", "cost_usd")[0] == ("a", "budget_exceeded", 0.5)
    sandbox.stop()
    assert js.verdict("beforeTool('shell')") == "stop"


def test_a_failure_that_prints_the_time_is_warned_of_and_stopped(sandbox, js):
    sandbox.serve()
    reason, told = js("""
        const turn = client.turn(), told = [];
        for (let step = 0; step < 99; step++) {
          const decision = await turn.beforeModel();
          if (decision.verdict !== "go") return [decision.reason, told.filter(Boolean)];
          told.push(decision.text);
          turn.afterModel(null, {tokens: 1});
          await turn.beforeTool("shell");
          turn.afterTool("shell", {run: "make"}, `${new Date(step * 9e8)} no`, {failed: true});
        }""")
    assert (reason, len(told)) == ("loop", 1)


def test_a_wait_ends_with_the_lock_a_signal_a_deadline_or_the_callers_word(sandbox, js):
    sandbox.skill("urgent", f"priority: 90\n{LOCK}")
    idle = sandbox.skill("idle", "priority: 10")
    daemon = sandbox.serve()
    holder = daemon.call("admit", skill="urgent")["run"]
    js("turn = client.turn()")
    for patience in (
        "wait: false",
        "maxWaitMs: 30",
        "signal: AbortSignal.timeout(30)",
        "wait: (why) => why.reason !== 'lock'",
        "wait: () => { throw new Error('of the caller') }",
    ):
        assert js.verdict(f"beforeTool('view', {{load: 'urgent', key: 'k', {patience}}})") == "wait"
    js("waiting = turn.beforeTool('view', {load: 'urgent', key: 'k'})")
    assert js("return (await client.call('status')).runs.length") == 3
    daemon.call("finish", run=holder)
    assert js("return (await waiting).verdict") == "go"
    assert js.verdict(f"beforeTool('read', {{loadPath: '{idle}'}})") == "refuse"
    assert js("return [turn.deferred, turn.skillDone(), turn.skills]") == [["idle"], "urgent", []]
    assert '"idle"' in js("return (await turn.beforeModel()).text")


def test_a_reading_of_a_quota_holds_back_the_work_that_it_is_kept_from(sandbox, js):
    sandbox.serve('quota_reserves = [{provider = "acme", origin = ["cron"], above_percent = 70}]')
    js("turn = client.turn({origin: 'cron'}); await turn.quota('acme', '5h', 90, 6e5 + 0.5)")
    assert js("return (await turn.beforeModel({provider: 'acme', wait: false})).reason") == "quota"


def test_subagents_commands_and_agents_in_a_shell_are_children(sandbox, js):
    sandbox.skill("boss", LOCK)
    sandbox.skill("clerk", LOCK)
    sandbox.serve("slots = 1")
    code = "const t = new Client({timeoutMs: 3e4}).turn(); await t.beforeModel(); await t.end()"
    agent = f"echo {shlex.quote(json.dumps([code, None]))} >input; {shlex.join(js.command)} <input"
    boss = js(
        """
        const {execFileSync} = await import("node:child_process");
        Object.assign(process.env, {SKILLD_JOB: "nightly", SKILLD_ORIGIN: " Cron"});
        const turn = client.turn({lane: "openclaw:1"});
        await turn.beforeTool("read", {load: "boss"});
        const subagent = client.turn({parent: turn});
        await subagent.beforeModel();
        await subagent.end();
        for (const command of input) {
          const call = turn.beforeShell(command);
          execFileSync("sh", ["-c", command + "; exit $?"], {timeout: 3e4});
          turn.afterShell(call);
        }
        const boss = turn.run;
        await turn.end();
        return boss""",
        ["skilld run clerk -- true", agent],
    )
    assert [line["parent"] for line in sandbox.ledger()[:3]] == [boss] * 3
    assert set(lines(sandbox, "host", "job", "origin")) == {("openclaw", "nightly", "cron")}
    assert not list(sandbox.state.glob("shell-calls/*"))


def test_spend_during_an_outage_counts_once_and_against_the_budget(sandbox, js):
    sandbox.skill("a", "budget: {max_tokens: 100}")
    js("turn = client.turn()")
    assert js.verdict("beforeTool('view', {load: 'a'})") == js.verdict("beforeModel()") == "go"
    js("for (let call = 0; call < 120; call++) turn.afterModel(null, {tokens: 1})")
    assert js("return client.call('status')") is None
    sandbox.serve()
    assert js("return (await turn.beforeTool('shell')).reason") == "budget_exceeded"
    js("await turn.end()")
    assert tokens_once_collected(sandbox) == 120
    (warning,) = js("return warnings")
    assert "skilld serve" in warning


def test_a_restart_is_sat_out_and_hears_of_a_turn_that_ended_meanwhile(sandbox, js):
    sandbox.skill("a", LOCK)
    sandbox.serve()
    js("first = client.turn(); await first.beforeTool('view', {load: 'a'}); turn = client.turn()")
    ask = "beforeTool('view', {load: 'a', key: 'k', wait: false})"
    assert js.verdict(ask) == "wait"
    sandbox.stop(signal.SIGKILL)
    assert js.verdict(ask) == "wait"
    js("first.afterModel(null, {tokens: 7}); await first.end()")
    sandbox.serve()
    assert js.verdict(ask.replace("false", "true")) == "go"
    assert tokens_once_collected(sandbox) == 7
    assert lines(sandbox, "skill", "outcome")[:2] == [("a", "ok"), (None, "ok")]


def test_a_frozen_daemon_is_left_alone_but_a_blocked_event_loop_is_no_outage(sandbox, js):
    sandbox.serve()
    js.connect(timeoutMs=2000)
    blocked = """
        turn = client.turn();
        const asked = turn.beforeModel();
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2100);
        await asked;
        return [Boolean(turn.run), warnings]"""
    assert js(blocked) == [True, []]
    js.connect()
    with sandbox.frozen():
        assert js("turn = client.turn(); return (await turn.beforeModel()).verdict") == "go"
        tick = "new Promise((resolve) => setTimeout(resolve, 0, {verdict: 'asked again'}))"
        assert js(f"return (await Promise.race([turn.beforeModel(), {tick}])).verdict") == "go"
        js.connect(failClosed=True)
        assert js("return (await client.turn().beforeModel()).reason") == "unavailable"
    (warning,) = js("return warnings")
    assert "did not answer in time" in warning


def test_a_live_turn_keeps_no_process_alive_and_its_usage_is_kept_at_the_exit(sandbox, js):
    sandbox.serve()
    js("turn = client.turn(); await turn.beforeModel(); await turn.end(); await turn.beforeModel()")
    js("turn.afterModel(null, {tokens: 1})")
    js("late = client.turn(); await late.beforeModel(); await late.end()")
    js("late.afterModel(null, {tokens: 10})")
    assert js.leave() == 0
    eventually(lambda: not live_runs(sandbox))
    assert tokens_once_collected(sandbox) == 11


def test_renewal_hands_in_usage_and_hears_of_a_stop(sandbox, js):
    daemon = sandbox.serve("lease_seconds = 1")
    run = js("turn = client.turn(); await turn.beforeModel(); return turn.run")
    js("turn.afterModel(null, {tokens: 5})")
    eventually(lambda: live_runs(sandbox)[0]["tokens"] == 5)
    daemon.call("kill", run=run)
    assert eventually(lambda: js("return turn.stop"))["reason"] == "killed"


def test_bad_values_from_a_host_cost_no_good_usage_and_throw_nothing(sandbox, js):
    sandbox.serve()
    js("""
        const circle = {}; circle.circle = circle;
        turn = client.turn({lane: "x".repeat(999) + "\\ud800", origin: "moon", profile: ""});
        await turn.beforeModel({contextTokens: 1.5, model: "\\udc00"});
        turn.afterModel(circle, {tokens: 3.2, costUsd: NaN});
        turn.afterTool("t", circle, {get broken() { throw new Error() }}, {durationMs: -1});
        turn.paste("");
        turn.loaded("a");
        turn.skillDone("no such outcome");
        turn.afterModel(null, {tokens: 4});
        await turn.beforeTool("shell");
        await turn.end()""")
    assert tokens_once_collected(sandbox) == 7
    assert sum(line["tool_calls"] for line in sandbox.ledger()) == 1
    assert not live_runs(sandbox)


@pytest.mark.parametrize(
    ("hello", "rest", "said"),
    [
        ({"protocol": 1}, {"error": {"code": -32601, "message": "No `turn.model`."}}, "older"),
        ({"protocol": 2}, {}, "protocol 2"),
        ({"protocol": 1}, {"result": None}, "not skilld"),
    ],
)
def test_a_strange_daemon_and_an_unwritable_spool_stop_nothing(
    sandbox, js, impostor, hello, rest, said
):
    def answer(line):
        request = json.loads(line)
        reply = {"result": hello} if request["method"] == "hello" else rest
        return json.dumps({"id": request["id"], **reply}).encode() + b"\n"

    impostor(answer)
    sandbox.state.touch()
    js("turn = client.turn()")
    assert js.verdict("beforeModel()") == js.verdict("beforeTool('shell')") == "go"
    js("await turn.end()")
    daemon, disk = sorted(js("return warnings"), key=lambda text: "cannot write" in text)
    assert (said in daemon, "cannot write" in disk) == (True, True)


def test_a_default_socket_folder_of_another_user_is_not_trusted(js):
    """Under a made-up uid, so that the folder is the test's own."""
    uid = 2**31 + os.getpid()
    folder = f"/tmp/skilld-{uid}"
    os.mkdir(folder)
    try:
        if os.getuid() == 0:
            os.chown(folder, 1, 1)
        js(f"delete process.env.SKILLD_SOCKET; process.getuid = () => {uid}")
        js.connect()
        js("await client.turn().beforeModel()")
    finally:
        os.rmdir(folder)
    assert "another user" in js("return warnings[0]")
