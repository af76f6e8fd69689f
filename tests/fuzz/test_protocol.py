import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skilld import protocol
from tests.support.daemon import scratch_sandbox

CONFIG = """
slots = 2
stop_grace_seconds = 0
[skills.a]
writes_to = ["x"]
budget = { max_tokens = 5 }
[[caps]]
name = "a"
per = "day"
each = "profile"
max_cost_usd = 1
"""

FIELDS = {
    "admit": protocol.Admit,
    "checkpoint": protocol.Checkpoint,
    "charge": protocol.Charge,
    "renew": protocol.Renew,
    "acquire": protocol.Locks,
    "release": protocol.Locks,
    "finish": protocol.Finish,
    "record": protocol.Backfill,
    "kill": protocol.OfRun,
    "explain": protocol.OfRun,
    "renice": protocol.Renice,
    "extend": protocol.Extend,
    "adjust_cap": protocol.AdjustCap,
    "status": protocol.Params,
}

words = st.sampled_from(["a", "b", "cron", "/", "./\0", "~nobody/x", "", "\x1b[2J", "2026-01-01"])
numbers = st.sampled_from([0, 1, 7, -1, 0.5, 10**6, 10**12, 10**30])
usages = st.dictionaries(
    st.sampled_from(["prompt_tokens", "output_tokens", "input_tokens"]), numbers
)
anything = st.recursive(
    st.none() | st.booleans() | words | numbers | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=3,
)


def plausible(name, annotation, runs):
    """Mostly values of the right type, so that requests get past the decoder."""
    if name in ("run", "parent"):
        return st.sampled_from(runs[-4:])
    special = {"paths": st.lists(words, max_size=2), "usage": usages, "pid": st.just(1)}
    if name in special:
        return special[name]
    text = str(annotation)
    return (
        st.booleans() if "bool" in text else numbers if "int" in text or "float" in text else words
    )


def replies_to(wire, data):
    """Send anything. The daemon must go on to answer the request that follows it."""
    wire.socket.sendall(data + b"\n")
    marker = "end of input"
    wire.socket.sendall(b'{"jsonrpc":"2.0","id":"%b","method":"hello"}\n' % marker.encode())
    replies = []
    while (reply := wire.read()).get("id") != marker:
        assert reply["jsonrpc"] == "2.0"
        assert len(reply.keys() & {"result", "error", "method"}) == 1
        replies.append(reply)
    return replies


@pytest.fixture(scope="module")
def wire():
    with scratch_sandbox() as sandbox:
        yield sandbox.serve(CONFIG)


@settings(max_examples=100)
@given(st.binary(max_size=60))
def test_bytes_that_are_no_request_get_only_errors(wire, data):
    assert all("error" in reply for reply in replies_to(wire, data))


@settings(max_examples=100)
@given(st.data())
def test_any_conversation_gets_one_reply_for_each_request(wire, data):
    runs = [wire.call("admit", skill=None)["run"]]
    for method in data.draw(st.lists(st.sampled_from(["admit", *FIELDS]), min_size=5, max_size=15)):
        params = {}
        for field in msgspec.structs.fields(FIELDS[method]):
            if field.name != "wait_ms" and (field.required or data.draw(st.integers(0, 3)) == 0):
                is_wild = data.draw(st.integers(0, 15)) == 15
                values = anything if is_wild else plausible(field.name, field.type, runs)
                params[field.name] = data.draw(values)
        request = {"jsonrpc": "2.0", "id": "fuzz", "method": method, "params": params}
        [reply] = replies_to(wire, json.dumps(request).encode())
        assert reply["id"] == "fuzz"
        if method == "admit" and "result" in reply:
            runs.append(reply["result"]["run"])
    for run in runs:
        assert wire.call("finish", run=run)["run"] == run
