"""The ledger, the journal and the state folder are removed, replaced and rotated under a daemon."""

import gzip
import json
import shutil
import signal
import threading

import pytest

from tests.support.daemon import eventually, scratch_sandbox

CAP = '[[caps]]\nname = "monthly"\nper = "month"\nmax_cost_usd = 10\n'
REPAIR_SECONDS = 15


def one_run(wire, **charge):
    run = wire.call("admit", skill="A")["run"]
    wire.call("charge", run=run, tokens=1, **charge)
    return wire.call("finish", run=run)["run"]


def runs_in_every_file(state):
    runs = []
    for path in state.glob("accounting.jsonl*"):
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        runs += [json.loads(line)["run"] for line in text.splitlines()]
    return sorted(runs)


def spent_usd(wire):
    [cap] = wire.call("caps")["caps"]
    return cap["spent"]["cost_usd"]


def remove(path):
    path.unlink()


def rename(path, suffix=".1"):
    return path.rename(f"{path}{suffix}")


def replace(path):
    path.with_name("other").write_text("")
    path.with_name("other").replace(path)


def truncate(path):
    path.write_bytes(b"")


def overwrite(path):
    path.write_text("another program's text, with no line end")


def remove_folder(path):
    # Renamed first, since the daemon may put a file back into a folder that is half emptied.
    shutil.rmtree(rename(path.parent))


def compress(path):
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def create_and_compress(path, suffix=".1"):
    rotated = rename(path, suffix)
    path.touch()
    compress(rotated)


def copy_and_truncate(path, suffix=".1"):
    shutil.copy(path, f"{path}{suffix}")
    truncate(path)


@pytest.mark.parametrize("harm", [remove, replace, remove_folder])
def test_a_run_that_ends_after_the_ledger_is_removed_has_its_line(sandbox, harm):
    wire = sandbox.serve()
    one_run(wire)
    harm(sandbox.state / "accounting.jsonl")
    later = one_run(wire)
    assert [line["run"] for line in sandbox.ledger()] == [later]


@pytest.mark.parametrize("rotate", [create_and_compress, copy_and_truncate])
def test_logrotate_under_traffic_leaves_each_line_in_exactly_one_file(sandbox, rotate):
    wire, ledger, runs = sandbox.serve(), sandbox.state / "accounting.jsonl", []
    for number in range(5):
        runs += [one_run(wire) for _ in range(5)]
        rotation = threading.Thread(target=rotate, args=(ledger, f".{number}"))
        rotation.start()
        while rotation.is_alive():
            runs.append(one_run(wire))
        runs.append(one_run(wire))
    assert sandbox.stop() == 0
    assert runs_in_every_file(sandbox.state) == sorted(runs)


@pytest.mark.parametrize("rotate", [rename, create_and_compress, copy_and_truncate])
def test_a_kill_right_after_a_rotation_repeats_no_line(sandbox, rotate):
    run = one_run(sandbox.serve())
    rotate(sandbox.state / "accounting.jsonl")
    sandbox.stop(signal.SIGKILL)
    sandbox.serve()
    assert runs_in_every_file(sandbox.state) == [run]


def test_a_line_written_between_the_copy_and_the_truncation_is_put_back(sandbox):
    wire, ledger = sandbox.serve('[ledger]\nsync = "always"'), sandbox.state / "accounting.jsonl"
    runs = [one_run(wire)]
    copy = shutil.copy(ledger, sandbox.state / "accounting.jsonl.1")
    runs.append(one_run(wire))
    compress(copy)
    truncate(ledger)
    runs.append(one_run(wire))
    assert runs_in_every_file(sandbox.state) == sorted(runs)


def test_a_line_is_not_joined_to_what_another_program_left_in_the_ledger(sandbox):
    wire, ledger = sandbox.serve(), sandbox.state / "accounting.jsonl"
    overwrite(ledger)
    run = one_run(wire)
    theirs, ours = ledger.read_text().splitlines()
    assert (theirs.endswith("line end"), json.loads(ours)["run"]) == (True, run)


def test_a_folder_in_the_ledgers_place_is_reported_and_the_lines_wait(sandbox):
    wire, ledger = sandbox.serve(), sandbox.state / "accounting.jsonl"
    sandbox.process.send_signal(signal.SIGSTOP)
    ledger.unlink()
    ledger.mkdir()
    sandbox.process.send_signal(signal.SIGCONT)
    run = one_run(wire)
    assert "Cannot write the ledger" in " ".join(wire.call("hello")["problems"])
    ledger.rmdir()
    eventually(lambda: not wire.call("hello")["problems"], REPAIR_SECONDS)
    assert [line["run"] for line in sandbox.ledger()] == [run]


@pytest.mark.parametrize(
    ("harm", "stop"),
    [
        (remove, signal.SIGTERM),
        *((harm, signal.SIGKILL) for harm in (remove, rename, truncate, overwrite, remove_folder)),
    ],
)
def test_what_is_spent_stays_spent_when_the_journal_is_removed(sandbox, harm, stop):
    wire = sandbox.serve(CAP)
    one_run(wire, cost_usd=1)
    harm(sandbox.state / "journal.jsonl")
    one_run(wire, cost_usd=3)
    sandbox.stop(stop)
    assert spent_usd(sandbox.serve()) == 4


def test_health_is_green_only_once_a_removed_journal_is_back(sandbox):
    wire = sandbox.serve(CAP)
    one_run(wire, cost_usd=4)
    remove(sandbox.state / "journal.jsonl")
    eventually(lambda: not wire.call("hello")["problems"], REPAIR_SECONDS)
    sandbox.stop(signal.SIGKILL)
    assert spent_usd(sandbox.serve()) == 4


def test_an_idle_daemon_rewrites_its_journal_and_keeps_what_was_in_its_place(sandbox):
    one_run(sandbox.serve(CAP), cost_usd=4)
    overwrite(sandbox.state / "journal.jsonl")
    eventually(lambda: "journal can be written again" in sandbox.log.read_text(), REPAIR_SECONDS)
    sandbox.stop(signal.SIGKILL)
    [kept] = sandbox.state.glob("journal-*.replaced")
    assert (spent_usd(sandbox.serve()), kept.read_text()[:7]) == (4, "another")


def test_removing_the_lock_file_lets_no_second_daemon_in(sandbox):
    sandbox.serve()
    sandbox.process.send_signal(signal.SIGSTOP)
    remove(sandbox.state / "lock")
    flags = ("--metrics", "off", "--socket", sandbox.folder / "other.sock")
    second = sandbox.cli("serve", *flags, timeout=REPAIR_SECONDS)
    assert (second.returncode, "already using the state" in second.stderr) == (1, True)


def test_a_daemon_whose_folder_another_took_says_so_and_writes_once_it_is_free(sandbox):
    wire = sandbox.serve(CAP)
    with scratch_sandbox() as other:
        other.env["SKILLD_STATE"] = str(sandbox.state)
        sandbox.process.send_signal(signal.SIGSTOP)
        shutil.rmtree(sandbox.state)
        theirs = one_run(other.serve())
        sandbox.process.send_signal(signal.SIGCONT)
        ours = one_run(wire, cost_usd=4)
        assert "another skilld" in " ".join(wire.call("hello")["problems"])
        assert runs_in_every_file(sandbox.state) == [theirs]
        assert other.stop() == 0
    eventually(lambda: not wire.call("hello")["problems"], REPAIR_SECONDS)
    sandbox.stop(signal.SIGKILL)
    assert spent_usd(sandbox.serve()) == 4
    assert runs_in_every_file(sandbox.state) == sorted([ours, theirs])
