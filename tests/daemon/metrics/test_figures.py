import pytest

from skilld.daemon.metrics.labels import MAX_JOB_SETS, MAX_PROFILES, MAX_SKILL_SETS
from tests.support.daemon import RpcError
from tests.support.metrics import scraped

PRICES = '[prices."house"]\ninput = 1000\noutput = 2000\ncache_read = 100\n'
USAGE = {"input_tokens": 9, "cache_read_input_tokens": 100, "output_tokens": 20}


def test_totals_agree_with_the_ledger(sandbox):
    sandbox.skill("draft", "tier: creative\nbudget: {max_tokens: 100}")
    wire = sandbox.serve(PRICES, metrics=True)
    stopped = wire.call("admit", skill="draft", profile="studio", job="nightly", lane="hermes:s")[
        "run"
    ]
    wire.call("checkpoint", run=stopped, tool="bash")
    wire.call("charge", run=stopped, tokens=150, cost_usd=0.25)
    wire.call("finish", run=stopped)
    wire.call("charge", run=stopped, tokens=7)
    bare = wire.call("admit", skill=None, origin="cron")["run"]
    wire.call("charge", run=bare, usage=USAGE, model="house")
    wire.call("finish", run=bare, outcome="error")
    wire.call("record", key="k", skill="draft", tool_calls=2, calls=[{"tokens": 11}])

    page, lines = scraped(sandbox), sandbox.ledger()
    for field in ("tokens", "tool_calls", "model_calls", "cost_usd"):
        in_ledger = sum(line.get(field) or 0 for line in lines)
        assert page.total(f"skilld_{field}_total") == pytest.approx(in_ledger) != 0
    assert (len(lines), page.total("skilld_runs_total")) == (4, 3), "a late line is no run"
    draft = {"skill": "draft", "tier": "creative", "profile": "studio"}
    assert page.total("skilld_tokens_total", **draft) == 157
    assert page.total("skilld_runs_total", **draft, outcome="budget_exceeded") == 1
    assert page.total("skilld_budget_stops_total", **draft, limit="budget", field="tokens") == 1
    assert page.total("skilld_runs_total", skill="(no skill)", outcome="error") == 1
    assert page.total("skilld_billed_tokens_total", model="house", kind="cache_read") == 100
    assert page.total("skilld_model_cost_usd_total", origin="cron") == pytest.approx(0.059)
    nightly = {"job_name": "nightly", "host": "hermes"}
    figures = ("cost_usd", "tokens", "budget_stops")
    assert [page.total(f"skilld_job_{name}_total", **nightly) for name in figures] == [0.25, 157, 1]
    assert page.total("skilld_job_tokens_total") == page.total("skilld_tokens_total")
    assert set(page.select("skilld_cost_usd_total")[0].labels) == set(draft)


def test_the_scheduler_is_shown_as_it_stands(sandbox):
    sandbox.skill("low", "priority: 10")
    sandbox.skill("high", "priority: 90\nwrites_to: [notes.md]")
    wire = sandbox.serve("slots = 1", metrics=True)
    assert scraped(sandbox).total("skilld_preemptions_total") == 0
    low = wire.call("admit", skill="low")["run"]
    high = wire.call("admit", skill="high")["run"]
    wire.call("checkpoint", run=low)
    rival = wire.call("admit", skill="high")["run"]

    page = scraped(sandbox)
    by_state = {s.labels["state"]: s.value for s in page.select("skilld_live_runs")}
    assert by_state == {"queued": 1, "running": 1, "calling": 0, "blocked": 0, "suspended": 1}
    for name in ("slots", "slots_used", "locks_held", "preemptions_total", "connections"):
        assert page.total(f"skilld_{name}") == 1

    for run in (high, rival, low):
        wire.call("finish", run=run)
    with pytest.raises(RpcError):
        wire.call("finish", run="nobody")
    page = scraped(sandbox)
    assert page.total("skilld_live_runs") == page.total("skilld_oldest_wait_seconds") == 0
    assert page.total("skilld_lock_wait_seconds_count") == 1
    assert page.total("skilld_request_duration_seconds_bucket", method="admit", le="+Inf") == 3
    assert page.total("skilld_request_errors_total", code="-32001") == 1


def test_a_cap_reads_as_it_is_enforced(sandbox):
    cap = '[[caps]]\nname = "daily"\nper = "month"\nmax_cost_usd = 2.0\nmax_tokens = 1000\n'
    wire = sandbox.serve(cap, metrics=True)
    run = wire.call("admit", skill="a")["run"]
    wire.call("charge", run=run, tokens=100, cost_usd=1.5)
    wire.call("checkpoint", run=run, reserve=50)
    page = scraped(sandbox)
    assert page.total("skilld_cap_spent_usd", cap="daily") == 1.5
    assert page.total("skilld_cap_reserved_tokens") == 50
    assert page.total("skilld_cap_used_ratio") == 0.75

    wire.call("charge", run=run, tokens=0, cost_usd=1)
    assert wire.call("admit", skill="a")["reason"] == "cap_exceeded"
    assert scraped(sandbox).total("skilld_budget_stops_total", limit="cap") == 1
    wire.call("adjust_cap", name="daily", reset=True, cost_usd=1)
    page = scraped(sandbox)
    assert (page.total("skilld_cap_spent_usd"), page.total("skilld_cap_limit_usd")) == (0, 3)
    assert wire.call("admit", skill="a")["verdict"] == "go"


def test_names_past_the_limit_share_a_series_and_lose_nothing(sandbox):
    wire = sandbox.serve(metrics=True)
    count = MAX_SKILL_SETS + 200
    for number in range(count):
        run = wire.call(
            "admit", skill=f"s{number}", profile=f"p{number % 70}", job=f"j{number}", host="hermes"
        )["run"]
        wire.call("charge", run=run, tokens=3)
    page = scraped(sandbox)
    series = page.select("skilld_tokens_total")
    assert len({sample.labels["skill"] for sample in series}) == MAX_SKILL_SETS + 1
    assert len({sample.labels["profile"] for sample in series}) == MAX_PROFILES + 1
    assert page.total("skilld_tokens_total") == 3 * count
    assert page.total("skilld_tokens_total", skill="(other)") == 3 * 200
    jobs = {sample.labels["job_name"] for sample in page.select("skilld_job_tokens_total")}
    assert len(jobs) == MAX_JOB_SETS + 1
    assert page.total("skilld_job_tokens_total", host="hermes") == 3 * count


def test_names_stay_text(sandbox):
    wire = sandbox.serve(metrics=True)
    quoted = '=a"} 1\nskilld_deadlocks_total 9 \\ <b>é'
    for skill in (quoted, "\x1b[2Jwipe", "\\x1b[2Jwipe"):
        wire.call("finish", run=wire.call("admit", skill=skill, profile="\x07")["run"])
    assert not {"\x1b", "\x07"} & set(sandbox.scrape())
    page = scraped(sandbox)
    runs = [(s.labels["skill"], s.value) for s in page.select("skilld_runs_total")]
    assert runs == [(quoted, 1), ("\\x1b[2Jwipe", 2)]
    assert page.total("skilld_deadlocks_total") == 0
