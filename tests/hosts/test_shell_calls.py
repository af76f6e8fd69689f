"""`skilld run` in an agent's shell. The test's own process is the host."""

import os
import shlex
import subprocess
import sys

import pytest

from skilld.client import shell_calls
from tests.hosts.hermes.scripts import line_of, live_run, runs
from tests.hosts.stand_in import settled
from tests.support.daemon import PATIENCE_SECONDS, eventually

LOCK = "writes_to: [roster]"


@pytest.fixture
def turn(host, sandbox):
    sandbox.skill("boss", LOCK)
    sandbox.skill("clerk", LOCK)
    sandbox.serve("slots = 1")
    turn = host.turn("host:chat")
    assert settled(lambda: turn.load("boss")) == "go"
    return turn


def start(sandbox, command):
    """As hosts do: quoted, in a wrapper of their own."""
    wrapped = f"eval {shlex.quote(command)}; exit $?"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(["sh", "-c", wrapped], env=sandbox.env, text=True, **pipes)


def output(process):
    return process.communicate(timeout=PATIENCE_SECONDS)[0]


@pytest.mark.parametrize(("named", "recorded"), [("clerk", "clerk"), ("boss", None)])
def test_a_command_shares_the_slot_and_locks_of_the_turn_that_waits_for_it(
    turn, sandbox, named, recorded
):
    command = f"skilld run {named} -- echo 'it ran'"
    turn.before_shell(command)
    assert output(start(sandbox, command)) == "it ran\n"
    turn.end()
    child, boss, _ = sandbox.ledger()
    assert (child["skill"], child["outcome"], child["parent"]) == (recorded, "ok", boss["run"])
    assert not list(sandbox.state.glob(f"{shell_calls.FOLDER_NAME}/*"))


@pytest.mark.parametrize("move_on", ["next call", "end of turn"])
def test_a_command_that_outlasts_its_call_neither_holds_the_turn_up_nor_dies_with_it(
    turn, sandbox, move_on
):
    command = "skilld run server -- cat"
    turn.before_shell(command)
    server, daemon = start(sandbox, command), sandbox.connect()
    live_run(daemon, skill="server", state="running")
    turn.after_shell()
    if move_on == "next call":
        assert settled(turn.before_model) == "go"
    turn.end()

    live_run(daemon, skill="server", state="running", parent=None)
    assert server.communicate("alive", PATIENCE_SECONDS)[0] == "alive"
    eventually(lambda: runs(sandbox)[-1] == ("server", "ok"))
    assert line_of(sandbox, "boss")["outcome"] == "ok"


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
    assert output(start(sandbox, command)) == "('ours', ['a'])\n"
