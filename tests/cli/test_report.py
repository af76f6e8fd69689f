import csv
import io
import json
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from rich.cells import cell_len

from skilld.cli.main import main
from skilld.cli.shared import progress
from tests.support.daemon import eventually, write_skill
from tests.support.ledger_lines import append, encoded, line

HOSTILE = [
    "\x1b[2J\x9b\u202ered\r\nnext",
    '"><script>alert(1)</script>',
    "[bold]markup[/]",
    '=HYPERLINK("x")',
    " @SUM(1);-2",
]


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("SKILLD_STATE", str(tmp_path / "state"))
    return tmp_path / "state" / "accounting.jsonl"


@pytest.fixture
def report(capsys):
    def run(*words, status=0):
        assert main(["report", *map(str, words)]) == status
        return capsys.readouterr()

    return run


def as_json(report, *words):
    return json.loads(report("--json", *words).out)


def everywhere(name):
    """Lines that put a name in each of a report's tables."""
    return line(name, 9, would_stop=name), line(None, 1, carried_skill=name)


def test_json_has_the_rows_dearest_first_and_their_total(ledger, report):
    append(ledger, line("a", 1, tool_calls=2, wall_ms=30), *[line("b", 5, wall_ms=1)] * 2)
    found = as_json(report)
    sums = ("runs", "tokens", "tool_calls", "wall_ms")
    assert [[row[name] for name in ("skill", *sums)] for row in found["rows"]] == [
        ["b", 2, 10, 0, 2],
        ["a", 1, 1, 2, 30],
    ]
    assert [found["total"][name] for name in sums] == [3, 11, 2, 32]


def test_an_empty_ledger_says_how_to_fill_it(ledger, report):
    assert "skilld import" in report().out
    assert as_json(report)["total"]["runs"] == 0
    assert "No runs" in report("--html").out


def test_skipped_lines_are_told_without_spoiling_the_output(ledger, report):
    append(ledger, line("a", 1), "damaged", line(v=2))
    out, err = report("--json")
    assert json.loads(out)["skipped"] == {"damaged": 1, "newer": 1}
    assert "1 ledger line that could not be read (first: Expected `object`, got `str`" in err
    assert "newer format" in err


def test_a_range_includes_its_last_day_in_the_configured_zone(ledger, report, tmp_path):
    config = tmp_path / "skilld.toml"
    config.write_text('timezone = "Asia/Tokyo"')
    times = ("11-30T14:59", "11-30T15:00", "12-02T14:59", "12-02T15:00")
    append(ledger, *(line("a", 10**n, t=f"2026-{t}:00Z") for n, t in enumerate(times)))
    found = as_json(report, "--since", "2026-12-01", "--until", "2 Dec 2026", "--config", config)
    assert found["total"]["tokens"] == 110


def test_filters_combine_and_rows_are_named_for_their_grouping(ledger, report):
    append(
        ledger,
        line("blog-a", 1, profile="studio"),
        line("blog-b", 10, profile="ops", origin="cron"),
        line("other", 100, profile="ops", origin="cron"),
    )
    found = as_json(report, "--by", "profile", "--skill", "blog-*", "--origin", "cron")
    assert [(row["profile"], row["tokens"]) for row in found["rows"]] == [("ops", 10)]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.jsonl"], "absent.jsonl does not exist"),
        (["--since", "today", "--until", "3d"], "is not before"),
        (["--json", "--csv"], "choose one"),
        (["--html", "accounting.jsonl"], "must end in .html"),
    ],
)
def test_wrong_usage_names_its_cause(report, words, cause):
    assert cause in report(*words, status=2).err


def test_standard_input_merges_with_files(sandbox):
    shared = line("a", 1)
    path = append(sandbox.folder / "here.jsonl", shared, line("a", 10))
    done = sandbox.cli(
        "report", "--json", path, "-", input=encoded(shared, line("a", 100)).decode()
    )
    assert json.loads(done.stdout)["total"]["tokens"] == 111


def test_the_table_marks_estimates_and_what_is_unpriced(ledger, report):
    append(ledger, line("guess", 5000, cost_usd=2.0, estimated=True), line("unknown", 7))
    rows = {text.split()[0]: text.split() for text in report().out.splitlines() if text}
    assert rows["guess"][2:5] == ["~5,000", "~5,000", "~$2.00"]
    assert rows["guess"][-1] == "█" * 10
    assert rows["unknown"][2:5] == ["7", "7", "unpriced"]
    assert rows["total"][4] == "~$2.00+"


def test_a_narrow_terminal_gets_every_column_within_its_width(ledger, report, monkeypatch):
    names = ("日本語" * 20, "long-" * 20)
    append(ledger, *(line(name, 10**7, cost_usd=123.0) for name in names))
    append(ledger, line("a", 1, t="2026-12-20T00:00:00Z", cost_usd=0.5))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    out = report().out
    assert max(map(cell_len, out.splitlines())) <= 80
    assert {"inclusive", "share", "median", "p95", "stops", "wait", "trend"} <= set(out.split())


def test_top_shortens_the_table_but_not_the_total(ledger, report):
    append(ledger, line("dear", 700), line("cheap", 20))
    out = report("--top", "1").out
    assert "cheap" not in out
    assert "1 more" in out
    assert "720" in out


def test_hostile_names_stay_text_in_the_table_and_json(ledger, report):
    append(ledger, *(entry for name in HOSTILE for entry in everywhere(name)))
    table, document = report().out, report("--json").out
    assert (table + document).replace("\n", "").isprintable()
    assert "[bold]markup[/]" in table
    assert {row["skill"] for row in json.loads(document)["rows"]} == {None, *HOSTILE}


@pytest.mark.parametrize("delimiter", ",;")
def test_hostile_names_start_no_formula_in_csv(ledger, report, delimiter):
    append(ledger, *(line(name, 1) for name in HOSTILE))
    rows = list(csv.reader(io.StringIO(report("--csv").out), delimiter=delimiter))
    assert len(rows) == 1 + len(HOSTILE)
    assert not [cell for row in rows for cell in row if cell.strip().startswith(tuple("=+-@"))]


def test_csv_leaves_an_unknown_price_empty_and_writes_a_tiny_one_in_full(ledger, report):
    append(ledger, line("unknown", 2), line("tiny", 1, cost_usd=2e-07))
    rows = csv.DictReader(io.StringIO(report("--csv").out))
    assert {row["skill"]: row["cost_usd"] for row in rows} == {"unknown": "", "tiny": "0.0000002"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_stands_alone_and_hostile_names_stay_text(ledger, report):
    append(ledger, *(entry for name in HOSTILE for entry in everywhere(name)))
    append(ledger, line(outcome="<img src=x>"))
    report("--html", "spend.html")
    page = Page(Path("spend.html").read_text())
    assert {"svg", "rect", "table"} <= page.tags
    assert not page.tags & {"script", "link", "img"}
    assert not page.attributes & {"src", "href"}
    assert page.texts.count(HOSTILE[1]) == 4


def test_skills_with_an_index_line_and_no_run_are_named(ledger, report):
    library = Path.home() / ".claude" / "skills"
    write_skill(library, "used")
    write_skill(library, "idle", description="word " * 80)
    write_skill(library, "by-hand", "disable-model-invocation: true")
    write_skill(library, "hidden", "tier: creative")
    write_skill(Path.home() / ".hermes" / "skills", "of-a-profile-with-no-history")
    append(ledger, line("used", 1, profile="claude-code"))
    assert [(s["skill"], s["line_tokens"]) for s in as_json(report)["unused"]] == [("idle", 102)]
    assert "idle" in report().out
    assert as_json(report, "--outcome", "ok")["unused"] is None
    assert as_json(report, ledger)["unused"] is None
    assert as_json(report, ledger, "--skills", library)["unused"][0]["skill"] == "idle"


@pytest.mark.parametrize("terminal", [True, False])
def test_slow_work_shows_progress_only_on_a_terminal(ledger, report, monkeypatch, terminal):
    append(ledger, line())
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    assert ("100%" in report().err) == terminal


def test_a_real_daemons_rotated_ledger_charges_each_skill_only_its_own(sandbox):
    wire = sandbox.serve("[ledger]\nrotate_megabytes = 0.001")

    def spend(skill, tokens, **how):
        run = wire.call("admit", skill=skill, **how)["run"]
        wire.call("charge", run=run, tokens=tokens)
        return run

    for _ in range(10):
        turn = spend(None, 98_400)
        a = spend("A", 1_000, parent=turn, follows=True)
        b = spend("B", 400, parent=a)
        wire.call("finish", run=b)
        spend("follower", 100, parent=a, follows=True)
        wire.call("finish", run=turn)
        wire.call("charge", run=b, tokens=100)
    eventually(lambda: list(sandbox.state.glob("accounting-*")))

    rows = json.loads(sandbox.cli("report", "--json").stdout)["rows"]
    assert [(r["skill"], r["runs"], r["tokens"], r["inclusive_tokens"]) for r in rows] == [
        (None, 10, 984_000, 984_000),
        ("A", 10, 10_000, 15_000),
        ("B", 10, 5_000, 5_000),
        ("follower", 10, 1_000, 1_000),
    ]
