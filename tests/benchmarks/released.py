"""What a step and a request cost, beside the daemon of 0.1.0."""

import contextlib
import itertools
from functools import partial
from statistics import median

from tests.benchmarks.capped import CAP
from tests.benchmarks.measure import at_most, compare, paired, repeated
from tests.benchmarks.processes import cpu_seconds
from tests.benchmarks.requests import CONNECTIONS, PIPELINED
from tests.benchmarks.servers import daemon
from tests.benchmarks.traffic import MODEL, TOKENS, USAGE, Caller, check_ledger, line, side_by_side
from tests.support.released import as_released

STEPS = 10

_ASK = {**MODEL, "context_tokens": 12_300, "reserve": 500}
_USED = {**MODEL, "usage": USAGE}
_RESULT = {"fingerprint": "5d41402abc4b2a76-SERIAL"}
_PLACE = {"lane": "chat", "profile": "bench"}
_TURN = {"id": "RUN", **_PLACE, "host": "hermes", "skills": [{"name": "skill-0"}]}

# Each is what begins a skill's work, one step of it, and what ends it.
RUN_METHODS = (
    line(1, "admit", skill="skill-0", **_PLACE),
    (
        line(2, "checkpoint", run="RUN", key="SERIAL.0", **_ASK),
        line(2, "charge", run="RUN", key="SERIAL.1", **_USED),
        line(2, "checkpoint", run="RUN", key="SERIAL.2", tool="read_file"),
        line(2, "charge", run="RUN", key="SERIAL.3", **_RESULT),
    ),
    line(2, "finish", run="RUN"),
)
_HASHES = {**_RESULT, "shape": "7d793037a0760186-SERIAL", "arguments": "9e107d9d372bb682-SERIAL"}
_RETURNED = {"kind": "result", "key": "SERIAL.3", "duration_ms": 12, **_HASHES}
_REPORTED = {"kind": "usage", "key": "SERIAL.1", "asked": "SERIAL.0", **_USED}
TURN_METHODS = (
    line(2, "turn.poll", turn=_TURN),
    (
        line(2, "turn.model", turn=_TURN, key="SERIAL.0", reports=[_RETURNED], **_ASK),
        line(2, "turn.tool", turn=_TURN, key="SERIAL.2", reports=[_REPORTED], tool="read_file"),
    ),
    line(2, "turn.end", turn=_TURN),
)


def step(scale):
    """A priced model call and a tool call, in a skill with three budgets."""
    methods = {"ours": TURN_METHODS, "released": RUN_METHODS}
    with _daemons(scale) as boxes, contextlib.ExitStack() as stack:
        callers = {name: stack.enter_context(Caller(box.socket)) for name, box in boxes.items()}
        plays = {
            name: partial(_steps, box, callers[name], methods[name], scale.round_seconds)
            for name, box in boxes.items()
        }
        results = paired(scale.rounds, **plays)
        for name, box in boxes.items():
            _check_steps(box, callers[name].runs)
    ours, theirs = (list(zip(*results[name], strict=True)) for name in methods)
    baseline = "0.1.0, four round trips"
    yield compare(
        "A step through the turn methods", "µs", ours[0], baseline, theirs[0], at_most(0.75)
    )
    yield compare("Its CPU time in the daemon", "µs", ours[1], baseline, theirs[1])


def requests(scale):
    """The traffic of `round-trip`, `connections`, `pipelined` and `capped`."""
    seconds = scale.round_seconds

    def alone(callers):
        repeated(callers[0].one_run, seconds)

    def pipelined(callers):
        with contextlib.closing(callers[0].batches(PIPELINED // 4)) as batches:
            repeated(partial(next, batches), seconds)

    yield _cpu_time(scale, "from one client", alone)
    together = partial(side_by_side, seconds=seconds)
    yield _cpu_time(scale, f"among {CONNECTIONS} connections", together, CONNECTIONS)
    yield _cpu_time(scale, f"pipelined by {PIPELINED}", pipelined)
    yield _cpu_time(scale, "under a cap", alone, config=CAP)


def _cpu_time(scale, how, send, connections=1, config=""):
    def play(box, callers):
        runs, before = sum(caller.runs for caller in callers), cpu_seconds(box.process.pid)
        send(callers)
        used = cpu_seconds(box.process.pid) - before
        return used / (4 * (sum(caller.runs for caller in callers) - runs))

    with _daemons(scale, config) as boxes, contextlib.ExitStack() as stack:
        callers = {
            name: [stack.enter_context(Caller(box.socket)) for _ in range(connections)]
            for name, box in boxes.items()
        }
        plays = {name: partial(play, box, callers[name]) for name, box in boxes.items()}
        results = paired(scale.rounds // 3 + 1, **plays)
        for name, box in boxes.items():
            check_ledger(box, callers[name])
    measure = f"CPU time of a request {how}"
    return compare(measure, "µs", results["ours"], "0.1.0", results["released"], at_most(1.2))


@contextlib.contextmanager
def _daemons(scale, config=""):
    with daemon(scale, config) as ours, as_released(), daemon(scale, config) as released:
        yield {"ours": ours, "released": released}


def _steps(box, caller, methods, seconds):
    """The median time of a step, and the daemon's CPU time for one."""
    begin, requests, end = methods

    def one_skill():
        run = caller.begin(begin)
        before = cpu_seconds(box.process.pid)
        times = [caller.seconds_for(requests, run) for _ in range(STEPS)]
        used = cpu_seconds(box.process.pid) - before
        caller.seconds_for([end], run)
        caller.runs += 1
        return times, used / STEPS

    times, used = zip(*repeated(one_skill, seconds), strict=True)
    return median(itertools.chain(*times)), median(used)


def _check_steps(box, runs):
    lines = [entry for entry in box.ledger() if entry["skill"] == "skill-0"]
    ends = {(e["outcome"], e["model_calls"], e["tool_calls"], e["output_tokens"]) for e in lines}
    assert (len(lines), ends) == (runs, {("ok", STEPS, STEPS, STEPS * TOKENS)}), ends
    assert all(entry["cost_usd"] for entry in lines)
