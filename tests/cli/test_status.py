"""`skilld status`, and the same words in a chat."""

import json
from contextlib import closing
from datetime import UTC, datetime

from skilld.cli.main import main
from skilld.protocol.glance import Glance
from skilld.protocol.status import CapStatus
from skilld.report.outlook import Month, cap_outlooks
from skilld.report.sums import Amount

POLICY = """
caps = [{name = "all#[x]", per = "month", max_cost_usd = 10}]
skills."*".budget = {max_tokens = 100}
jobs.waits.on_budget = "hold"
"""
NOW = datetime(2026, 6, 20, 6, tzinfo=UTC)


def test_status_shows_it_all_and_with_no_daemon_or_a_bad_file_what_it_can(
    sandbox, capsys, monkeypatch
):
    def status(*flags):
        assert main(["status", *flags]) == 0
        return capsys.readouterr().out

    def spend(job):
        run = wire.call("admit", skill="digest", origin="cron", job=job)["run"]
        wire.call("charge", run=run, tokens=900, cost_usd=1)
        wire.call("checkpoint", run=run)
        return run

    for name, value in sandbox.env.items():
        monkeypatch.setenv(name, value)
    wire = sandbox.serve(POLICY)
    wire.call("finish", run=spend("@everyone\x1b"))
    assert status("--line") == "skilld: $1.00 today, all\uff03[x] 10%, 1 problem\n"
    wire.call("finish", run=spend("@everyone\x1b"))
    held = spend("waits")
    wire.call("pause", profile="ops")
    wire.call("quota", provider="anthropic", window="5h", used_percent=62, resets_in_ms=7_200_000)
    screen = status()
    for expected in (
        "No problems found",
        "Today     $3.00 in 3 runs, 1 live",
        "Caps      all#[x]: $3.00 of $10.00 this month",
        "Windows   anthropic 5h: 62% used, resets in 2.0h",
        "Paused    the work of profile ops",
        f"Held      waits, until `skilld extend {held}`",
        "Stops     @everyone\\x1b: budget_exceeded, 2 times",
    ):
        assert expected in screen
    assert status("--line").endswith("30%, 5h 62%, paused, 1 held\n")

    off = wire.call("chat_status")
    assert not off["enabled"]
    assert "$" not in off["text"]
    sandbox.config.write_text(f"chat_status = true\n{POLICY}")
    wire.call("reload")
    text = wire.call("chat_status")["text"]
    assert "\nToday     $3.00" in text
    assert "everyone" in text
    assert "@" not in text

    sandbox.stop()
    sandbox.config.write_text("slotz = 1")
    figures = json.loads(status("--json"))
    assert (figures["mode"], figures["today"]["cost_usd"]) == (None, 2)
    assert figures["stops"][0]["count"] == 2
    assert [found["check"] for found in figures["findings"]][:2] == ["daemon", "config"]
    assert "unknown without the daemon" in status()
    assert status("--line") == "skilld: no daemon, so work is ungoverned\n"


def test_a_rolling_cap_that_a_reload_adds_has_its_window_at_once(sandbox):
    wire = sandbox.serve(POLICY)
    sandbox.config.write_text(POLICY.replace('"month"', '"5h"'))
    wire.call("reload")
    (cap,) = wire.call("glance")["figures"]["caps"]
    assert datetime.fromisoformat(cap["resets_at"]) > datetime.now(UTC)


def test_the_month_goes_on_at_its_pace_since_its_first_work_and_counts_a_line_once(tmp_path):
    def append(t, cost_usd):
        line = {"t": t, "skill": "s", "priority": 1, "tier": None, "tokens": 1, "tool_calls": 0}
        with (tmp_path / "accounting.jsonl").open("a") as ledger:
            print(
                json.dumps(line | {"wall_ms": 0, "outcome": "ok", "cost_usd": cost_usd}),
                file=ledger,
            )

    now = datetime(2020, 6, 20, 22, tzinfo=UTC)  # Midnight in Paris, with ten days to go.
    month, glance = Month(tmp_path, "Europe/Paris", now), Glance("")
    with closing(month.feed):
        append("2020-05-31T21:59:00Z", 1000)
        append("2020-06-16T09:00:00Z", 4)
        month.catch_up(now)
        append("2020-06-20T21:59:00Z", 6)
        (tmp_path / "accounting.jsonl").rename(tmp_path / "accounting-1-20200620T220000Z.jsonl")
        append("9999-12-31T23:59:59Z", 1000)
        month.catch_up(now)
    month.fill(glance, Amount(), now)
    assert (glance.month.cost_usd, glance.projected_month_usd) == (10, 30)


def test_a_cap_runs_out_when_its_windows_pace_says():
    def runs_out(per, resets_at, *spent):
        accounts = [
            CapStatus(
                "c", str(n), per, "local", resets_at, {"cost_usd": 10}, {"cost_usd": n}, {}, {}
            )
            for n in spent
        ]
        (outlook,) = cap_outlooks(accounts, NOW)
        return outlook.runs_out_at

    midnight = "2026-06-21T00:00:00Z"
    assert runs_out("day", midnight, 0, 5, 4) == "2026-06-20T12:00:00+00:00"
    assert runs_out("day", midnight, 2) is None
    assert runs_out("day", midnight, 10) == NOW.isoformat()
    assert runs_out("month", "2026-07-01T00:00:00Z", 7) == "2026-06-28T12:00:00+00:00"
    assert runs_out("5h", "2026-06-20T10:00:00Z", 5) == "2026-06-20T07:00:00+00:00"
