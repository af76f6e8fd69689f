"""A cap of 100,000 tokens, shared by real daemons through a real Redis."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.daemon import eventually
from tests.support.fleet import QUICK, Fleet
from tests.support.metrics import scraped

pytestmark = pytest.mark.integration

LIMIT = 100_000
ALLOWANCE = LIMIT // 100
CAP = f'[[caps]]\nname = "team"\nper = "month"\nmax_tokens = {LIMIT}\nscope = "fleet"\n'


def spend(machine, sizes=(500,), up_to=10 * LIMIT, **admit):
    """Make reserved calls until stopped or `up_to` is reached. Returns the tokens granted."""
    wire, pick, granted = machine.connect(), random.Random(1).choice, 0
    run = wire.call("admit", skill="work", **admit)["run"]
    while granted < up_to:
        tokens = pick(sizes)
        answer = wire.call("checkpoint", run=run, reserve=tokens, wait_ms=30_000)
        if answer["verdict"] == "stop":
            assert answer["reason"] == "cap_exceeded"
            break
        assert answer["verdict"] == "go", answer
        granted += tokens
        wire.call("charge", run=run, tokens=tokens)
    wire.call("finish", run=run)
    return granted


def spend_together(machines, **options):
    with ThreadPoolExecutor(len(machines)) as threads:
        return sum(threads.map(lambda machine: spend(machine, **options), machines))


def cap(machine):
    return machine.connect().call("caps")["caps"][0]


def agree_on(machines, tokens):
    wires = [machine.connect() for machine in machines]
    eventually(lambda: all(w.call("caps")["caps"][0]["spent"]["tokens"] == tokens for w in wires))


def await_outage(*machines):
    for wire in [machine.connect() for machine in machines]:
        eventually(lambda wire=wire: wire.call("hello")["warnings"])


@pytest.mark.parametrize("busy", [4, 1])
@pytest.mark.parametrize("sizes", [(40, 250), (100, 900, 4000)], ids=["small", "large"])
def test_four_daemons_grant_no_more_than_the_cap_and_nearly_all_of_it(fleet, busy, sizes):
    machines = fleet.machines(4, CAP)
    granted = spend_together(machines[:busy] * 3, sizes=sizes)
    assert LIMIT - max(sizes) < granted <= LIMIT
    agree_on(machines, granted)
    assert sum(line["tokens"] for machine in machines for line in machine.ledger()) == granted


def test_one_call_may_take_the_whole_cap_from_idle_machines(fleet):
    machines = fleet.machines(3, CAP)
    assert spend_together(machines, up_to=1) == 1500
    assert spend(machines[0], sizes=(LIMIT - 1500,)) == LIMIT - 1500


def test_a_killed_daemon_strands_one_allowance_and_its_call_until_it_returns(fleet):
    victim, *others = fleet.machines(4, CAP)
    spent = spend(victim, up_to=10_000)
    wire = victim.connect()
    run = wire.call("admit", skill="work")["run"]
    assert wire.call("checkpoint", run=run, reserve=700, wait_ms=30_000)["verdict"] == "go"
    agree_on(others, spent)
    victim.stop(signal.SIGKILL)
    spent += spend_together(others, sizes=(100,))
    assert LIMIT - ALLOWANCE - 700 <= spent <= LIMIT - 700
    assert cap(others[0])["left"]["tokens"] < 100
    victim.serve().call("finish", run=run)
    assert spent + spend(victim, sizes=(100,)) == LIMIT


def test_a_daemon_that_is_stopped_settles_and_strands_nothing(fleet):
    slow = "sync_seconds = 1\nlost_after_seconds = 3\n"
    leaver, other = fleet.machines(2, CAP, slow)
    spent = spend(leaver, sizes=(100,), up_to=100)
    leaver.stop()
    assert spent + spend(other, sizes=(100,)) == LIMIT


def test_the_cap_holds_when_redis_restarts_empty_under_load(fleet):
    machines = fleet.machines(4, CAP, QUICK + "timeout_seconds = 30")
    spent = spend_together(machines, up_to=5000)
    with ThreadPoolExecutor() as threads:
        rest = threads.submit(spend_together, machines, sizes=(20, 50))
        wire = machines[0].connect()
        eventually(lambda: wire.call("caps")["caps"][0]["spent"]["tokens"] > 2 * spent)
        fleet.redis.kill()
        assert not rest.done()
        fleet.redis.start()
        spent += rest.result()
    assert LIMIT - 50 < spent <= LIMIT
    agree_on(machines, spent)


def test_a_dead_machines_spend_outlives_an_empty_redis(fleet):
    dead, survivor = fleet.machines(2, CAP)
    spent = spend(dead, up_to=60_000)
    agree_on([survivor], spent)
    dead.stop(signal.SIGKILL)
    fleet.redis.kill()
    fleet.redis.start()
    assert LIMIT - ALLOWANCE <= spent + spend(fleet.machine(CAP)) <= LIMIT


def test_an_emptied_redis_grants_nothing_until_slow_machines_have_reported(fleet):
    slow = fleet.machine(CAP)
    spend(slow, up_to=60_000)
    slow.process.send_signal(signal.SIGSTOP)
    fleet.redis.kill()
    fleet.redis.start()
    wire = fleet.machine(CAP, "sync_seconds = 10").connect()
    call = {"run": wire.call("admit", skill="work")["run"], "reserve": 50_000}
    assert wire.call("checkpoint", **call, wait_ms=500)["reason"] == "allowance"
    slow.process.send_signal(signal.SIGCONT)
    assert wire.call("checkpoint", **call, wait_ms=30_000)["reason"] == "cap_exceeded"


def test_the_cap_holds_when_redis_goes_back_to_an_old_snapshot(fleet):
    machines = fleet.machines(2, CAP)
    spent = spend_together(machines, up_to=5000)
    fleet.redis.client().save()
    spent += spend_together(machines, up_to=30_000)
    fleet.redis.kill()
    fleet.redis.start()
    assert spent + spend_together(machines) == LIMIT


@pytest.mark.parametrize(
    ("rule", "least", "most"),
    [("stop", 0, 2 * ALLOWANCE), ("share", 80_000, 80_000), ("allow", 160_000, 160_000)],
)
def test_an_outage_follows_the_rule_and_is_settled_once(fleet, rule, least, most):
    machines = fleet.machines(2, CAP, QUICK + f'when_unreachable = "{rule}"')
    before = spend_together(machines, up_to=10_000)
    agree_on(machines, before)
    fleet.redis.kill()
    await_outage(*machines)
    during = spend(machines[0], up_to=5000)
    machines[0].stop(signal.SIGKILL)
    machines[0].serve()
    await_outage(machines[0])
    during += spend_together(machines)
    assert least <= during <= most
    for _ in range(2):
        fleet.redis.start()
        agree_on(machines, before + during)
        machines[1].stop(signal.SIGKILL)
        machines[1].serve()
        agree_on([*machines, fleet.machine(CAP)], before + during)
        fleet.redis.kill()


def test_a_frozen_redis_is_shown_and_delays_no_other_request(fleet):
    machine = fleet.machine(CAP, metrics=True)
    spend(machine, up_to=1)
    assert scraped(machine).total("skilld_fleet_up") == 1
    fleet.redis.process.send_signal(signal.SIGSTOP)
    assert spend(machine, up_to=20_000) == 20_000
    assert scraped(machine).total("skilld_fleet_up") == 0
    assert "Redis cannot be reached: it did not answer" in machine.cli("doctor").stdout
    assert machine.cli("health").returncode == 0
    fleet.redis.process.send_signal(signal.SIGCONT)
    eventually(lambda: scraped(machine).total("skilld_fleet_up"))
    agree_on([machine, fleet.machine(CAP)], 20_500)


def test_calls_within_the_allowance_do_not_go_to_redis(fleet):
    machine = fleet.machine(CAP, "", metrics=True)
    spend(machine, sizes=(1,), up_to=1)
    before = scraped(machine).total("skilld_fleet_exchanges_total")
    spend(machine, sizes=(1,), up_to=400)
    assert scraped(machine).total("skilld_fleet_exchanges_total") - before < 40


def test_raising_or_resetting_a_cap_on_one_machine_does_so_for_all(fleet):
    one, two = fleet.machines(2, CAP)
    assert spend(one) == LIMIT
    one.connect().call("adjust_cap", name="team", tokens=5000)
    eventually(lambda: cap(two)["limits"]["tokens"] == LIMIT + 5000)
    assert spend(two) == 5000
    agree_on([one, two], LIMIT + 5000)
    for machine in (one, two):
        machine.connect().call("adjust_cap", name="team", reset=True)
    agree_on([one, two], 0)
    assert spend_together([one, two]) == LIMIT + 5000


def test_each_share_is_one_account_across_the_fleet(fleet):
    one, two = fleet.machines(2, CAP + 'each = "profile"\n')
    assert spend(one, up_to=70_000, profile="é | a") == 70_000
    assert spend(two, profile="é | a") == 30_000
    assert spend(two, up_to=500, profile="b") == 500
    wire = one.connect()

    def shown():
        return {row["each"]: row["spent"]["tokens"] for row in wire.call("caps")["caps"]}

    eventually(lambda: shown() == {"é | a": LIMIT, "b": 500})


def test_large_sums_of_money_stay_exact(fleet):
    one, two = fleet.machines(2, CAP.replace(f"max_tokens = {LIMIT}", "max_cost_usd = 1e9"))
    wire = one.connect()
    wire.call("charge", run=wire.call("admit", skill="work")["run"], cost_usd=987_654.321098765)
    eventually(lambda: cap(two)["spent"] == {"cost_usd": 987_654.321098765})


def test_a_copied_state_folder_is_noticed(fleet, sandbox):
    original = fleet.machine(CAP)
    sandbox.state.mkdir(mode=0o700)
    (sandbox.state / "journal.jsonl").write_bytes((original.state / "journal.jsonl").read_bytes())
    wire = sandbox.serve(original.config.read_text())
    eventually(lambda: "copy of this one's state" in "".join(wire.call("hello")["warnings"]))


@pytest.mark.parametrize("password", ["s3cret-right", "s3cret-wrong"])
def test_a_password_is_used_and_never_shown(sandbox, password):
    with Fleet("--requirepass", "s3cret-right") as fleet:
        url = f"unix://:{password}@{fleet.redis.socket}"
        wire = sandbox.serve(f'{CAP}[fleet]\nurl = "{url}"\n{QUICK}', metrics=True)
        assert spend(sandbox, up_to=1) == 500
        warnings = "".join(wire.call("hello")["warnings"])
        assert ("refused the user name or password" in warnings) == ("wrong" in password)
        shown = [sandbox.cli(*words) for words in (["doctor", "--json"], ["caps"], ["health"])]
        stored = [path.read_text() for path in sandbox.state.glob("*.json*")]
        assert "s3cret" not in f"{shown}{stored}{sandbox.scrape()}{sandbox.log.read_text()}"


def test_the_report_merges_the_machines_ledgers(fleet):
    one, two = fleet.machines(2, CAP)
    spend_together([one, two], up_to=1500)
    report = one.cli("report", *(machine.state / "accounting.jsonl" for machine in (one, two)))
    assert "3,000" in report.stdout


def test_a_rolling_cap_holds_for_the_fleet_and_has_room_again_when_the_spend_has_left_it(fleet):
    one, other = fleet.machines(2, CAP.replace('"month"', '"8s"').replace(str(LIMIT), "5000"))
    assert spend(one, up_to=3000) + spend(other) == 5000
    agree_on([one, other], 0)
    assert spend(other, up_to=4000) == 4000


def test_a_fleet_shares_a_cap_on_each_job_s_model_calls(fleet):
    limit = CAP.replace(f"max_tokens = {LIMIT}", 'max_model_calls = 6\neach = "job"')
    machines = fleet.machines(2, limit)
    assert spend_together(machines, sizes=(1,), job="nightly") == 6
    assert spend(machines[0], sizes=(1,), job="weekly") == 6
