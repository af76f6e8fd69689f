"""State folders, each left by a daemon that was killed at work."""

import json
import shutil
import signal
import subprocess
import time

from tests.durability.samples import reading_of
from tests.support.daemon import eventually, scratch_sandbox
from tests.support.fleet import Fleet
from tests.support.released import released_bin

USAGE = {
    "input_tokens": 11,
    "cache_read_input_tokens": 70,
    "cache_creation_input_tokens": 13,
    "output_tokens": 17,
}
POLICY = """\
timezone = "UTC"
lock_root = "/vault"
stop_grace_seconds = 900
overdraft_after_seconds = 900
defer_after_seconds = 900
prices.house = { input = 1000, output = 2000 }
skills.writer = { priority = 40, writes_to = ["notes"], depends_on = ["clerk"] }
skills.urgent = { priority = 90, writes_to = ["notes"] }
skills.boss.budget = { max_tokens = 5000, max_cost_usd = 9 }
skills.tiny.budget = { max_tokens = 1 }
caps = [{ name = "each", per = "month", each = "profile", max_tokens = 10_000 }]

[[provider_limits]]
name = "narrow"
provider = "narrow"
max_in_flight = 1
max_requests_per_minute = 100
max_tokens_per_minute = 10_000
"""
FLEET_CAP = """\
timezone = "UTC"
caps = [{ name = "team", per = "month", max_tokens = 100_000, scope = "fleet" }]
"""
SPOOLED = {
    "skill": "spooled",
    "profile": "night",
    "origin": "cron",
    "lane": "hermes:night",
    "wall_ms": 1500,
    "tool_calls": 2,
    "calls": [
        {"usage": USAGE, "model": "house", "provider": "own", "run": "gone", "key": "first"},
        {"tokens": 3, "cost_usd": 0.25, "estimated": True, "fingerprint": "f", "retry_after_ms": 1},
    ],
}


def busy(sandbox, folder):
    wire = sandbox.serve(POLICY)

    def admit(skill, **more):
        time.sleep(0.005)  # A time of 0 would be left out.
        return wire.call("admit", skill=skill, **more)["run"]

    # A turn with pasted skills, a subagent that reads one twice, and a detached child.
    turn = admit(None, lane="hermes:chat", workdir="/work", carried_skill="old", key="turn")
    boss = admit("boss", parent=turn, follows=True, pasted_tokens=9)
    peer = admit("peer", parent=boss, follows=True, pasted_tokens=7)
    helper = admit(None, parent=peer, lane="hermes:helper")
    clerk = admit("clerk", parent=helper, follows=True)
    admit("boss", parent=clerk, follows=True, load=True)
    admit("boss", parent=clerk, follows=True, load=True)
    admit("later", parent=clerk, detached=True, origin="background")
    wire.call("checkpoint", run=clerk, tool="read")
    wire.call("charge", run=clerk, usage=USAGE, model="house")
    wire.call("charge", run=clerk, usage=USAGE, model="unknown", estimated=True)
    wire.call("renew", run=clerk, approval=True)
    ended = admit("ended", parent=helper, lane="hermes:other")
    wire.call("finish", run=ended)
    wire.call("charge", run=ended, tokens=4)
    wire.call("renew", run=clerk, approval=False)

    # A lock whose holder was lost, and the line that then forms behind it.
    doomed = sandbox.connect()
    doomed.call("admit", skill="writer", tied=True)
    admit("writer", profile="studio")
    doomed.close()
    eventually(lambda: "lost" in [line["outcome"] for line in sandbox.ledger()])
    wire.call("acquire", run=admit("urgent"), paths=["index"])
    wire.call("acquire", run=admit("blocked"), paths=["notes"])

    # Runs that were stopped and have not ended, and a cap that was raised and is nearly spent.
    wire.call("charge", run=admit("tiny", profile="spender"), tokens=9000)
    wire.call("adjust_cap", name="each", each="spender", tokens=500)
    first, second = admit("first"), admit("second")
    wire.call("acquire", run=first, paths=["a"])
    wire.call("acquire", run=second, paths=["b"])
    wire.call("acquire", run=first, paths=["b"])
    wire.call("acquire", run=second, paths=["a"])

    # A call that misses its turn at a provider, then one in flight, and a Retry-After.
    call = {"reserve": 50, "model": "house", "provider": "narrow"}
    early, absent = admit("early"), admit("absent")
    wire.call("checkpoint", run=early, **call)
    wire.call("checkpoint", run=absent, **call)
    wire.call("charge", run=early, tokens=20, model="house", provider="narrow")
    wire.call("checkpoint", run=admit("patient"), **call, wait_ms=30_000)
    wire.call("charge", run=early, tokens=0, provider="narrow", retry_after_ms=900_000)

    # A run whose line has nearly every field. It ends in a model call.
    gate = admit("gate")
    wire.call("acquire", run=gate, paths=["gate"])
    veteran = admit("veteran", parent=gate, detached=True, carried_skill="old", origin="cron")
    wire.call("acquire", run=veteran, paths=["gate"], wait_ms=5)
    wire.call("finish", run=gate)
    wire.call("charge", run=veteran, usage=USAGE, model="house")
    wire.call("charge", run=veteran, usage=USAGE, model="unknown", estimated=True)
    wire.call("renew", run=veteran, approval=True, wait_ms=5)
    wire.call("checkpoint", run=veteran, reserve=5)
    wire.call("finish", run=veteran)
    spares = [admit("spare", origin="background") for _ in range(2)]

    # With one slot, a newcomer preempts those who check in.
    sandbox.stop(signal.SIGKILL)
    wire = sandbox.serve("slots = 1\n" + POLICY)
    admit("first")
    for run in (*spares, early):
        wire.call("checkpoint", run=run)
    wire.call("finish", run=spares[0])
    sandbox.stop(signal.SIGKILL)
    spool = f"from skilld.client.spool import spool; spool({SPOOLED!r})"
    subprocess.run([released_bin() / "python", "-I", "-c", spool], env=sandbox.env, check=True)
    keep(sandbox, folder)


def observing(sandbox, folder):
    wire = sandbox.serve('mode = "observe"\n' + POLICY)
    wire.call("admit", skill="writer")
    for is_ended in (True, False):
        waiter = wire.call("admit", skill="urgent")["run"]
        tiny = wire.call("admit", skill="tiny", parent=waiter)["run"]
        for _ in range(2):
            wire.call("charge", run=tiny, tokens=5, cost_usd=0.5)
        if is_ended:
            wire.call("finish", run=waiter)
    sandbox.stop(signal.SIGKILL)
    keep(sandbox, folder)


def power_cut(sandbox, folder):
    """The ledger has a run's line, and the journal lost the entry that ended it."""
    wire = sandbox.serve(POLICY)
    run = wire.call("admit", skill="twice")["run"]
    journal = (sandbox.state / "journal.jsonl").read_bytes()
    wire.call("finish", run=run)
    sandbox.stop(signal.SIGKILL)
    (sandbox.state / "journal.jsonl").write_bytes(journal)
    sandbox.serve()
    sandbox.stop()
    keep(sandbox, folder)


def fleet(_, folder):
    with Fleet() as fleet:
        ours, theirs = machines = fleet.machines(2, FLEET_CAP)

        def spend(machine, tokens):
            wire = machine.connect()
            run = wire.call("admit", skill="work", wait_ms=30_000)["run"]
            wire.call("checkpoint", run=run, reserve=tokens, wait_ms=30_000)
            wire.call("charge", run=run, tokens=tokens)
            wire.call("finish", run=run)

        def agree_on(**figures):
            def agree():
                caps = [machine.connect().call("caps")["caps"][0] for machine in machines]
                return all(cap[k]["tokens"] == v for cap in caps for k, v in figures.items())

            eventually(agree)

        spend(theirs, 50)
        agree_on(spent=50)
        ours.connect().call("adjust_cap", name="team", reset=True, tokens=1000)
        theirs.connect().call("adjust_cap", name="team", tokens=2000)
        spend(ours, 300)
        spend(theirs, 400)
        agree_on(spent=700, limits=103_000)
        for machine in machines:
            machine.stop()
        (folder / "redis.json").write_text(json.dumps(dump(fleet.redis), indent=1) + "\n")
        ours.config.write_text(FLEET_CAP + '[fleet]\nurl = "unix:///absent/redis.sock"\n')
        keep(ours, folder)


def dump(redis):
    """Each key's content, with MessagePack in hex."""
    client, keys = redis.client(), {}
    for key in sorted(client.keys()):
        match client.type(key):
            case b"string":
                content = {"string": client.get(key).hex()}
            case b"hash":
                content = {"hash": {k.decode(): v.hex() for k, v in client.hgetall(key).items()}}
            case _:
                members = client.zrange(key, 0, -1, withscores=True)
                content = {"zset": {member.decode(): score for member, score in members}}
        keys[key.decode()] = content
    return {"saved_at_ms": round(time.time() * 1000), "keys": keys}


def keep(sandbox, folder):
    """With what the same code makes of it, which later code must make of it too."""
    unwanted = shutil.ignore_patterns("lock", "prices-*")
    shutil.copytree(sandbox.state, folder, ignore=unwanted, dirs_exist_ok=True)
    shutil.copy(sandbox.config, folder)
    with scratch_sandbox() as reader:
        lines = (json.dumps(pair) for pair in reading_of(reader, folder).items())
        (folder / "reading.jsonl").write_text("\n".join(lines) + "\n")
