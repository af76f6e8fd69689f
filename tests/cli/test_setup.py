import io
import re
import shutil
import tomllib

import pytest

from skilld.cli.main import main
from skilld.cli.setup.starter import starter_text
from skilld.config import Config
from skilld.config.file import parse_config
from skilld.user_service.steps import local_manager
from tests.history.transcripts import START, HermesState, Transcript

DAY_SECONDS = 86_400


class Terminal(io.TextIOWrapper):
    def isatty(self):
        return True


@pytest.fixture
def skilld(machine, monkeypatch, capsys):
    """The command line in this process, on a machine with both hosts and no configuration."""
    machine.config.unlink()
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    (machine.home / ".claude").mkdir()
    add_profile(machine, "ops")

    def run(*words, typed=None):
        kind = io.TextIOWrapper if typed is None else Terminal
        monkeypatch.setattr("sys.stdin", kind(io.BytesIO(typed or b"y\ny\n")))
        return main(list(words)), "".join(capsys.readouterr())

    return run


def add_profile(machine, name):
    (machine.home / ".hermes/profiles" / name).mkdir(parents=True)
    (machine.home / ".hermes/profiles" / name / "config.yaml").write_text("model: x\n")


def attached(machine):
    adapters = [*machine.home.rglob("plugins/skilld"), *machine.home.glob(".claude/skilld")]
    return {re.sub(r"/plugins", "", str(path.parent)).rpartition("/")[2] for path in adapters}


def files(machine):
    paths = (path for path in machine.folder.rglob("*") if path.name != "orders")
    return {path: path.is_file() and path.read_bytes() for path in paths}


def test_nothing_changes_without_consent_and_caps_need_their_own(machine, skilld):
    for day in range(5):
        chat = Transcript(f"s{day}", now=START + day * DAY_SECONDS).slash("digest")
        chat.reply(100_000, model="claude-sonnet-4-5").save(machine.home)
    HermesState(machine.home / ".hermes").session("h", model="gpt-4o").prompt().reply()
    before = files(machine)
    status, said = skilld("setup", "--dry-run", "--yes")
    assert status == 0
    assert re.search(r"skill digest +505,000 +\$7\.50", said)
    assert "max_cost_usd = 2.3" in said
    assert "Install and start the service" in said
    status, said = skilld("setup")
    assert status == 2
    assert "no terminal to ask on" in said
    assert skilld("setup", typed=b"\n")[0] == 1
    assert files(machine) == before

    status, said = skilld("setup", "--yes", "--no-service", typed=b"y\ny\n")
    assert (status, local_manager().path.exists()) == (0, False)
    assert "Nothing is governed until the daemon runs" in said
    assert "# max_cost_usd = 2.3" in machine.config.read_text()
    assert tomllib.loads(machine.config.read_text()) == {}
    imported = machine.ledger()
    assert {line["host"] for line in imported} == {"hermes", "claude-code"}

    machine.config.unlink()
    status, said = skilld("setup", typed=b"y\nyes\n")
    assert status == 0, said
    assert machine.connect().call("caps")["caps"][0]["limits"] == {"cost_usd": 2.3}
    assert machine.ledger() == imported


def test_the_starter_is_valid_with_every_setting_off_and_with_every_setting_on():
    text = starter_text([], are_on=False)
    assert parse_config(text.encode(), "starter") == Config()
    config = parse_config(re.sub(r"(?m)^# ", "", text).encode(), "starter")
    assert (config.slots, len(config.caps), len(config.notify.urls)) == (2, 1, 1)


def test_again_it_repairs_and_keeps_the_users_choices(machine, skilld, monkeypatch):
    machine.config.write_text("slots = 3")
    skilld("service", "install", "--no-start", "--metrics", "off")
    unit = local_manager().path
    unit.write_text(re.sub(r"/[^\s=>]*python[\d.]*", "/gone/python", unit.read_text()))
    # Only the service knows the places now.
    for name in ("SKILLD_SOCKET", "SKILLD_STATE", "SKILLD_CONFIG"):
        monkeypatch.setenv(name, "")
    assert skilld("setup", "--yes")[0] == 0
    assert "off" in local_manager().installed().command
    assert machine.connect().call("hello")["slots"] == 3
    assert attached(machine) == {".hermes", "ops", ".claude"}

    place = "--state", str(machine.state)
    skilld("detach", "hermes", "--profile", "ops", *place)
    skilld("detach", "claude-code", *place)
    add_profile(machine, "new")
    shutil.rmtree(machine.home / ".hermes/plugins")
    daemon = (machine.home / "pid").read_text()
    status, said = skilld("setup", "--yes")
    assert (status, attached(machine)) == (0, {".hermes", "new"})
    assert "ops stays left out" in said

    before = files(machine)
    status, said = skilld("setup")
    assert (status, files(machine)) == (0, before)
    assert "There is nothing to change." in said
    assert (machine.home / "pid").read_text() == daemon


def test_one_hosts_failure_and_no_service_manager_stop_nothing_else(machine, skilld):
    for program in (machine.folder / "bin").iterdir():
        program.write_text("#!/bin/sh\nexit 1\n")
    (machine.home / ".hermes/config.yaml").write_text("plugins: [torn")
    (machine.home / ".hermes/state.db").write_text("no database" * 100)
    status, said = skilld("setup", "--yes")
    assert (status, attached(machine)) == (1, {".claude"})
    for part in ("config.yaml", "state.db", "No service manager", "`skilld serve", "Not set up"):
        assert part in said

    machine.config.write_text("slot = 2")
    status, said = skilld("setup", "--yes")
    assert status == 2
    assert "slots" in said
