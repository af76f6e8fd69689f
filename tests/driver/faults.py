"""What befalls a daemon from outside: its files go, and Redis forgets."""

import contextlib
import gzip
import json
import os
import shutil
import signal

from tests.driver import moves
from tests.driver.checks import require
from tests.driver.machine import CONNECTIONS

LEDGER = "accounting.jsonl"
JOURNAL = "journal.jsonl"


def ledger_lines(state):
    """Of every ledger file. While one is compressed, it is there in both forms."""
    lines = []
    for path in state.glob("accounting*"):
        if path.suffix == ".jsonl":
            lines += _lines(path.read_bytes())
        elif path.suffix == ".gz" and not path.with_suffix("").exists():
            lines += _lines(gzip.decompress(path.read_bytes()))
    return lines


def _lines(data):
    return [json.loads(line) for line in data.splitlines()]


@contextlib.contextmanager
def _frozen(machine):
    """So that the driver knows exactly what was in a file when it went."""
    process = machine.sandbox.process
    process.send_signal(signal.SIGSTOP)
    is_stopped = process.returncode is None and os.WIFSTOPPED(
        os.waitpid(process.pid, os.WUNTRACED)[1]
    )
    require(is_stopped, "The daemon died.")
    try:
        yield machine.sandbox.state
    finally:
        process.send_signal(signal.SIGCONT)


def _spool(state, name, data):
    for folder in (state, state / "spool"):
        folder.mkdir(mode=0o700, exist_ok=True)
    (state / "spool/draft").write_bytes(data)
    (state / "spool/draft").rename(state / "spool" / name)


def _remove_folder(state, folder):
    """Unread spool files are put back, since nobody had acknowledged them."""
    unread = {path.name: path.read_bytes() for path in state.glob("spool/*.jsonl")}
    if folder.exists():
        shutil.rmtree(folder)
    for name, data in unread.items():
        _spool(state, name, data)


def remove_ledger(machine, dice):
    with _frozen(machine) as state, contextlib.suppress(FileNotFoundError):
        machine.removed_lines += _lines((state / LEDGER).read_bytes())
        (state / LEDGER).unlink()


def remove_journal(machine, dice):
    (machine.sandbox.state / JOURNAL).unlink(missing_ok=True)


def remove_socket(machine, dice):
    machine.sandbox.socket.unlink(missing_ok=True)


def remove_spool(machine, dice):
    with _frozen(machine) as state:
        _remove_folder(state, state / "spool")


def remove_state(machine, dice):
    with _frozen(machine) as state:
        machine.removed_lines += ledger_lines(state)
        _remove_folder(state, state)


def remove_skill(machine, dice):
    """One that takes no lock, or the driver could not tell what a run was given."""
    name = dice.choice([name for name in moves.SKILLS if name not in moves.WRITES_TO])
    if (machine.sandbox.library / name).exists():
        shutil.rmtree(machine.sandbox.library / name)
    else:
        machine.sandbox.skill(name, moves.SKILLS[name])


def leave_in_spool(machine, dice):
    params = moves.record(machine, dice).params
    _spool(machine.sandbox.state, f"{params['key']}.jsonl", json.dumps(params).encode() + b"\n")


def hang_up(machine, dice):
    machine.hang_up(dice.randrange(CONNECTIONS))


def evict_key(redis, dice):
    with redis.client() as client:
        keys = sorted(client.keys())
        client.delete(*dice.sample(keys, min(len(keys), dice.choice((1, 1, 2, 5)))) or ["none"])


def restart_redis(redis, dice):
    redis.kill()
    redis.start()


OF_MACHINE = (
    remove_ledger,
    remove_journal,
    remove_socket,
    remove_spool,
    remove_state,
    remove_skill,
    leave_in_spool,
    hang_up,
)
OF_REDIS = (evict_key, restart_redis)
