"""The socket, the spool, the state folder's owner, the disk and the log let a daemon down."""

import contextlib
import json
import os
import resource
import shutil
import signal
import socket
import subprocess

import pytest

from skilld.ledger.journal import frame
from tests.incidents.test_faults_files import REPAIR_SECONDS, one_run, remove, rename
from tests.support.daemon import SKILLD, eventually

# Permissions do not stop root, so the daemon's own interpreter refuses.
SPOOL_IS_STUCK = """
import os, sys
def refuse(event, args):
    if event == "os.remove" and str(args[0]).endswith("stuck.jsonl"):
        if not os.path.exists(os.path.expanduser("~/mended")):
            raise PermissionError(1, "Operation not permitted")
sys.addaudithook(refuse)
"""


def run_before_the_daemon(sandbox, code):
    (sandbox.home / "sitecustomize.py").write_text(code)
    sandbox.env["PYTHONPATH"] = str(sandbox.home)


def reach(sandbox):
    def connect():
        with contextlib.suppress(OSError):
            return sandbox.connect()

    return eventually(connect, REPAIR_SECONDS)


def problems(wire):
    return " ".join(wire.call("hello")["problems"])


def spool(sandbox, name):
    folder = sandbox.state / "spool"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "draft").write_text(json.dumps({"key": name, "skill": name, "wall_ms": 1}))
    return (folder / "draft").rename(folder / f"{name}.jsonl")


def remove_with_folder(path):
    shutil.rmtree(rename(path.parent))


def replace_with_a_dead_socket(path):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(f"{path}.dead")
    os.replace(f"{path}.dead", path)


@pytest.mark.parametrize("harm", [remove, remove_with_folder, replace_with_a_dead_socket])
def test_a_daemon_listens_again_when_its_socket_is_removed(sandbox, harm):
    sandbox.socket = sandbox.folder / "run" / "skilld.sock"
    sandbox.env["SKILLD_SOCKET"] = str(sandbox.socket)
    wire = sandbox.serve()
    run = wire.call("admit", skill="A")["run"]
    harm(sandbox.socket)
    assert [live["run"] for live in reach(sandbox).call("status")["runs"]] == [run]
    assert (problems(wire), sandbox.socket.stat().st_mode & 0o777) == ("", 0o600)


def test_a_file_that_took_the_sockets_place_is_reported_and_never_removed(sandbox):
    wire = sandbox.serve()
    (sandbox.folder / "other").write_text("precious")
    (sandbox.folder / "other").replace(sandbox.socket)
    eventually(lambda: "not a socket" in problems(wire), REPAIR_SECONDS)
    sandbox.stop()
    assert sandbox.socket.read_text() == "precious"


def test_a_spool_file_that_cannot_be_deleted_counts_once_and_holds_up_no_other(sandbox):
    run_before_the_daemon(sandbox, SPOOL_IS_STUCK)
    stuck, later = spool(sandbox, "a-stuck"), spool(sandbox, "later")
    wire = sandbox.serve()
    eventually(lambda: "a-stuck.jsonl: Operation not permitted" in problems(wire), REPAIR_SECONDS)
    assert not later.exists()
    sandbox.stop()

    two_days_on = {"state": {"now_ms": 2 * 86_400_000, "serial": 100}}
    with (sandbox.state / "journal.jsonl").open("ab") as journal:
        journal.write(frame(json.dumps(two_days_on).encode()))
    wire = sandbox.serve()
    eventually(lambda: problems(wire), REPAIR_SECONDS)
    (sandbox.home / "mended").touch()
    eventually(lambda: not problems(wire), REPAIR_SECONDS)
    assert not stuck.exists()
    assert [line["skill"] for line in sandbox.ledger()] == ["a-stuck", "later"]


def test_a_named_pipe_in_the_spool_is_rejected_unread(sandbox):
    spool(sandbox, "later")
    os.mkfifo(sandbox.state / "spool" / "a-pipe.jsonl")
    sandbox.serve()
    assert [line["skill"] for line in eventually(sandbox.ledger, REPAIR_SECONDS)] == ["later"]


def test_a_spool_that_cannot_be_listed_is_reported(sandbox):
    sandbox.state.mkdir()
    (sandbox.state / "spool").touch()
    wire = sandbox.serve()
    assert "Not a directory" in eventually(lambda: problems(wire), REPAIR_SECONDS)


def test_another_users_state_folder_is_refused_and_its_links_are_not_followed(sandbox):
    target = sandbox.folder / "precious"
    target.write_text("no line end")
    sandbox.state.mkdir()
    (sandbox.state / "accounting.jsonl").symlink_to(target)
    if os.geteuid() == 0:
        os.chown(sandbox.state, 4242, -1)
    else:
        run_before_the_daemon(sandbox, "import os; os.geteuid = lambda: os.getuid() + 1")
    result = sandbox.cli("serve", "--metrics", "off", timeout=REPAIR_SECONDS)
    assert (result.returncode, "belongs to another user" in result.stderr) == (1, True)
    assert (target.read_text(), os.listdir(sandbox.state)) == ("no line end", ["accounting.jsonl"])


def test_the_users_own_link_for_a_ledger_is_followed(sandbox):
    sandbox.state.mkdir()
    (sandbox.state / "accounting.jsonl").symlink_to(sandbox.folder / "elsewhere")
    run = one_run(sandbox.serve())
    assert json.loads((sandbox.folder / "elsewhere").read_text())["run"] == run


def test_sigterm_on_a_full_disk_says_what_is_lost_and_fails(sandbox):
    def fill_at_16_kb():
        resource.setrlimit(resource.RLIMIT_FSIZE, (16_384, resource.RLIM_INFINITY))

    wire = sandbox.serve(preexec_fn=fill_at_16_kb)
    runs = [one_run(wire) for _ in range(200)]
    assert sandbox.stop() == 1
    last_words = sandbox.log.read_text().splitlines()[-1]
    assert f"up to {len(runs) - len(sandbox.ledger())} ledger lines" in last_words
    assert "cap totals" in last_words


def test_a_daemon_goes_on_and_stops_when_nobody_reads_its_log(sandbox):
    reader, writer = os.pipe()
    with open(reader, "rb"), open(writer, "wb", buffering=0) as pipe:
        os.set_blocking(writer, False)
        while pipe.write(b"\n" * 512):
            pass
        os.set_blocking(writer, True)
        command = [*SKILLD, "serve", "--metrics", "off", "--skills", sandbox.library]
        sandbox.process = subprocess.Popen(command, env=sandbox.env, stderr=pipe)
        wire = reach(sandbox)
        wire.socket.settimeout(REPAIR_SECONDS)
        run = one_run(wire)
        assert (sandbox.stop(signal.SIGTERM), sandbox.ledger()[0]["run"]) == (0, run)
