"""Where the money went: owners, kinds of token, late prices, comparisons and whole bills."""

import csv
import io
import json
from pathlib import Path

import pytest

from skilld.cli.main import main
from skilld.report import unskilled
from tests.support.daemon import write_skill
from tests.support.ledger_lines import append, line
from tests.support.prices import store_price_table

PRICES = """
timezone = "UTC"
[prices.house]
input = 10
cache_read = 1
cache_write = 20
output = 50
"""
# At those rates: $0.01, $0.10, $0.04 and $0.05.
USAGE = {
    "model": "house",
    "model_calls": 4,
    "input_tokens": 1_000,
    "cache_read_tokens": 100_000,
    "cache_write_tokens": 2_000,
    "output_tokens": 1_000,
}
KINDS = {"input_usd": 0.01, "cache_read_usd": 0.1, "cache_write_usd": 0.04, "output_usd": 0.05}
CRON = "hermes:cron_0a1b2c3d4e5f_20261201_100000"


class Reports:
    def __init__(self, state, capsys):
        self.ledger, self.config = state / "accounting.jsonl", state / "skilld.toml"
        self._capsys = capsys
        self.config.write_text(PRICES)

    def add(self, *lines):
        append(self.ledger, *lines)

    def text(self, *words):
        places = ["--state", str(self.ledger.parent), "--config", str(self.config)]
        assert main(["report", *places, *words]) == 0
        return self._capsys.readouterr().out

    def json(self, *words):
        return json.loads(self.text("--json", *words))

    def rows(self, by, *words, field="tokens"):
        return {row[by]: row[field] for row in self.json("--by", by, *words)["rows"]}

    def cells(self, start, *words):
        rows = [text for text in self.text(*words).splitlines() if text.startswith(start)]
        return rows[-1].removeprefix(start).split()


@pytest.fixture
def reports(tmp_path, capsys):
    store_price_table(tmp_path)
    return Reports(tmp_path, capsys)


def test_lines_group_and_filter_by_whose_work_they_were(reports, tmp_path, monkeypatch):
    shop = tmp_path / "shop"
    (shop / ".git").mkdir(parents=True)
    (shop / "src").mkdir()
    monkeypatch.chdir(shop / "src")
    owners = {"job": "nightly", "conversation": "hermes:1", "project": str(shop), "host": "hermes"}
    owners["provider"] = "openai"
    reports.add(line("a", 1, **owners), line(None, 10, **owners), line("a", 100))
    for field, name in owners.items():
        assert reports.rows(field) == {name: 11, None: 100}
        assert reports.rows("skill", f"--{field}", name) == {"a": 1, None: 10}
    for words in (("--project", "shop"), ("--project", "."), ("--conversation", "1")):
        assert reports.json(*words)["total"]["tokens"] == 11


def test_weeks_start_on_monday_and_months_on_the_first(reports):
    days = ("11-29", "11-30", "12-06", "12-07")
    reports.add(*(line("a", 10**n, t=f"2026-{day}T12:00:00Z") for n, day in enumerate(days)))
    assert reports.rows("week") == {"2026-11-23": 1, "2026-11-30": 110, "2026-12-07": 1000}
    assert reports.rows("month") == {"2026-11": 11, "2026-12": 1100}


def test_older_lines_get_their_owners_from_their_lanes_and_parents(reports):
    reports.add(
        line("deep", 1, lane="hermes:child", parent="child"),
        line(None, 2, lane="hermes:child", run="child", parent="turn"),
        line(None, 4, lane=CRON, run="turn"),
        line(None, 8, lane="hermes:detached", parent="child", detached=True),
        line(None, 16, lane=f"{CRON}/review"),
        line(None, 100, lane="claude-code:s/agent", parent="main"),
        line(None, 200, lane="claude-code:s", run="main"),
        line(None, 1000, lane="my/script"),
    )
    assert reports.rows("job") == {"0a1b2c3d4e5f": 31, None: 1300}
    assert reports.rows("conversation") == {CRON: 31, "claude-code:s": 300, "my/script": 1000}
    assert reports.rows("host") == {"hermes": 31, "claude-code": 300, None: 1000}
    assert reports.rows("skill", "--job", "0a1b*") == {"deep": 1, None: 30}


def test_billed_tokens_are_shown_and_named_beside_tokens(reports):
    usage = USAGE | {"cache_read_tokens": 1_658_116_190}
    reports.add(line(None, 22_645_500, cost_usd=900.0, **usage))
    assert reports.cells("total")[1:3] == ["22,645,500", "1,658,120,190"]
    assert reports.cells("skill")[1:3] == ["tokens", "billed"]
    reports.add(line("plain", 7))
    assert reports.rows("skill", field="billed_tokens") == {None: 1_658_120_190, "plain": 7}


def test_dollars_by_kind_are_exact_on_new_lines_and_estimated_on_older_ones(reports):
    reports.add(line("new", cost_usd=0.23, **USAGE, **KINDS), line("old", cost_usd=0.4, **USAGE))
    old, new = reports.json()["rows"]
    assert [new[name] for name in (*KINDS, "other_usd")] == [*KINDS.values(), 0.03]
    assert [old[name] for name in (*KINDS, "other_usd")] == [0.02, 0.2, 0.08, 0.1, 0]
    assert (new["kinds_estimated"], old["kinds_estimated"]) == (False, True)
    assert reports.cells("cache read") == ["200,000", "~$0.30", "47.6%"]


def test_a_price_added_after_the_import_prices_its_lines_and_rewrites_none(reports):
    unpriced = USAGE | {"unpriced_calls": 4}
    part = {name: count for name, count in unpriced.items() if name != "model"}
    models = {"house": part, "nobody-knows": part, "paid": {"cost_nano_usd": 10**9}}
    reports.add(
        line("whole", assumed_usd=3.0, subscription_calls=4, **unpriced),
        line("half", cost_usd=0.1, **USAGE | {"unpriced_calls": 2}),
        line("mixed", cost_usd=1.0, models=models, **USAGE | {"unpriced_calls": 8}),
    )
    written = reports.ledger.read_bytes()
    fields = ("cost_usd", "unpriced", "estimated", "subscription_usd", "assumed_usd")
    assert {row["skill"]: [row[name] for name in fields] for row in reports.json()["rows"]} == {
        "whole": [0.2, False, False, 0.2, 0],
        "half": [0.2, False, True, 0, 0],
        "mixed": [1.2, True, False, 0, 0],
    }
    by_model = reports.rows("model", "--skill", "mixed", field="cost_usd")
    assert by_model == {"house": 0.2, "nobody-knows": None, "paid": 1}
    reports.config.write_text("")
    assert reports.rows("skill", field="cost_usd")["whole"] is None
    assert "caps were charged ~$3.00" in reports.text()
    assert reports.ledger.read_bytes() == written


def test_subscription_calls_are_kept_apart_from_money_paid(reports):
    covered = {"subscription_calls": 3, "subscription_usd": 5.0}
    reports.add(line(None, 1, cost_usd=7.0, job="nightly", **covered))
    total = reports.json()["total"]
    assert (total["paid_usd"], total["subscription_usd"]) == (2, 5)
    assert reports.cells("total")[3:5] == reports.cells("nightly")[1:3] == ["$2.00", "$5.00"]
    assert "<dt>Paid</dt><dd>$2.00</dd>" in reports.text("--html")


def test_an_estimate_in_a_child_marks_its_callers_inclusive_cost(reports):
    reports.add(line("b", 1, parent="a", estimated=True), line("a", 1, run="a"))
    assert reports.rows("skill", field="inclusive_estimated") == {"a": True, "b": True}
    assert reports.rows("skill", field="estimated") == {"a": False, "b": True}


def test_work_outside_skills_is_broken_down_and_pruning_keeps_jobs_exact(reports, monkeypatch):
    reports.add(
        line(None, 1, cost_usd=3.0, lane=CRON),
        line(None, 1, cost_usd=5.0, conversation="chat", project="/<b>"),
        line(None, 1, cost_usd=1.0, conversation="chat", project="/<b>", estimated=True),
        line(None, 1, cost_usd=0.5, conversation="other", job="tidy"),
        line("a", 1, cost_usd=9.0, conversation="chat"),
    )

    def costs(table):
        return [(row["name"], row["cost_usd"]) for row in reports.json()["outside_skills"][table]]

    jobs = [(None, 6), ("0a1b2c3d4e5f", 3), ("tidy", 0.5)]
    assert (costs("jobs"), costs("projects")) == (jobs, [("/<b>", 6), (None, 3.5)])
    assert costs("conversations") == [("chat", 6), (CRON, 3), ("other", 0.5)]
    assert reports.cells("chat") == ["/<b>", "~2", "~$6.00", "32.4%"]
    assert reports.text("--html").count("/&lt;b&gt;") == 2
    monkeypatch.setattr(unskilled, "MAX_CONVERSATIONS", 2)
    assert (costs("jobs"), costs("conversations")) == (jobs, [("chat", 6)])
    assert "may be low" in reports.text()


def test_compare_adds_the_period_of_the_same_length_just_before(reports):
    spent = {"05": ("a", 100), "06": ("gone", 4), "07": ("a", 1), "09": ("a", 3), "10": ("a", 100)}
    for day, (skill, usd) in spent.items():
        reports.add(line(skill, 1, cost_usd=usd, t=f"2026-12-{day}T00:00:00Z"))
    period = ("--since", "2026-12-08", "--until", "2026-12-09", "--compare")
    assert reports.rows("skill", *period, field="previous_cost_usd") == {"a": 1, "gone": 4}
    by_day = reports.rows("day", *period, field="previous_cost_usd")
    assert by_day == {"2026-12-08": 4, "2026-12-09": 1}
    assert reports.cells("gone", *period) == ["$4.00", "-$4.00"]
    assert (
        next(csv.DictReader(io.StringIO(reports.text("--csv", *period))))["previous_tokens"] == "1"
    )
    assert "previous" not in reports.text("--csv") + reports.text("--json")
    only_before = ("--since", "2026-12-11", "--until", "2026-12-11", "--compare")
    assert "no runs, against 2026-12-10" in reports.text(*only_before)
    assert "no runs, against 2026-12-10" in reports.text("--html", *only_before)


def test_a_skills_whole_bill_and_the_rent_of_one_that_no_longer_runs(reports):
    library = Path.home() / ".claude" / "skills"
    for name in ("used", "idle"):
        write_skill(library, name, description="word " * 80)
    call = {"host": "claude-code", "profile": "mine", "cost_usd": 0.2, **USAGE, **KINDS}
    reports.add(
        line("idle", 1, t="2026-10-05T10:00:00Z", **call),
        line("used", 1, **call),
        line(None, 1, carried_skill="used", **call),
        line(None, 1, **call | {"host": "hermes"}),
    )
    rent = 102 * 8 * 0.15 / 103_000
    found = reports.json("--since", "2026-12-01")
    [bill], [idle] = found["bills"], found["unused"]
    parts = [bill[f"{part}_usd"] for part in ("runs", "carried", "rent", "total")]
    assert parts == pytest.approx([0.2, 0.2, rent, 0.4 + rent])
    assert reports.json("--since", "2026-12-01", "--skill", "used")["bills"] == [bill]
    assert idle == {
        "skill": "idle",
        "line_tokens": 102,
        "host": "claude-code",
        "profile": "mine",
        "path": str(library / "idle" / "SKILL.md"),
        "last_used": "2026-10-05",
        "usd_per_month": pytest.approx(30 * rent),
    }
