"""Ways to break a governed machine, each of which `doctor` has to name."""

import json
import shutil
import signal
import sys

import pytest

from skilld.checks.checker import Checker
from skilld.cli.main import main
from skilld.client.spool import spool, spool_turn
from skilld.config.file import parse_config
from tests.incidents.test_silence import Told
from tests.support.daemon import eventually

CAP = 'caps = [{{name = "c", per = "day", max_cost_usd = 5, {}}}]\n'


class Machine:
    """The sandbox with two hosts' homes. Commands run in this process, which is quicker."""

    def __init__(self, sandbox, capsys):
        self.sandbox, self._capsys = sandbox, capsys
        self.hermes, self.claude = sandbox.home / ".hermes", sandbox.home / ".claude"
        self.add_profile("ops")
        self.claude.mkdir()

    def add_profile(self, name):
        (self.hermes / "profiles" / name).mkdir(parents=True)

    def cli(self, *words):
        self._capsys.readouterr()
        return main(list(words)), self._capsys.readouterr().out

    def problems(self, *words):
        status, out = self.cli("doctor", "--json", *words)
        problems = json.loads(out)["problems"]
        assert status == bool(problems)
        return problems

    def problem(self, *words):
        (only,) = self.problems(*words)
        return only


@pytest.fixture
def machine(sandbox, capsys, monkeypatch):
    sandbox.env["PATH"] = str(sandbox.folder)  # No host's program is there.
    for name, value in sandbox.env.items():
        monkeypatch.setenv(name, value)
    return Machine(sandbox, capsys)


def test_a_new_profile_fails_everywhere_and_is_told_of_once(machine, sandbox):
    told = Told(sandbox)
    wire = sandbox.serve(told.table.replace("cat", shutil.which("cat", path="/bin")), metrics=True)
    status, out = machine.cli("doctor")
    assert (status, out.split("\n")[0]) == (0, "No problems found, and 1 warning.")
    assert "Hint: Hermes Agent is on this machine, and is not attached." in out

    machine.cli("attach", "hermes")
    machine.add_profile("new")
    problem = machine.problem()
    assert "profile new is not attached" in problem
    assert "`skilld attach hermes --profile new`" in problem
    assert machine.problems("claude-code") == []
    assert json.loads(machine.cli("status", "--json")[1])["problems"] == [problem]
    assert machine.cli("status", "--line") == (0, "skilld: $0.00 today, 1 problem\n")
    assert 'skilld_findings{check="unattached",severity="problem"} 1' in sandbox.scrape()
    watcher = sandbox.connect()
    watcher.call("subscribe")
    assert watcher.read()["params"]["problems"] == [problem]
    assert machine.cli("health")[0] == 0

    event = told.first("ungoverned")
    assert (event["reason"], event["host"], event["profile"]) == ("unattached", "hermes", "new")
    wire.call("check")
    assert 'skilld_events_total{event="ungoverned"} 1' in sandbox.scrape()
    machine.cli("detach", "hermes", "--profile", "new")
    assert machine.problems() == []


def test_only_what_the_operator_left_out_may_stay_unattached(machine, sandbox):
    sandbox.serve()
    machine.cli("attach", "hermes", "--profile", "ops")
    assert machine.problems() == []
    machine.add_profile("a")
    machine.add_profile("b")
    machine.cli("attach", "hermes", "--profile", "a")
    machine.cli("detach", "hermes", "--profile", "b", "--dry-run")
    assert "profile b is not attached" in machine.problem()

    (sandbox.state / "attached.json").write_text('{"v": 2}')
    assert "from a newer skilld" in machine.cli("doctor")[1]
    assert len(machine.problems()) == 2
    machine.cli("detach", "hermes")
    assert machine.problems() == []
    assert not (sandbox.state / "attached.json").exists()


def test_each_way_to_break_an_adapter_is_named(machine, sandbox, monkeypatch):
    sandbox.serve()
    machine.cli("attach", "hermes")
    machine.cli("attach", "claude-code")
    settings, ops = machine.claude / "settings.json", machine.hermes / "profiles/ops"

    def with_setting(**more):
        return json.dumps(json.loads(settings.read_text()) | more)

    for path, text, expected in [
        (settings, "{}", "claude-code has lost its adapter"),
        (settings, "{,", "claude-code has settings that cannot be read"),
        (settings, with_setting(disableAllHooks=True), "Remove `disableAllHooks`"),
        (settings, with_setting(env={"SKILLD_DISABLE": "1"}), "Remove SKILLD_DISABLE from `env`"),
        (ops / ".env", "KEY=x\nexport SKILLD_DISABLE='yes'\n", "ops is disabled. Remove SKILLD_"),
        (ops / "config.yaml", "model: other\n", "ops is disabled"),
        (ops / "plugins/skilld/__init__.py", "", "ops is outdated"),
    ]:
        before = path.read_text() if path.exists() else "SKILLD_DISABLE=0\n"
        path.write_text(text)
        assert expected in machine.problem()
        path.write_text(before)
    assert machine.problems() == []
    monkeypatch.setenv("SKILLD_DISABLE", "1")
    assert "SKILLD_DISABLE is set" in machine.problem()


def test_a_file_that_is_not_in_force_fails_until_it_is(machine, sandbox):
    wire = sandbox.serve(CAP.format('origin = "cron"'))
    sandbox.config.write_text(CAP.format('origin = "cron"').replace("5", "2"))
    assert "is not in force (caps.c.max_cost_usd: 5.0 -> 2.0)" in machine.problem()
    wire.call("reload")
    assert machine.problems() == []

    other = sandbox.folder / "other.toml"
    shutil.copy(sandbox.config, other)
    assert machine.problems("--config", str(other)) == []
    other.write_text("slots = 3")
    assert f"the daemon reads {sandbox.config}" in machine.problem("--config", str(other))

    sandbox.config.write_text(CAP.format('profile = "hermes"'))
    sandbox.process.send_signal(signal.SIGHUP)
    eventually(lambda: "there is no profile `hermes`" in "".join(wire.call("glance")["lines"]))
    wire.call("finish", run=wire.call("admit", skill="s", profile="hermes")["run"])
    assert machine.problems() == []

    sandbox.config.write_text("slotz = 3")
    assert "the last good one is in force" in machine.problem()
    sandbox.stop()
    no_daemon, bad_file = machine.problems()
    assert no_daemon.startswith("Nothing is governed: no daemon is listening")
    assert "slotz" in bad_file


def test_a_delivery_that_failed_is_a_problem_until_one_succeeds(machine, sandbox):
    gate = sandbox.folder / "gate"
    wire = sandbox.serve(f'mode = "observe"\nnotify.command = "test -e {gate}"')
    assert machine.problems() == []
    assert "exited with status 1" in machine.problem("--notify")
    assert "exited with status 1" in machine.problem()
    gate.touch()
    wire.call("pause", job="nightly")
    status, out = machine.cli("doctor", "--notify")
    assert (status, out.split("\n")[0]) == (0, "No problems found, and 3 warnings.")
    for expected in ("was delivered", "`observe`", "holds the work of job nightly", "No service"):
        assert expected in out
    sandbox.config.write_text("")
    wire.call("reload")
    assert "There is nobody to tell" in machine.problem("--notify")


def test_a_daemon_of_another_version_fails(machine, sandbox, monkeypatch):
    sandbox.serve()
    monkeypatch.setattr("skilld.cli.shared.examination.__version__", "9.0")
    assert "The daemon is not version 9.0" in machine.problem()


@pytest.fixture
def findings(machine, sandbox):
    (machine.hermes / "cron").mkdir()
    (machine.hermes / "cron/jobs.json").write_text('{"jobs": [{"name": "nightly-digest"}]}')
    line = {"t": "2020-01-01T00:00:00Z", "skill": "s", "priority": 1, "tier": None, "tokens": 1}
    line |= {"tool_calls": 0, "wall_ms": 0, "outcome": "ok", "provider": "anthropic"}
    line |= {"profile": "gone", "host": "mine", "job": "backup", "project": "/src/shop"}
    sandbox.state.mkdir()
    (sandbox.state / "accounting-000001-20200102T000000Z.jsonl").write_text(json.dumps(line) + "\n")
    checker = Checker(str(sandbox.socket), sandbox.state)
    yield lambda text: [
        f"{found.severity}: {found}" for found in checker.of_config(parse_config(text.encode(), ""))
    ]
    checker.close()


def test_a_rule_that_can_match_nothing_is_named_and_no_other_is(findings):
    for filters in (
        'profile = ["o*", "default", "claude-code", "gone"]',
        'host = "mine", profile = "gone", project = "shop"',
        'host = "hermes", profile = "ops", job = ["backup", "nightly-*"], model = "new"',
    ):
        assert findings(CAP.format(filters)) == []
    for text, severity, expected in [
        (CAP.format('profile = "hermes"'), "problem", 'write host = "hermes"'),
        (CAP.format('host = "claude"'), "problem", "Did you mean `claude-code`?"),
        (CAP.format('host = "claude-code", profile = "ops"'), "problem", "no host that it names"),
        (CAP.format("origin = []"), "problem", "`origin` is an empty list"),
        (CAP.format('profile = ["ops", "opz"]'), "warning", "the profile `opz`"),
        (CAP.format('provider = "antropic"'), "warning", "Did you mean `anthropic`?"),
        ('quota_reserves = [{above_percent = 7, profile = "x"}]', "problem", "Quota reserve 1"),
        ('jobs.nightly.overlap = "skip"', "problem", "Did you mean `nightly-digest`?"),
        ('profiles."o*".max_priority = 5', "problem", "takes a name, and no glob"),
    ]:
        (found,) = findings(text)
        assert found.startswith(severity)
        assert expected in found


def test_a_way_to_notify_that_cannot_work_is_named_without_its_secret(findings, sandbox):
    def of_command(command):
        return findings(f"notify.command = {json.dumps(command)}")

    python = sys.executable
    for command in ([python], f"A=1 {python} x | {python} >> y", "cd /; ./x", "if :; then :; fi"):
        assert of_command(command) == []
    for command, expected in [
        (["/no/such", "SECRET"], "`/no/such` does not exist"),
        (["post SECRET"], "give each word as an item"),
        (f"{python} | nosuch SECRET", "`nosuch` does not exist"),
        (f"{sandbox.config} SECRET", "is not executable"),
        ("echo 'SECRET", "is not valid for /bin/sh"),
    ]:
        (found,) = of_command(command)
        assert expected in found
        assert "SECRET" not in found
    (found,) = findings('notify.urls = ["json://127.0.0.1:9", "nosuch://SECRET"]')
    assert "urls: address 2 is not one that Apprise can read." in found
    assert "SECRET" not in found


def test_urls_without_apprise_are_a_problem(findings, sandbox, monkeypatch):
    (sandbox.folder / "apprise.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(sandbox.folder), prepend=":")
    (found,) = findings('notify.urls = ["json://127.0.0.1:9"]')
    assert "Apprise is not installed" in found


def test_spooled_turns_are_counted_with_spooled_runs(machine, sandbox):
    assert spool({"calls": [{"tokens": 10}]})
    assert spool_turn({"turn": {"id": "t"}})
    (sandbox.state / "spool/unreadable.rejected").touch()
    _, out = machine.cli("doctor", "--json")
    assert json.loads(out)["spooled"] == 2
