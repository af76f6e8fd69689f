"""A stand-in for systemctl and launchctl starts the real daemon from the file that was written."""

import os
import plistlib
import re
import socket
import subprocess
import sys

import pytest

from skilld.user_service import steps
from skilld.user_service.launchd import Launchd
from skilld.user_service.manager import Launch
from skilld.user_service.systemd import Systemd
from tests.support.daemon import SKILLD


def written(sandbox):
    return [*sandbox.home.rglob("skilld.service"), *sandbox.home.rglob("skilld.plist")]


def test_install_starts_a_daemon_that_this_shell_finds_and_uninstall_keeps_the_ledger(machine):
    machine.skill("draft", "priority: 77")
    assert machine.cli("service", "status").returncode == 1
    result = machine.cli("service", "install", "--metrics", "off", "--skills", "../skills")
    assert (result.returncode, result.stderr) == (0, "")
    wire = machine.connect()
    assert wire.call("finish", run=wire.call("admit", skill="draft")["run"])["priority"] == 77
    assert machine.cli("service", "status").returncode == 0

    assert "Would stop" in machine.cli("service", "uninstall", "--dry-run").stdout
    assert "Removed" in machine.cli("service", "uninstall").stdout
    with pytest.raises(ConnectionError):
        wire.read()
    assert not written(machine)
    assert len(machine.ledger()) == 1


def test_launchd_loads_and_unloads_the_agent(machine, monkeypatch):
    for name in ("HOME", "PATH"):
        monkeypatch.setenv(name, machine.env[name])
    launch = Launch((*SKILLD, "serve", "--metrics", "off", "--socket", str(machine.socket)), {})
    manager = Launchd()
    assert "is running" in list(steps.install(manager, launch, str(machine.socket)))[1]
    assert plistlib.loads(manager.path.read_bytes())["ProgramArguments"] == list(launch.command)
    assert manager.is_running()
    list(steps.uninstall(manager))
    assert not manager.is_running()


def test_nothing_is_written_when_the_service_could_not_run(machine):
    def refusal(*flags):
        result = machine.cli("service", "install", *flags)
        assert not written(machine)
        return result.returncode, result.stderr

    assert refusal("--dry-run") == (0, "")
    assert refusal("--metrics", "nonsense")[0] == 2
    assert refusal("--state", "two\nlines")[0] == 2
    machine.serve()
    assert "another skilld is serving" in refusal()[1]
    for program in (machine.folder / "bin").iterdir():
        program.write_text("#!/bin/sh\nexit 1\n")
    assert "no service manager" in refusal()[1]
    machine.config.write_text("slot = 2")
    assert refusal("--no-start")[0] == 2


def test_a_file_that_the_user_edited_is_kept(machine):
    machine.cli("service", "install", "--no-start")
    [path] = written(machine)
    assert "up to date" in machine.cli("service", "install", "--no-start").stdout
    path.write_text("edited")
    machine.cli("service", "install", "--no-start")
    assert path.with_name(f"{path.name}.bak").read_text() == "edited"
    assert not (machine.home / "orders").exists()


@pytest.mark.parametrize("kind", [Systemd, Launchd])
def test_a_service_file_reads_back_as_it_was_written(kind):
    odd = '/a b/100%h/"q"/back\\x41/$HOME/é;\''
    manager, launch = kind(), Launch(("/bin/python", "serve", odd), {"PLACE": odd})
    assert manager.installed() is None
    steps.write(manager, launch)
    assert manager.installed() == launch
    manager.path.write_text("<plist>torn")
    assert manager.installed() is None


def test_the_daemon_is_ready_when_it_tells_systemd_so(sandbox):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(sandbox.folder / "notify"))
        systemd.settimeout(60)
        env = sandbox.env | {"NOTIFY_SOCKET": systemd.getsockname()}
        sandbox.process = subprocess.Popen([*SKILLD, "serve", "--metrics", "off"], env=env)
        assert systemd.recv(100) == b"READY=1"
        assert sandbox.connect().call("hello")["protocol"] == 1


@pytest.mark.integration
def test_systemd_reads_odd_paths_as_they_were_given(tmp_path):
    odd = '/a b/100%h/"q"/back\\slash/é;'
    unit = tmp_path / "odd.service"
    unit.write_text(Systemd().definition(Launch((sys.executable, "$HOME"), {"PLACE": odd})))
    command = ["systemd-analyze", "verify", "--recursive-errors=no", unit]
    env = os.environ | {"SYSTEMD_LOG_LEVEL": "debug"}
    dump = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
    assert f"Environment: PLACE={odd}\n" in dump
    assert re.search(r"Command Line: .*\\\$\\\$HOME", dump)
