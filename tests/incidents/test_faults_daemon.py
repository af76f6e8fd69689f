"""Ordinary events that must neither stop the daemon nor keep it from starting."""

import signal

import pytest

from tests.support.daemon import PATIENCE_SECONDS, RpcError, eventually
from tests.support.injection import inject

# Nothing listens there, so the rule for an outage applies at once.
FLEET_CAP = """
[[caps]]
name = "team"
per = "month"
max_tokens = 60000
scope = "fleet"
[fleet]
url = "unix://{folder}/absent.sock"
timeout_seconds = 0.05
"""
PROVIDER = '[[provider_limits]]\nname = "all"\n'
# The test moves the daemon's clocks: both when it is frozen, and only the real one when it sleeps.
CLOCKS = """
import pathlib, time
def ahead(clock, *names):
    files = [pathlib.Path.home() / name for name in names]
    return lambda: clock() + sum(int(file.read_text()) for file in files if file.exists())
time.time = ahead(time.time, "asleep", "frozen")
time.perf_counter = ahead(time.perf_counter, "frozen")
"""
FAULT = """
import {module} as module
real = module.{function}
def faulty(*arguments, **options):
    if "poison" in repr(arguments):
        raise ZeroDivisionError("planted")
    return real(*arguments, **options)
module.{function} = faulty
"""
EIGHT_HOURS = 8 * 3600


def pass_time(sandbox, how, seconds):
    (sandbox.home / "draft").write_text(str(seconds))
    (sandbox.home / "draft").rename(sandbox.home / how)


def admit(wire, skill="work", **params):
    return wire.call("admit", skill=skill, **params)["run"]


@pytest.mark.parametrize("by", ["restart", "reload"])
def test_a_run_whose_grace_is_over_ends_under_a_fleet_cap_that_has_no_window_yet(sandbox, by):
    config = FLEET_CAP.format(folder=sandbox.folder)
    wire = sandbox.serve(config if by == "restart" else config[config.index("[fleet]") :])
    run = admit(wire)
    assert wire.call("checkpoint", run=run, reserve=100, wait_ms=30_000)["verdict"] == "go"
    wire.call("kill", run=run)
    sandbox.config.write_text("stop_grace_seconds = 0\n" + config)
    if by == "restart":
        sandbox.stop(signal.SIGKILL)
        wire = sandbox.serve()
    else:
        sandbox.process.send_signal(signal.SIGHUP)
    eventually(lambda: wire.call("renew", run=run)["state"] == "done")
    assert [(line["run"], line["outcome"]) for line in sandbox.ledger()] == [(run, "cancelled")]


def test_a_path_behind_a_chain_of_1200_links_is_locked_like_any_other(sandbox):
    for number in range(1200):
        (sandbox.home / f"l{number}").symlink_to(f"l{number + 1}")
    sandbox.skill("writer", "writes_to: [./l0/x]")
    wire, workdir = sandbox.serve(), str(sandbox.home)
    assert wire.call("admit", skill="writer", workdir=workdir)["verdict"] == "go"
    assert wire.call("acquire", run=admit(wire), paths=["l0/x"])["reason"] == "lock"


@pytest.mark.parametrize(
    ("module", "function", "method", "params"),
    [
        ("skilld.daemon.skills", "Skills.find", "admit", {"skill": "poison"}),
        ("skilld.daemon.agent_methods", "AgentMethods._admit_event", "admit", {"skill": "poison"}),
        ("skilld.kernel.views", "explain", "explain", {"run": "poison"}),
    ],
)
def test_a_fault_outside_the_kernel_costs_one_request_an_error_and_a_log_line(
    sandbox, module, function, method, params
):
    inject(sandbox, FAULT.format(module=module, function=function))
    wire = sandbox.serve()
    failing, next_one = wire.send(method, **params), wire.send("admit", skill="work")
    with pytest.raises(RpcError) as caught:
        wire.result(failing)
    assert (caught.value.code, wire.result(next_one)["verdict"]) == (-32603, "go")
    eventually(lambda: f"Could not serve `{method}`" in sandbox.log.read_text())


def test_a_fault_in_a_job_on_the_side_costs_a_log_line(sandbox):
    inject(sandbox, FAULT.format(module="skilld.daemon.skills", function="Skills.find"))
    (sandbox.state / "spool").mkdir(parents=True)
    (sandbox.state / "spool/a.jsonl").write_text('{"key": "a", "skill": "poison"}\n')
    wire = sandbox.serve()
    eventually(lambda: "planted" in sandbox.log.read_text())
    assert wire.call("admit", skill="work")["verdict"] == "go"


def test_a_fault_inside_the_kernel_stops_the_daemon_and_nothing_of_it_is_kept(sandbox):
    inject(sandbox, FAULT.format(module="skilld.kernel.admission", function="_adopt"))
    wire = sandbox.serve()
    parent = admit(wire)
    with pytest.raises(ConnectionError):
        admit(wire, "poison", parent=parent)
    assert sandbox.process.wait(PATIENCE_SECONDS) != 0
    assert [row["run"] for row in sandbox.serve().call("status")["runs"]] == [parent]


def test_a_held_request_whose_run_was_forgotten_while_the_daemon_was_frozen_is_answered(sandbox):
    inject(sandbox, CLOCKS)
    wire = sandbox.serve("slots = 1\nmax_queue_seconds = 60\noverdraft_after_seconds = 1e6")
    admit(wire, tied=True)
    held = wire.send("admit", skill="second", wait_ms=10**7)
    eventually(lambda: len(wire.call("status")["runs"]) == 2)
    pass_time(sandbox, "frozen", 3600)
    wire.call("status")
    with pytest.raises(RpcError, match="ended too long ago"):
        wire.result(held)
    assert len(wire.call("status")["runs"]) == 1


@pytest.mark.parametrize("how", ["asleep", "stopped", "killed"])
@pytest.mark.parametrize(
    ("limit", "charge"),
    [
        ("", {"retry_after_ms": 600_000}),
        ("max_requests_per_minute = 1", {}),
        ("max_tokens_per_minute = 100", {"tokens": 100}),
    ],
    ids=["retry-after", "requests", "tokens"],
)
def test_a_providers_limits_follow_real_time_and_a_lease_does_not(sandbox, limit, charge, how):
    inject(sandbox, CLOCKS)
    wire = sandbox.serve(PROVIDER + limit)
    run = admit(wire)
    wire.call("checkpoint", run=run, reserve=10)
    wire.call("charge", run=run, **charge)
    for seconds, verdict in ((5, "wait"), (EIGHT_HOURS, "go")):
        if how != "asleep":
            sandbox.stop(signal.SIGTERM if how == "stopped" else signal.SIGKILL)
        pass_time(sandbox, "asleep", seconds)
        wire = wire if how == "asleep" else sandbox.serve()
        assert wire.call("checkpoint", run=run, reserve=10)["verdict"] == verdict


def test_a_call_that_was_waiting_out_a_retry_after_goes_when_the_machine_wakes(sandbox):
    inject(sandbox, CLOCKS)
    wire = sandbox.serve(PROVIDER)
    run = admit(wire)
    wire.call("charge", run=run, retry_after_ms=600_000)
    held = wire.send("checkpoint", run=run, reserve=10, wait_ms=600_000)
    wire.call("hello")
    pass_time(sandbox, "asleep", EIGHT_HOURS)
    wire.socket.settimeout(20)
    assert wire.result(held)["verdict"] == "go"
