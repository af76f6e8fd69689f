"""One model call under a shared cap, checked before and charged after, by each one's client."""

import contextlib
import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import NamedTuple

from skilld.client import Client
from tests.benchmarks import peers
from tests.benchmarks.measure import compare, paired, repeated, seconds_of
from tests.benchmarks.processes import cpu_seconds
from tests.benchmarks.servers import daemon
from tests.support.redis import RedisServer

LIMIT = 10**12
ESTIMATE = 1000
ACTUAL = 1200
CAP = f'[[caps]]\nname = "all"\nper = "month"\nmax_tokens = {LIMIT}\n'

CHECK = """
local spent, reserved = unpack(redis.call('HMGET', KEYS[1], 'spent', 'reserved'))
if (spent or 0) + (reserved or 0) + ARGV[1] > tonumber(ARGV[2]) then return 0 end
redis.call('HINCRBY', KEYS[1], 'reserved', ARGV[1])
return 1
"""
CHARGE = """
redis.call('HINCRBY', KEYS[1], 'reserved', -ARGV[1])
return redis.call('HINCRBY', KEYS[1], 'spent', ARGV[2])
"""


class Meter(NamedTuple):
    call: Callable[[], object]
    spent: Callable[[], int]
    server_pid: int


class Cost(NamedTuple):
    """Of one check and charge."""

    seconds: float
    client_cpu_seconds: float
    server_cpu_seconds: float


def check_and_charge(scale):
    sys.path.insert(0, peers.libraries())
    with daemon(scale, CAP) as sandbox, contextlib.ExitStack() as stack:
        plays = {
            name: partial(_play, stack.enter_context(meter(sandbox)), scale.round_seconds)
            for name, meter in (("skilld", _skilld), ("redis", _redis))
        }
        results = paired(scale.rounds, **plays)
    ours, redis = (Cost(*zip(*results[name], strict=True)) for name in plays)
    measure = "A capped check and charge"
    yield compare(measure, "µs", ours.seconds, "Redis Lua, redis-py", redis.seconds)
    yield compare(
        "Its CPU time in the client",
        "µs",
        ours.client_cpu_seconds,
        "redis-py",
        redis.client_cpu_seconds,
    )
    yield compare(
        "Its CPU time in the server",
        "µs",
        ours.server_cpu_seconds,
        "redis-server",
        redis.server_cpu_seconds,
    )


def _play(meter, round_seconds):
    def clocks():
        return time.process_time(), cpu_seconds(meter.server_pid)

    spent, before = meter.spent(), clocks()
    seconds = repeated(partial(seconds_of, meter.call), round_seconds)
    used = [(now - then) / len(seconds) for now, then in zip(clocks(), before, strict=True)]
    assert meter.spent() - spent == ACTUAL * len(seconds)
    return Cost(median(seconds), *used)


@contextlib.contextmanager
def _skilld(sandbox):
    wire = sandbox.connect()
    client = Client(sandbox.socket, state=sandbox.state, timeout_seconds=60, fail_closed=True)
    with client, client.run("uncatalogued") as run:

        def call():
            run.checkpoint(reserve=ESTIMATE)
            run.charge(ACTUAL)

        yield Meter(
            call, lambda: wire.call("caps")["caps"][0]["spent"]["tokens"], sandbox.process.pid
        )


@contextlib.contextmanager
def _redis(sandbox):
    """As durable as skilld: appended before the reply, and synced each second."""
    import redis

    durable = ("--appendonly", "yes", "--appendfsync", "everysec")
    with RedisServer(sandbox.folder, *durable) as server, redis.from_url(server.url) as client:
        check, charge = client.register_script(CHECK), client.register_script(CHARGE)

        def call():
            assert check(["cap"], [ESTIMATE, LIMIT])
            charge(["cap"], [ESTIMATE, ACTUAL])

        yield Meter(call, lambda: int(client.hget("cap", "spent") or 0), server.process.pid)
