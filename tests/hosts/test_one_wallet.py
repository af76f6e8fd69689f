"""One policy holds for every agent on the machine."""

import json
from dataclasses import replace

import pytest

from tests.hosts.conformance.bench import Bench
from tests.hosts.conformance.script import ANSWER
from tests.hosts.conformance.suite import note
from tests.hosts.conformance.test_claude_code import ClaudeCodeDriver
from tests.hosts.conformance.test_codex import CodexDriver
from tests.hosts.conformance.test_gemini_cli import GeminiCliDriver
from tests.support.model_server import COUNTERS


@pytest.mark.integration
def test_three_hosts_draw_on_one_cap_and_the_report_by_host_is_each_ones_bill(sandbox, model):
    drivers = (ClaudeCodeDriver, CodexDriver, GeminiCliDriver)
    benches = [Bench(sandbox, model, each(sandbox, model.endpoint(each.name))) for each in drivers]
    for bench in benches:
        bench.skilld("attach")
    first, last = benches[0], benches[-1]
    first.serve('[[caps]]\nname = "all"\nper = "month"\nmax_tokens = 100_000')

    try:
        for bench in benches:  # Any two of them fit under the cap.
            wordy = replace(bench.host.shell("echo wordy"), output_tokens=40_000)
            shown = bench.ask(bench.script(wordy, note(bench.host.name)))
            assert ("[skilld: cap_exceeded]" in shown) == (bench is last)
            assert ANSWER in shown or bench is last
            first.settled_ledger()
        assert first.lines_in("done.log") == ["claude-code", "codex"]

        for bench in benches:
            later = bench.script()
            assert "[skilld: cap_exceeded]" in bench.ask(later)
            assert later.calls == []

        rows = json.loads(sandbox.cli("report", "--by", "host", "--json").stdout)["rows"]
        reported = {row["host"]: {name: row[name] for name in COUNTERS} for row in rows}
        assert reported == {each.name: model.reported(each.name) for each in drivers}
    finally:
        first.clear()
