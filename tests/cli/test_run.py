import os
import select
import signal
import subprocess
import sys
import tempfile

import pytest

from tests.support.daemon import PATIENCE_SECONDS, SKILLD, Sandbox, eventually


@pytest.fixture(scope="module")
def daemon():
    with tempfile.TemporaryDirectory(prefix="skilld-test-", dir="/tmp") as folder:
        sandbox = Sandbox(folder)
        sandbox.skill("brief", "budget:\n  max_wall_seconds: 0.4")
        sandbox.skill("writer", "writes_to: [notes]")
        sandbox.serve()
        yield sandbox
        sandbox.close()


@pytest.fixture
def start():
    """Starts `skilld run` on a shell script, with a pipe for each stream."""
    started = []

    def start(sandbox, skill, script, *flags):
        command = [*SKILLD, "run", skill, *flags, "--", "sh", "-c", script]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        started.append(
            subprocess.Popen(command, env=sandbox.env, cwd=sandbox.home, text=True, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def ended(process):
    """The pipes close only when the whole process group is gone."""
    out, err = process.communicate(timeout=PATIENCE_SECONDS)
    return process.returncode, out, err


def test_streams_arguments_and_exit_status_pass_through(daemon):
    script = 'cat; echo "$@"; echo oops >&2; exit 7'
    command = ["sh", "-c", script, "sh", "--", "--profile", "a b"]
    flags = ["--profile", "ops", "--origin", "cron"]
    done = daemon.cli(
        "run", "plain", *flags, "--", *command, input="in\n", env=daemon.env | {"": "x"}
    )
    assert (done.returncode, done.stdout, done.stderr) == (7, "in\n-- --profile a b\n", "oops\n")
    expected = {"skill": "plain", "outcome": "error", "profile": "ops", "origin": "cron"}
    assert daemon.ledger()[-1].items() >= expected.items()


@pytest.mark.parametrize(("mode", "status"), [(None, 127), (0o644, 126), (0o755, 5)])
def test_a_program_is_found_and_started_as_a_shell_would(daemon, tmp_path, mode, status):
    program = tmp_path / "without-a-first-line"
    if mode:
        program.write_text("exit 5\n")
        program.chmod(mode)
    assert daemon.cli("run", "plain", "--", program).returncode == status


def test_a_command_waits_for_its_locks_and_says_why(daemon, start):
    wire = daemon.connect()
    holder = wire.call("admit", skill="writer")["run"]
    waiter = start(daemon, "writer", "cat turn")
    assert "notes" in waiter.stderr.readline()
    (daemon.home / "turn").write_text("mine")
    wire.call("finish", run=holder)
    assert ended(waiter)[:2] == (0, "mine")


def test_a_signal_while_waiting_cancels_the_run(daemon, start):
    wire = daemon.connect()
    holder = wire.call("admit", skill="writer")["run"]
    waiter = start(daemon, "writer", "echo ran")
    waiter.stderr.readline()
    waiter.terminate()
    assert ended(waiter)[:2] == (143, "")
    assert daemon.ledger()[-1]["outcome"] == "cancelled"
    wire.call("finish", run=holder)


def test_the_wall_budget_ends_the_whole_group_even_if_it_resists(daemon, start):
    status, _, err = ended(start(daemon, "brief", "trap '' TERM; sleep 600 & wait", "--grace=0.1"))
    assert (status, "stopping the command" in err) == (124, True)
    assert "hand in what you have" not in err
    assert daemon.ledger()[-1]["budget_field"] == "wall_ms"


def test_kill_lets_the_command_clean_up(daemon, start):
    process = start(daemon, "plain", "trap 'echo tidy; exit' TERM; echo $SKILLD_RUN; read line")
    daemon.connect().call("kill", run=process.stdout.readline().strip())
    assert process.stdout.readline() == "tidy\n"
    assert ended(process)[0] == 124
    assert daemon.ledger()[-1]["outcome"] == "cancelled"


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, -2)])
def test_signals_reach_the_command(daemon, start, number, status):
    process = start(daemon, "plain", "echo up; exec sleep 600")
    process.stdout.readline()
    process.send_signal(number)
    assert ended(process) == (status, "", "")


def test_a_command_does_not_outlive_its_locks(daemon, start):
    process = start(daemon, "writer", "skilld run plain -- true; echo $SKILLD_RUN; sleep 600")
    run = process.stdout.readline().strip()
    process.kill()
    ended(process)
    eventually(lambda: daemon.ledger()[-1].items() >= {"run": run, "outcome": "lost"}.items())


def test_nested_calls_are_children_and_a_cycle_is_refused(daemon, start):
    script = "skilld run inner -- skilld run outer -- echo ran"
    status, out, err = ended(start(daemon, "outer", script, "--profile", "ops"))
    refused, inner, outer = daemon.ledger()[-3:]
    assert (status, out, "outer did not start" in err) == (1, "", True)
    assert (refused["outcome"], refused["parent"]) == ("cycle", inner["run"])
    assert (inner["parent"], inner["profile"]) == (outer["run"], "ops")


def test_a_command_is_still_governed_after_a_restart(sandbox, start):
    sandbox.serve()
    process = start(sandbox, "plain", "echo $SKILLD_RUN; exec sleep 600")
    run = process.stdout.readline().strip()
    sandbox.stop(signal.SIGKILL)
    sandbox.serve().call("kill", run=run)
    assert ended(process)[0] == 124
    assert [(line["run"], line["outcome"]) for line in sandbox.ledger()] == [(run, "cancelled")]


def test_without_a_daemon_the_command_runs_unless_told_not_to(sandbox):
    done = sandbox.cli("run", "plain", "--", "echo", "ran")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (0, "ran\n", 1)
    done = sandbox.cli("run", "plain", "--fail-closed", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (1, "")
    assert len(list(sandbox.state.glob("spool/*.jsonl"))) == 1


class Terminal:
    """An interactive shell on a pseudo-terminal."""

    LOGIN = "import os; os.login_tty(0); os.execvp('sh', ['sh', '-i'])"

    def __init__(self, sandbox):
        self.keys, screen = os.openpty()
        command = [sys.executable, "-c", self.LOGIN]
        self.shell = subprocess.Popen(command, stdin=screen, env={**sandbox.env, "PS1": "ready>"})
        os.close(screen)
        self.shown = ""

    def type(self, keys, expected):
        os.write(self.keys, keys.encode())
        while expected not in self.shown:
            assert select.select([self.keys], [], [], PATIENCE_SECONDS)[0], self.shown
            self.shown += os.read(self.keys, 4096).decode()
        self.shown = self.shown.partition(expected)[2]


@pytest.mark.parametrize("pipe", ["", "| cat"], ids=["alone", "in a pipeline"])
def test_a_command_can_read_the_terminal_and_be_suspended_and_interrupted(daemon, pipe):
    terminal = Terminal(daemon)
    try:
        terminal.type("", "ready>")
        script = "while read line; do echo got-$line; done"
        terminal.type(f"skilld run typed -- sh -c '{script}' {pipe}\none\n", "got-one")
        terminal.type("\x1a", "ready>")
        terminal.type("fg\ntwo\n", "got-two")
        terminal.type("\x03", "ready>")
        assert daemon.ledger()[-1].items() >= {"skill": "typed", "outcome": "error"}.items()
    finally:
        os.close(terminal.keys)
        terminal.shell.kill()
        terminal.shell.wait()
