import tomllib

import msgspec
import pytest

from skilld.config import Config
from skilld.history.starter import suggest_caps
from skilld.history.suggest_text import cap_toml
from skilld.model import Manifest
from tests.history.transcripts import START, iso
from tests.support.ledger_lines import append, line


@pytest.fixture
def ledger(box):
    return box.state / "accounting.jsonl"


def pasted(text, skill):
    return msgspec.convert(tomllib.loads(text), Config).manifest_for(skill, Manifest()).budget


def test_a_budget_fits_the_usual_run_and_not_the_runaway(skilld, ledger):
    usual = [
        line("a", 100 * n, tool_calls=n, wall_ms=9000 * n, cost_usd=n / 10) for n in range(1, 20)
    ]
    append(ledger, *usual, line("a", 10**6, tool_calls=900, wall_ms=10**7, cost_usd=90))
    text = skilld("suggest")
    assert msgspec.structs.astuple(pasted(text, "a")) == (2900, 29, 260, None, 2.9, None)
    assert "stopped 1 of 20 good runs" in text
    assert "median 1,050, p95 1,900, most 1,000,000" in text


def test_a_budget_covers_callees_and_late_charges_but_not_followers(skilld, ledger):
    append(
        ledger,
        line(None, 200, parent="child"),
        line("called", 2000, run="child", parent="r"),
        line("next", 50_000, parent="r", follows=True, sponsor=""),
        line("a", 1000, run="r"),
        line("a", 100, parent="r", source="late"),
    )
    assert pasted(skilld("suggest", "--min-runs", 1, "--headroom", 1), "a").max_tokens == 3300


def test_runs_that_did_not_end_well_are_no_evidence(skilld, ledger):
    append(ledger, *(line("a", 2000) for _ in range(5)), line("a", 9, outcome="budget_exceeded"))
    append(ledger, line("a", 10**6, would_stop="loop"))
    append(ledger, *(line("b", outcome="error") for _ in range(5)))
    found = skilld("suggest", "--json")
    (a,) = found["suggestions"]
    assert (a["good_runs"], a["runs_cut_short"], found["too_few_runs"]) == (5, 1, ["b"])


def test_unpriced_runs_give_no_cost_limit_and_imported_ones_no_wall_limit(skilld, ledger):
    append(ledger, *(line("a", source="import", cost_usd=1, unpriced_calls=1) for _ in range(5)))
    (a,) = skilld("suggest", "--json")["suggestions"]
    assert a["budget"] == {"max_tokens": 1000, "max_tool_calls": 5}


@pytest.mark.parametrize("name", ["plugin:a.b", 'a"]\nslots = 1\x1b[2J\x7f', "a*", "a[b]", "写作"])
def test_any_name_stays_a_name_in_the_toml(skilld, ledger, name):
    append(ledger, *(line(name, 2000) for _ in range(5)), line(name + "rare"))
    text = skilld("suggest")
    assert (pasted(text, name).max_tokens, pasted(text, "ab").max_tokens) == (3000, None)
    assert "\x1b" not in text


def test_a_history_without_skills_gets_caps_and_job_budgets_that_save_money(box, skilld, ledger):
    def turn(day, lane, usd, **fields):
        when = iso(START + day * 86_400)
        return line(None, t=when, lane=f"hermes:{lane}", cost_usd=usd, model_calls=100, **fields)

    for day in range(30):
        append(ledger, turn(day, day, 1), turn(day, day, 1))
        tick = turn(day, f"cron_ab12_20250601_{day:06}", 0.5, origin="cron")
        append(ledger, turn(day, f"child{day}", 0.5, parent=tick["run"]), tick)
    append(ledger, turn(7, "runaway", 100))
    (policy := box.folder / "new.toml").write_text(text := skilld("suggest"))
    config = msgspec.convert(tomllib.loads(text), Config)
    caps = [(cap.each, cap.per, cap.max_cost_usd) for cap in config.caps]
    assert caps == [(None, "day", 4.5), ("conversation", "day", 3)]
    assert config.jobs["ab12"].budget.max_cost_usd == 1.5
    assert skilld("replay", "--config", policy, "--json")["saved"]["cost_usd"] > 95
    for cap in suggest_caps(box.state, Config()):
        assert "\n".join(cap_toml(cap)) in text


def test_caps_are_in_billed_tokens_where_calls_have_no_price(skilld, ledger):
    unpriced = {"input_tokens": 10**7, "model_calls": 1, "unpriced_calls": 1}
    append(ledger, *(line(None, t=iso(START + day * 86_400), **unpriced) for day in range(5)))
    (cap,) = skilld("suggest", "--json")["caps"]
    assert (cap["key"], cap["limit"]) == ("max_billed_tokens", 15_000_000)


def test_an_empty_ledger_points_to_import(skilld):
    assert "skilld import" in skilld("suggest")
