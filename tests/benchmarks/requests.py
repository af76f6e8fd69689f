"""What a request costs, beside servers that only echo it."""

import contextlib
from functools import partial
from statistics import median

from tests.benchmarks.layers import kernel_alone, kernel_and_store
from tests.benchmarks.measure import compare, paired, repeated, seconds_of
from tests.benchmarks.servers import daemon, echo_server
from tests.benchmarks.traffic import DETAILED, PLAIN, Caller, check_ledger, side_by_side

CONNECTIONS = 64
PIPELINED = 96
DOLLAR_CAP = '[[caps]]\nname = "all"\nper = "month"\nmax_cost_usd = 1e9\n'


def round_trip(scale):
    def play(callers):
        return median_round_trip(callers[0], scale.round_seconds)

    with kernel_and_store(scale) as durable:
        results = _rounds(scale, play, kernel=kernel_alone(scale), durable=durable)
    yield from _beside_echo(results, "Median round trip, one client", "µs")
    for name, measure in (("kernel", "the kernel"), ("durable", "the kernel and its writes")):
        yield compare(f"Of that, {measure}", "µs", results[name], "echo", results["streams"])
    results = _rounds(scale, play, script=DETAILED, config=DOLLAR_CAP)
    measure = "Round trip with keys, priced usage and a cap"
    yield compare(measure, "µs", results["skilld"], "echo", results["streams"])


def connections(scale):
    # Each connection finishes its run, so a round needs time for several.
    play = partial(side_by_side, seconds=3 * scale.round_seconds)
    measure = f"Requests a second, {CONNECTIONS} connections"
    yield from _beside_echo(_rounds(scale, play, CONNECTIONS), measure, "")


def pipelined(scale):
    def play(callers):
        with contextlib.closing(callers[0].batches(PIPELINED // 4)) as batches:
            next(batches)
            seconds = repeated(partial(seconds_of, next, batches), scale.round_seconds)
        return PIPELINED * len(seconds) / sum(seconds)

    results = _rounds(scale, play, kernel=kernel_alone(scale))
    yield from _beside_echo(results, f"Requests a second, pipelined by {PIPELINED}", "")
    rates = [1 / seconds for seconds in results["kernel"]]
    yield compare("Events a second, the kernel alone", "", rates, "echo", results["streams"])


def median_round_trip(caller, seconds):
    """Of the runs' means, so that the dearest of the four methods cannot hide above the median."""
    return median(sum(run) / len(run) for run in repeated(caller.one_run, seconds))


def _beside_echo(results, measure, unit):
    yield compare(measure, unit, results["skilld"], "echo", results["streams"])
    yield compare("The same", unit, results["skilld"], "echo, plain sockets", results["sockets"])


def _rounds(scale, play, connections=1, script=PLAIN, config="", **others):
    with daemon(scale, config) as sandbox, contextlib.ExitStack() as stack:
        paths = {"skilld": sandbox.socket}
        for style in ("streams", "sockets"):
            paths[style] = stack.enter_context(echo_server(sandbox.folder, style))
        callers = {
            name: [stack.enter_context(Caller(path, script)) for _ in range(connections)]
            for name, path in paths.items()
        }
        plays = {name: partial(play, callers[name]) for name in paths}
        results = paired(scale.rounds, **plays, **others)
        check_ledger(sandbox, callers["skilld"])
    return results
