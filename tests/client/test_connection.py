import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import skilld
from skilld.client import Connection, DaemonUnavailable, RequestError, UnknownRun, connection
from skilld.client.failures import DaemonSilent


def test_an_absent_daemon_is_reported_with_the_way_to_start_one(sandbox):
    with pytest.raises(DaemonUnavailable, match="skilld serve"):
        Connection(str(sandbox.socket))


def test_errors_are_typed_and_leave_the_connection_usable(daemon):
    with Connection(str(daemon.socket)) as line:
        with pytest.raises(UnknownRun):
            line.call("renew", run="nobody")
        with pytest.raises(RequestError, match="colour"):
            line.call("admit", skill="a", colour="red")
        with pytest.raises(RequestError):
            line.call("admit", skill="\udcff")
        assert line.hello()["protocol"] == 1


def test_a_late_reply_is_not_taken_for_the_next_one(impostor):
    both = b'{"id":1,"result":"late"}\n{"id":2,"result":"mine"}\n'
    path = impostor(lambda line: both if json.loads(line)["id"] == 2 else b"")
    with Connection(path, timeout_seconds=0.01) as line:
        with pytest.raises(DaemonSilent):
            line.call("status")
        line.timeout_seconds = 60
        assert line.call("status") == "mine"


def test_notifications_that_come_during_a_call_are_kept(impostor):
    path = impostor(lambda line: b'{"method":"event","params":{"n":1}}\n{"id":1,"result":{}}\n')
    with Connection(path) as line:
        line.call("watch")
        assert list(line.notifications(0.01)) == [{"method": "event", "params": {"n": 1}}]


def test_another_users_socket_in_the_default_folder_is_not_trusted(monkeypatch, impostor):
    path = impostor(lambda line: b"")
    monkeypatch.setattr(connection, "default_socket_folder", lambda: os.path.dirname(path))
    Connection(path).close()
    if os.getuid() == 0:
        os.chown(path, 4242, -1)
    else:
        monkeypatch.setattr(os, "getuid", lambda: 4242)
    with pytest.raises(DaemonUnavailable, match="another user"):
        Connection(path)


def test_a_full_backlog_is_retried(monkeypatch, sandbox):
    path = str(sandbox.socket)
    tries = []
    real = connection.try_connect

    def full_twice(tried):
        tries.append(tried)
        return real(tried) if tries.count(path) > 2 else None

    monkeypatch.setattr(connection, "try_connect", full_twice)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        Connection(path).close()
    assert tries.count(path) == 3


def test_a_copy_works_under_another_name_and_imports_nothing_slow(tmp_path):
    source = Path(skilld.__file__).parent
    shutil.copytree(source / "client", tmp_path / "plugin/client")
    for name in ("errors.py", "locations.py", "timestamps.py"):
        shutil.copy(source / name, tmp_path / "plugin")
    script = (
        "import sys, plugin.client.blocking\n"
        "print(*sorted({'dataclasses', 'hashlib', 'logging', 'subprocess'} & set(sys.modules)))\n"
        "from plugin.client import *\n"
    )
    done = subprocess.run([sys.executable, "-S", "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.stdout, done.stderr) == (b"\n", b"")
