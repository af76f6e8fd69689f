"""What went wrong with other budget tools, and the right result, through the real socket."""

import json
import re
import signal
import subprocess
import sys
import time

import pytest
import trio

from skilld.config.file import parse_config
from skilld.daemon.server import Options, serve
from tests.support.daemon import eventually

# A month, so that these tests are unlikely to meet the end of a window.
CAP = '[[caps]]\nname = "pot"\nper = "month"\n'


def spend(wire, **charge):
    answer = wire.call("admit", skill="job", origin="cron")
    if answer["verdict"] == "go":
        wire.call("charge", run=answer["run"], **charge)
        wire.call("finish", run=answer["run"])
    return answer


def pot(wire):
    return wire.call("caps")["caps"][0]


def test_cron_cannot_spend_past_its_cap_people_are_told_once_and_chat_still_works(sandbox):
    alerts = sandbox.folder / "alerts.jsonl"
    notify = f'[notify]\ncommand = "cat >> {alerts}"\n'
    wire = sandbox.serve(f'{notify}{CAP}origin = "cron"\nmax_cost_usd = 5.0')
    answers = [spend(wire, cost_usd=0.40) for _ in range(48)]

    assert [answer["verdict"] for answer in answers] == ["go"] * 13 + ["stop"] * 35
    assert pot(wire)["spent"] == {"cost_usd": 5.2}
    assert answers[-1]["reason"] == "cap_exceeded"
    assert pot(wire)["resets_at"] in answers[-1]["message"]
    assert wire.call("admit", skill="chat")["verdict"] == "go"
    eventually(lambda: alerts.exists() and alerts.read_text().count('"percent"') >= 2)
    events = map(json.loads, alerts.read_text().splitlines())
    assert sorted(event["percent"] for event in events if "cap" in event["event"]) == [80, 100]


@pytest.mark.parametrize("command", ['"sleep 60"', '"exit 3"', '["/no/such/program"]'])
def test_a_slow_or_failing_notify_command_harms_nothing(sandbox, command):
    wire = sandbox.serve(
        f"[notify]\ncommand = {command}\ntimeout_seconds = 0.1\n{CAP}max_tokens = 9"
    )
    spend(wire, tokens=8)
    eventually(lambda: "The notify command" in sandbox.log.read_text())
    assert spend(wire, tokens=1)["verdict"] == "go"


RESERVER = """
import socket, sys
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1])
sys.stdin.read()
client.sendall(sys.argv[2].encode())
print(client.recv(4096).decode())
"""


def test_fifty_processes_reserve_at_once_and_exactly_ten_go(sandbox):
    wire = sandbox.serve(f"{CAP}max_tokens = 10000")
    processes = []
    for _ in range(50):
        params = {"run": wire.call("admit", skill="job")["run"], "reserve": 1000}
        line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "checkpoint", "params": params})
        command = [sys.executable, "-IS", "-c", RESERVER, sandbox.socket, line + "\n"]
        processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    for process in processes:
        process.stdin.close()
    verdicts = []
    for process in processes:
        with process:
            verdicts.append(json.load(process.stdout)["result"]["verdict"])
    assert sorted(verdicts) == ["go"] * 10 + ["wait"] * 40


def test_reserved_room_means_wait_and_both_numbers_are_shown(sandbox):
    wire = sandbox.serve(f"[prices.big]\ninput = 0\noutput = 1000\n{CAP}max_cost_usd = 2000")
    spend(wire, cost_usd=0.14)
    first, second = (wire.call("admit", skill="job")["run"] for _ in range(2))
    wire.call("checkpoint", run=first, reserve=1_999_000, model="big")

    answer = wire.call("checkpoint", run=second, reserve=1000, model="big")
    assert (answer["verdict"], answer["reason"]) == ("wait", "reserved")
    assert "spent $0.14" in answer["message"]
    assert "reserved $1,999.00" in answer["message"]
    held = wire.send("checkpoint", run=second, reserve=1000, model="big", wait_ms=30_000)
    wire.call("charge", run=first, cost_usd=0.01)
    assert wire.result(held)["verdict"] == "go"


def test_a_kill_in_the_middle_of_a_write_keeps_the_windows_spend(sandbox):
    spend(sandbox.serve(f"{CAP}max_tokens = 1000"), tokens=900)
    sandbox.stop(signal.SIGKILL)
    with (sandbox.state / "journal.jsonl").open("ab") as journal:
        journal.write(b'{"state":{"now_ms":12')
    ledger = sandbox.state / "accounting.jsonl"
    ledger.write_bytes(ledger.read_bytes()[:-40])

    assert pot(sandbox.serve())["left"] == {"tokens": 100}
    assert [line["tokens"] for line in sandbox.ledger()] == [900]


@pytest.mark.parametrize(
    ("change", "spent", "left"), [({"reset": True}, 0, 100), ({"tokens": 50}, 100, 50)]
)
def test_after_a_reset_or_a_raise_cli_metrics_and_enforcement_agree(sandbox, change, spent, left):
    wire = sandbox.serve(f"{CAP}max_tokens = 100", metrics=True)
    assert [spend(wire, tokens=100)["verdict"] for _ in range(2)] == ["go", "stop"]
    wire.call("adjust_cap", name="pot", **change)

    [shown] = json.loads(sandbox.cli("caps", "--json").stdout)
    assert (shown["spent"], shown["left"]) == ({"tokens": spent}, {"tokens": left})
    assert re.search(rf'^skilld_cap_spent_tokens.*"pot".* {spent}\.0$', sandbox.scrape(), re.M)
    assert spend(wire, tokens=1)["verdict"] == "go"


async def test_a_new_window_lets_the_next_request_pass(sandbox, nursery, monkeypatch):
    config = parse_config(f"{CAP}max_tokens = 100".encode(), "skilld.toml")
    await nursery.start(serve, Options(sandbox.socket, sandbox.state, config))
    wire = sandbox.connect()

    def spend_twice():
        return [spend(wire, tokens=100)["verdict"] for _ in range(2)]

    assert await trio.to_thread.run_sync(spend_twice) == ["go", "stop"]
    next_month = time.time() + 32 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: next_month)
    assert await trio.to_thread.run_sync(spend_twice) == ["go", "stop"]


def test_cached_tokens_are_billed_once_in_every_providers_shape(sandbox):
    wire = sandbox.serve("[prices.m]\ninput = 3\noutput = 15\ncache_read = 0.3")
    for usage in (
        {"prompt_tokens": 17_111, "prompt_tokens_details": {"cached_tokens": 17_102}},
        {"input_tokens": 17_111, "input_tokens_details": {"cached_tokens": 17_102}},
        {"input_tokens": 9, "cache_read_input_tokens": 17_102},
        {"promptTokenCount": 17_111, "cachedContentTokenCount": 17_102},
    ):
        spend(wire, usage=usage, model="m")
    billed = [(r["input_tokens"], r["cache_read_tokens"], r["cost_usd"]) for r in sandbox.ledger()]
    assert billed == [(9, 17_102, 0.0051576)] * 4


def test_a_listed_model_is_priced_from_the_first_call_and_an_unknown_one_is_not_free(sandbox):
    wire = sandbox.serve()
    for model in ("gpt-4o", "nobody-sells-this"):
        spend(wire, usage={"prompt_tokens": 1000, "completion_tokens": 10}, model=model)
    listed, unknown = sandbox.ledger()
    assert listed["cost_usd"] > 0
    assert (unknown["cost_usd"], unknown["unpriced_calls"]) == (None, 1)
    assert "nobody-sells-this has no known price" in wire.call("hello")["warnings"][0]
