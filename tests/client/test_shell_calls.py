"""Governed work in an agent's shell, or in its process. The test's own process is the host."""

import os
import shlex
import subprocess
import sys

import pytest

from skilld.client import Client, Stopped, shell_calls
from tests.client.conftest import live_runs, options_for
from tests.support.daemon import PATIENCE_SECONDS, eventually

LOCK = "writes_to: [roster]"


@pytest.fixture
def client(sandbox):
    with Client(**options_for(sandbox)) as client:
        yield client


@pytest.fixture
def turn(client, sandbox):
    sandbox.skill("boss", LOCK)
    sandbox.skill("clerk", LOCK)
    sandbox.serve("slots = 1")
    turn = client.turn(lane="host:chat")
    assert turn.before_tool("view", load="boss").verdict == "go"
    yield turn
    turn.end()


def python(code):
    start = "from skilld.client import Client\nclient = Client(timeout_seconds=30)\n"
    return shlex.join([sys.executable, "-c", start + code])


AGENT = python("with client.turn() as turn: turn.before_tool('view', load='clerk')")


def await_run(sandbox, **fields):
    eventually(lambda: any(run.items() >= fields.items() for run in live_runs(sandbox)))


def lines(sandbox, *fields):
    return [tuple(line.get(field) for field in fields) for line in sandbox.ledger()]


def start(sandbox, command):
    """As hosts do: quoted, in a wrapper of their own."""
    wrapped = f"eval {shlex.quote(command)}; exit $?"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(["sh", "-c", wrapped], env=sandbox.env, text=True, **pipes)


def output(process):
    return process.communicate(timeout=PATIENCE_SECONDS)[0]


def test_work_in_a_command_shares_the_slot_and_locks_of_the_turn_that_waits_for_it(turn, sandbox):
    boss = turn.run
    for command, skill in {
        "skilld run clerk -- true": "clerk",
        "skilld run boss -- true": None,
        python("with client.run('clerk'): pass"): "clerk",
        AGENT: None,
    }.items():
        turn.before_shell(command)
        output(start(sandbox, command))
        turn.after_shell()
        assert lines(sandbox, "skill", "outcome", "parent")[-1] == (skill, "ok", boss)
    assert not list(sandbox.state.glob(f"{shell_calls.FOLDER_NAME}/*"))


def test_an_agent_under_skilld_run_is_its_child_and_a_job_comes_from_a_flag_or_a_variable(sandbox):
    sandbox.skill("boss", LOCK)
    sandbox.skill("clerk", LOCK)
    sandbox.serve("slots = 1")
    env = {**sandbox.env, "SKILLD_ORIGIN": "cron"}
    sandbox.cli("run", "boss", "--job", "flag", "--", *shlex.split(AGENT), env=env)
    sandbox.cli("run", "boss", "--", "true", env={**env, "SKILLD_JOB": "variable"})
    assert lines(sandbox, "job", "origin") == [("flag", "cron")] * 3 + [("variable", "cron")]
    assert sandbox.ledger()[1]["parent"] == sandbox.ledger()[2]["run"]


def test_runs_and_turns_nest_in_one_process_and_a_stop_reaches_them(client, sandbox):
    sandbox.skill("boss", LOCK)
    sandbox.skill("clerk", LOCK)
    daemon = sandbox.serve("slots = 1")
    with client.run("job", profile="studio") as job, client.turn() as turn:
        turn.paste("boss")
        with client.run("clerk", parent=turn) as clerk:
            pass
        assert (clerk.record["parent"], clerk.record["profile"]) == (turn.run, "studio")
        daemon.call("kill", run=turn.run)
        with pytest.raises(Stopped), client.run("clerk", parent=turn):
            pytest.fail("the block ran")
    assert lines(sandbox, "skill", "parent")[-2] == (None, job.id)


@pytest.mark.parametrize("move_on", ["next call", "end of turn"])
def test_a_command_that_outlasts_its_call_neither_holds_the_turn_up_nor_dies_with_it(
    turn, sandbox, move_on
):
    command = "skilld run server -- cat"
    turn.before_shell(command)
    server = start(sandbox, command)
    await_run(sandbox, skill="server", state="running")
    turn.after_shell()
    if move_on == "next call":
        assert turn.before_model().verdict == "go"
    turn.end()

    await_run(sandbox, skill="server", state="running", parent=None)
    assert server.communicate("alive", PATIENCE_SECONDS)[0] == "alive"
    eventually(lambda: lines(sandbox, "skill", "outcome")[-1] == ("server", "ok"))
    assert ("boss", "ok") in lines(sandbox, "skill", "outcome")


@pytest.mark.parametrize("proc", [shell_calls.PROC, "/absent"], ids=["default", "by ps"])
def test_a_command_finds_its_own_call_among_those_of_its_host_and_of_others(sandbox, proc):
    code = (
        f"from skilld.client import shell_calls as s\ns.PROC = {proc!r}\nprint(s.find_caller(None))"
    )
    command = f"{sys.executable} -c {shlex.quote(code)}\ntrue mine"
    state, pid = str(sandbox.state), os.getpid()
    shell_calls.announce(state, pid, command.replace("mine", "theirs"), "another lane", [])
    shell_calls.announce(state, 2**30, command, "other host", [])
    assert output(start(sandbox, command)) == "None\n"
    shell_calls.announce(state, pid, "true", "shorter", [])
    shell_calls.announce(state, pid, command, "ours", ["a"])
    assert output(start(sandbox, command)) == "ShellCall(run='ours', skills=['a'])\n"
