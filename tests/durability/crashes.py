"""Kills the real daemon at random moments under load: `python -m tests.durability.crashes`."""

import argparse
import itertools
import random
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from skilld.ledger.reader import Skipped, read_ledger
from tests.support.daemon import PATIENCE_SECONDS, SKILLD, Wire, scratch_sandbox

CLIENTS = 16
LOCKS = 4
CONFIG = """
slots = 6
[[caps]]
name = "all"
per = "month"
max_tokens = 1000000000000
[ledger]
sync = "{sync}"
rotate_megabytes = 0.05
"""


class Client:
    """Repeats each request, with its key, until some daemon has answered it."""

    def __init__(self, number, socket, writers, done):
        self.random = random.Random(number)
        self.keys = (f"{number}-{count}" for count in itertools.count())
        self.socket, self.writers, self.done = socket, writers, done
        self.wire = None
        self.acknowledged = {}
        self.repeats = 0

    def work(self):
        while not self.done.is_set():
            self.run_once(self.random.randrange(LOCKS))
        self.wire.close()

    def run_once(self, lock):
        answer = self.call("admit", skill=f"writer-{lock}", key=next(self.keys), wait_ms=50)
        run = answer["run"]
        while answer["verdict"] == "wait":
            answer = self.call("checkpoint", run=run, wait_ms=50)
        assert answer["verdict"] == "go", answer
        assert self.writers[lock].acquire(blocking=False), "a lock was granted twice"
        charges = [self.random.randint(1, 1000) for _ in range(self.random.randint(1, 4))]
        for tokens in charges:
            self.call("checkpoint", run=run, reserve=tokens, key=next(self.keys))
            self.call("charge", run=run, tokens=tokens, key=next(self.keys))
        self.writers[lock].release()
        self.call("finish", run=run)
        self.acknowledged[run] = (sum(charges), len(charges), "ok")

    def call(self, method, **params):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            assert time.monotonic() < deadline, "No daemon came back."
            try:
                self.wire = self.wire or Wire(self.socket)
                return self.wire.call(method, **params)
            except (ConnectionError, FileNotFoundError):
                if self.wire:
                    self.wire.close()
                    self.repeats += 1
                self.wire = None
                time.sleep(0.02)


def kill_repeatedly(sandbox, kills, chance):
    start_seconds = 0.5
    for _ in range(kills):
        sandbox.config.write_text(CONFIG.format(sync=chance.choice(("second", "always"))))
        if chance.random() < 0.2:
            # This one may die in the middle of recovering.
            command = [*SKILLD, "serve", "--metrics", "off", "--skills", sandbox.library]
            sandbox.process = subprocess.Popen(command, env=sandbox.env, stderr=subprocess.DEVNULL)
            time.sleep(start_seconds * chance.uniform(0.7, 1.05))
        else:
            began = time.monotonic()
            sandbox.serve().close()
            start_seconds = time.monotonic() - began
            time.sleep(chance.uniform(0, 0.3))
        assert sandbox.stop(signal.SIGKILL) == -signal.SIGKILL, sandbox.log.read_text()


def survive(kills, seed=0):
    """Returns a summary, having checked the ledger and the cap against what clients were told."""
    with scratch_sandbox() as sandbox, ThreadPoolExecutor(CLIENTS) as pool:
        for lock in range(LOCKS):
            sandbox.skill(f"writer-{lock}", f"writes_to: [file-{lock}]")
        writers, done = [threading.Lock() for _ in range(LOCKS)], threading.Event()
        clients = [Client(number, sandbox.socket, writers, done) for number in range(CLIENTS)]
        working = [pool.submit(client.work) for client in clients]
        try:
            kill_repeatedly(sandbox, kills, random.Random(seed))
        finally:
            done.set()
        wire = sandbox.serve()
        for future in working:
            future.result()

        skipped = Skipped()
        lines = list(read_ledger(sandbox.state, skipped))
        told = {run: usage for client in clients for run, usage in client.acknowledged.items()}
        tokens = sum(usage[0] for usage in told.values())
        assert not skipped.warnings()
        assert len(lines) == len(told) > 0, "a run has no ledger line, or two"
        assert {line.run: (line.tokens, line.model_calls, line.outcome) for line in lines} == told
        assert wire.call("caps")["caps"][0]["spent"] == {"tokens": tokens}
        assert wire.call("status")["runs"] == []
    return {
        "kills": kills,
        "runs": len(told),
        "charges": sum(usage[1] for usage in told.values()),
        "repeated requests": sum(client.repeats for client in clients),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    summary = survive(args.kills, args.seed)
    print(", ".join(f"{count:,} {what}" for what, count in summary.items()))
    print("No charge was lost or doubled, and no lock was granted twice.")
