"""The samples of stored formats in `formats/`, and what a daemon makes of one."""

import json
import re
import shutil
import zlib
from datetime import UTC, datetime
from pathlib import Path

from tests.support.daemon import eventually

FORMATS = Path(__file__).parent / "formats"
# Times that go on passing, and wording.
UNSTEADY = {"t", "wall_ms", "wait_ms", "age_ms", "lock_wait_ms", "resets_at", "trend", "message"}


def in_this_month(text):
    """A cap's total lasts for its window, which must not end because the sample has aged."""
    return re.sub(r"month \d{4}-\d\d", f"month {datetime.now(UTC):%Y-%m}", text)


def journal_entries(path):
    return [json.loads(line)["entry"] for line in path.read_text().splitlines()[1:]]


def reading_of(sandbox, sample):
    """Serve a state folder, end its runs, and return every steady value shown on the way."""
    shutil.copytree(sample, sandbox.state)
    journal = sandbox.state / "journal.jsonl"
    lines = journal.read_text().splitlines()[:1]
    for entry in journal_entries(journal):
        text = in_this_month(json.dumps(entry))
        lines.append(f'{{"crc":{zlib.crc32(text.encode())},"entry":{text}}}')
    journal.write_text("\n".join(lines) + "\n")

    report = sandbox.cli("report", "--json", sample / "accounting.jsonl")
    reading = {f"report of {row['skill']}": row for row in json.loads(report.stdout)["rows"]}
    wire = sandbox.serve((sample / "skilld.toml").read_text())
    eventually(
        lambda: not [*sandbox.state.glob("spool/*.jsonl"), *sandbox.state.glob("spool/*.turn")]
    )
    runs = wire.call("status")["runs"]
    reading |= {f"status of {run['run']}": run for run in runs}
    # The spool's work counts against a cap only in the month in which it was made.
    caps = [cap for cap in wire.call("caps")["caps"] if cap["each"] != "night"]
    reading |= {f"cap {cap['name']} of {cap['each']}": cap for cap in caps}
    for run in reversed(runs):
        wire.call("finish", run=run["run"])
    for number, line in enumerate(sandbox.ledger(), 1):
        is_new = line.get("source") == "spool"
        reading[f"line {number}"] = {**line, "run": None, "parent": None} if is_new else line
    reading["ledger"] = {"lines": len(sandbox.ledger())}
    return {name: _steady(value) for name, value in reading.items()}


def _steady(value):
    return {name: item for name, item in value.items() if name not in UNSTEADY}
