import contextlib
import json
import socket

import pytest

from tests.support.daemon import RpcError, Sandbox, eventually, scratch_sandbox


@pytest.fixture(scope="module")
def shared():
    with scratch_sandbox() as sandbox:
        sandbox.skill("writer", "writes_to: [notes]")
        sandbox.serve()
        yield sandbox


@pytest.fixture
def wire(shared: Sandbox):
    with contextlib.closing(shared.connect()) as wire:
        yield wire


def request(method, params):
    return b'{"jsonrpc":"2.0","id":7,"method":"%b","params":%b}' % (method, params)


@pytest.mark.parametrize(
    ("line", "code", "request_id"),
    [
        (b"not json", -32700, None),
        (b'{"jsonrpc":"2.0","id":7,"method":"\xff"}', -32700, 7),
        (b"[1, 2]", -32600, None),
        (b'{"id":7,"method":"hello"}', -32600, 7),
        (b'{"jsonrpc":"2.0","id":{},"method":"hello"}', -32600, None),
        (request(b"charge", b'{"usage":' + b"[" * 500_000 + b"]" * 500_000 + b"}"), -32600, None),
        (request(b"admit", b'{"skill":"%b"}' % (b"x" * 3 * 2**20)), -32600, None),
        (request(b"admitt", b"{}"), -32601, 7),
        (request(b"admit", b"{}"), -32602, 7),
        (request(b"admit", b'["a"]'), -32602, 7),
        (request(b"admit", b'{"skill":"a","prority":1}'), -32602, 7),
        (request(b"admit", b'{"skill":"a","workdir":"relative"}'), -32602, 7),
        (request(b"charge", b'{"run":"r","tokens":-1}'), -32602, 7),
        (request(b"charge", b'{"run":"r","tokens":%b}' % (b"9" * 30)), -32602, 7),
        (request(b"charge", b'{"run":"r","cost_usd":1e999}'), -32602, 7),
        (request(b"charge", b'{"run":"r","cost_usd":0,"usage":{"what":1}}'), -32602, 7),
        (request(b"finish", b'{"run":"r","partial":"%b"}' % (b"x" * 65_537)), -32602, 7),
        (request(b"checkpoint", b'{"run":"never"}'), -32001, 7),
        (request(b"admit", b'{"skill":"a","parent":"never"}'), -32001, 7),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_bad_request_gets_one_error_and_the_connection_goes_on(wire, line, code, request_id):
    wire.socket.sendall(line + b"\n")
    reply = wire.read()
    assert (reply["error"]["code"], reply["id"]) == (code, request_id)
    assert wire.call("hello")["protocol"] == 1
    assert not wire.early


def test_requests_may_be_split_ended_with_crlf_or_left_unterminated(wire):
    line = b'{"jsonrpc":"2.0","id":"x","method":"hello","params":null}'
    for part in (
        b"\n",
        line[:9],
        line[9:] + b"\r\n",
        b'{"jsonrpc":"2.0","method":"hello"}\n',
        line,
    ):
        wire.socket.sendall(part)
    wire.socket.shutdown(socket.SHUT_WR)
    assert [json.loads(reply)["id"] for reply in wire.lines] == ["x", "x"]


def test_the_line_is_in_the_ledger_when_finish_answers_and_a_repeat_adds_none(shared, wire):
    run = wire.call("admit", skill="unlisted", profile="studio")["run"]
    wire.call("checkpoint", run=run, tool="bash")
    wire.call("charge", run=run, tokens=12)
    record = wire.call("finish", run=run)
    assert shared.ledger()[-1] == record
    assert list(record)[:12] == [
        *("t", "skill", "priority", "tier", "tokens", "tool_calls", "wall_ms", "outcome"),
        *("budget_field", "run", "parent", "profile"),
    ]
    assert (record["priority"], record["tier"], record["tokens"]) == (50, "domain", 12)
    assert wire.call("finish", run=run, outcome="error") == record
    assert [line["run"] for line in shared.ledger()].count(run) == 1


def test_a_held_reply_delays_nothing_and_comes_when_the_lock_is_free(wire):
    holder = wire.call("admit", skill="writer", profile="one", tied=True)["run"]
    held = wire.send("admit", skill="writer", profile="two", tied=True, wait_ms=30_000)
    impatient = wire.call("admit", skill="writer", tied=True, wait_ms=1)
    assert (impatient["verdict"], impatient["reason"]) == ("wait", "lock")
    assert held not in wire.early
    wire.call("finish", run=holder)
    assert wire.result(held)["verdict"] == "go"


def test_a_held_checkpoint_keeps_every_childs_partial_result(wire):
    parent = wire.call("admit", skill="parent", tied=True)["run"]
    children = [wire.call("admit", skill="child", parent=parent, lane=n)["run"] for n in "12"]
    held = wire.send("checkpoint", run=parent, tool="merge", wait_ms=30_000)
    for child in children:
        wire.call("finish", run=child, partial=child)
    assert [partial["partial"] for partial in wire.result(held)["partials"]] == children
    assert wire.call("finish", run=parent)["tool_calls"] == 1


def test_release_withdraws_a_held_acquire(wire):
    holder, asker = (wire.call("admit", skill=None, tied=True)["run"] for _ in range(2))
    wire.call("acquire", run=holder, paths=["contested"])
    held = wire.send("acquire", run=asker, paths=["contested"], wait_ms=30_000)
    assert wire.call("release", run=asker, paths=["contested"])["verdict"] == "go"
    assert wire.result(held)["verdict"] == "wait"
    assert wire.call("checkpoint", run=asker)["verdict"] == "go"


def test_a_held_renewal_reports_a_kill(wire):
    run = wire.call("admit", skill=None, tied=True)["run"]
    held = wire.send("renew", run=run, wait_ms=30_000)
    wire.call("kill", run=run)
    assert wire.result(held)["reason"] == "killed"


def test_a_client_that_never_reads_blocks_only_itself(shared, wire):
    with contextlib.closing(shared.connect()) as deaf:
        run = deaf.call("admit", skill="deaf", tied=True)["run"]
        deaf.socket.settimeout(0.5)
        with pytest.raises(TimeoutError):
            deaf.socket.sendall((request(b"status", b"{}") + b"\n") * 1_000_000)
        assert wire.call("checkpoint", run=run)["verdict"] == "go"
    eventually(lambda: wire.call("checkpoint", run=run).get("reason") == "lost")


def test_an_unknown_cap_is_named_in_the_error(wire):
    with pytest.raises(RpcError, match="no cap `nightly`"):
        wire.call("adjust_cap", name="nightly", reset=True)


@pytest.mark.parametrize("fault", [{"t": "2026-01-31T09:30:00"}, {"tokens": -1}, {"v": 2}])
def test_an_import_is_refused_whole_if_a_reader_would_skip_a_line(shared, wire, fault):
    record = wire.call("finish", run=wire.call("admit", skill=None)["run"])
    before = shared.ledger()
    with pytest.raises(RpcError, match="records"):
        wire.call("import", records=[record, record | fault])
    assert shared.ledger() == before


def test_a_reserve_holds_cron_until_the_window_resets_and_a_profile_has_budgets_of_its_own(sandbox):
    wire = sandbox.serve(
        'quota_reserves = [{provider = "acme", origin = ["cron"], above_percent = 70}]\n'
        "skills.brief.budget = {max_tokens = 5, max_tool_calls = 1}\n"
        "profiles.ops.skills.brief.budget = {max_tokens = 9000}"
    )
    cron = wire.call("admit", skill="brief", origin="cron", profile="ops")["run"]
    person = wire.call("admit", skill="brief")["run"]
    limits = [row["limits"] for row in wire.call("status")["runs"]]
    assert limits == [{"tokens": 9000, "tool_calls": 1}, {"tokens": 5, "tool_calls": 1}]
    call, reading = {"reserve": 0, "provider": "acme"}, {"provider": "acme", "window": "5h"}
    wire.call("quota", **reading, used_percent=75, resets_in_ms=3_600_000)
    assert wire.call("checkpoint", run=cron, **call)["reason"] == "quota"
    assert wire.call("checkpoint", run=person, **call)["verdict"] == "go"
    wire.call("quota", **reading, used_percent=75, resets_in_ms=50)
    assert wire.call("checkpoint", run=cron, **call, wait_ms=30_000)["verdict"] == "go"
