"""Stalls when much happens at once: to many runs or accounts, or in one large request."""

import json
import signal
from collections import Counter
from functools import partial

from skilld.client.spool import complete
from skilld.kernel.refusals import MAX_RUNS
from skilld.locations import SPOOL_NAME
from tests.benchmarks.measure import Figure, at_most
from tests.benchmarks.probe import Probe
from tests.benchmarks.processes import resident_bytes
from tests.benchmarks.servers import daemon
from tests.support.daemon import eventually

PATIENT = "lease_seconds = 3600\nmax_queue_seconds = 3600\n"
CAP_FOR_EACH_JOB = '[[caps]]\nname = "jobs"\neach = "job"\nper = "month"\nmax_tokens = 1000\n'
BATCH = 100
LONG_PATHS = 250
LINE_BYTES = 1_000_000


def spool(scale):
    lines = 2 * scale.live_runs
    with daemon(scale) as sandbox:
        draft, path = sandbox.folder / "draft", sandbox.state / SPOOL_NAME / "1.jsonl"
        records = (complete({"skill": "skill-0", "calls": [{"tokens": 7}]}) for _ in range(lines))
        draft.write_text("\n".join(map(json.dumps, records)))
        path.parent.mkdir(exist_ok=True)

        def collect():
            draft.rename(path)
            eventually(lambda: not path.exists())

        yield Probe(sandbox).stall(f"a spool file of {lines:,} lines", collect)
        assert sum(line["tokens"] == 7 for line in sandbox.ledger()) == lines


def reload(scale):
    """The new configuration has no limit on slots, and a cap that every run comes under."""
    runs = min(5 * scale.live_runs, MAX_RUNS - 1)
    with daemon(scale, f"slots = 1\n{PATIENT}") as sandbox:
        probe, wire = Probe(sandbox), sandbox.connect()
        admitted = _call_all(wire, "admit", [{"skill": "skill-0", "profile": "queued"}] * runs)
        assert {answer["state"] for answer in admitted} == {"queued"}
        cap = '[[caps]]\nname = "all"\nper = "day"\nmax_tokens = 1000\n'
        sandbox.config.write_text(PATIENT + cap)

        def free():
            sandbox.process.send_signal(signal.SIGHUP)
            last = wire.call("checkpoint", run=admitted[-1]["run"], wait_ms=60_000)
            assert last["verdict"] == "go"

        yield probe.stall(f"a reload that frees {runs:,} queued runs", free)

        def list_all():
            states = Counter(row["state"] for row in wire.call("status")["runs"])
            assert states == {"running": runs + 1}

        yield probe.stall("`ps` on them all", list_all)


def long_paths(scale):
    """Each path has 4,000 characters, and half as many folders."""
    with daemon(scale) as sandbox:
        probe, wire = Probe(sandbox), sandbox.connect()
        holder, waiter = (wire.call("admit", skill=None)["run"] for _ in range(2))
        count = min(LONG_PATHS, scale.skills)
        paths = [f"{sandbox.home}/{number}{'/a' * 2000}" for number in range(count)]

        def lock():
            assert wire.call("acquire", run=holder, paths=paths)["verdict"] == "go"
            assert wire.call("acquire", run=waiter, paths=paths)["verdict"] == "wait"
            wire.call("release", run=holder, paths=paths)
            assert wire.call("checkpoint", run=waiter)["verdict"] == "go"

        yield probe.stall(f"two runs' `acquire` of the same {count} long paths", lock)


def lost_together(scale):
    runs = scale.live_runs
    with daemon(scale, PATIENT) as sandbox:
        probe, wire, holder = Probe(sandbox), sandbox.connect(), sandbox.connect()
        last = _call_all(holder, "admit", [{"skill": "skill-0", "tied": True}] * runs)[-1]["run"]

        def hang_up():
            holder.close()
            assert wire.call("renew", run=last, wait_ms=60_000)["reason"] == "lost"

        yield probe.stall(f"the loss of {runs:,} tied runs", hang_up)

        # A reload gives every run a whole lease, so these all run out together.
        last = _call_all(wire, "admit", [{"skill": "skill-0"}] * runs)[-1]["run"]
        sandbox.config.write_text("lease_seconds = 3\n")

        def fall_silent():
            wire.call("reload")
            eventually(lambda: wire.call("explain", run=last).get("record"))

        yield probe.stall(f"the end of {runs:,} leases", fall_silent)
        assert sum(line["outcome"] == "lost" for line in sandbox.ledger()) == 2 * runs


def accounts(scale):
    count = 2 * scale.live_runs
    with daemon(scale, PATIENT + CAP_FOR_EACH_JOB) as sandbox:
        probe, wire = Probe(sandbox), sandbox.connect()
        spent = {"skill": None, "calls": [{"tokens": 7}]}
        _call_all(wire, "record", [{**spent, "key": f"{n}", "job": f"{n}"} for n in range(count)])

        def caps():
            assert len(wire.call("caps")["caps"]) == count

        def scrape():
            assert 'skilld_cap_spent_tokens{cap="jobs"' in sandbox.scrape()

        def glance():
            assert [cap["spent"] for cap in wire.call("glance")["figures"]["caps"]] == [7]

        def frame():
            wire.call("subscribe")
            while (message := wire.read())["method"] != "summary":
                pass
            assert len(message["params"]["caps"]) == count

        looks = {"`caps`": caps, "a scrape": scrape, "`status`": glance, "a frame of `top`": frame}
        for what, work in looks.items():
            yield probe.stall(f"{what} with {count:,} accounts", work)


def unfinished_lines(scale):
    count = scale.idle_connections * 8 // 5
    with daemon(scale) as sandbox:
        probe, resident = Probe(sandbox), partial(resident_bytes, sandbox.process.pid)
        before = resident()

        def hoard():
            for _ in range(count):
                sandbox.connect().socket.sendall(b" " * LINE_BYTES)
            honest = sandbox.connect()
            honest.socket.sendall(b" " * LINE_BYTES)
            assert honest.call("hello")["protocol"]

        what = f"{count:,} unfinished lines of 1 MB"
        yield probe.stall(what, hoard)
        yield Figure(f"Memory taken by {what}", "MB", resident() - before, target=at_most(100e6))


def _call_all(wire, method, params):
    results = []
    for start in range(0, len(params), BATCH):
        sent = [wire.send(method, **each) for each in params[start : start + BATCH]]
        results += map(wire.result, sent)
    return results
