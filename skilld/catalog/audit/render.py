"""An audit's report, for a person or for a program."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import structs

from skilld.catalog.audit.findings import BREAKING, CODES, STYLE, Entry, Report
from skilld.catalog.for_commands import some_skills
from skilld.catalog.rules import Rules
from skilld.text import counted, plain


def as_json(report: Report) -> dict[str, Any]:
    entries = report.worst_first()
    return {
        "host": report.host,
        "scanned": report.scanned,
        "accepted": report.accepted,
        "over": [
            {"name": e.name, "path": e.path, "chars": e.chars, "shown": e.shown}
            for e in report.over()
        ],
        "findings": [
            {"name": e.name, "path": e.path, "code": f.code, "line": f.line, "message": f.message}
            for e in entries
            for f in e.findings
        ],
        "skills": [
            {field: getattr(e, field) for field in e.__struct_fields__ if field != "findings"}
            for e in entries
        ],
    }


def as_text(
    report: Report, rules: Rules, everything: bool, limit: int | None, with_style: bool
) -> list[str]:
    """The summary, then up to `limit` entries. Only `everything` shows those that are in order."""
    if not report.entries:
        places = ", ".join(report.roots) or "the host's home folder, which does not exist"
        return [plain(f"No skills found in {places}. Name a folder, or another --host.")]
    entries = report.worst_first()
    if not with_style:
        entries = [
            structs.replace(e, findings=[f for f in e.findings if f.code not in STYLE])
            for e in entries
        ]
    entries = [e for e in entries if everything or e.findings or e.reason]
    several_profiles = len({profile for e in report.entries for profile in e.profiles}) > 1
    lines = [*_broken(report), *_summary(report, rules), *_counts(report, with_style)]
    for entry in entries[:limit]:
        lines += ["", *_entry(entry, several_profiles)]
    if rest := len(report.entries) - len(entries[:limit]):
        lines += ["", f"{rest:,} more not shown; --all shows every skill."]
    return [plain(line) for line in lines]


def _broken(report: Report) -> Iterator[str]:
    names = [e.name for e in report.worst_first() if any(f.code in BREAKING for f in e.findings)]
    if names := list(dict.fromkeys(names)):
        yield f"{some_skills(names)} may fail to load or to run."


def _summary(report: Report, rules: Rules) -> Iterator[str]:
    over = len(report.over())
    yield (
        f"{counted(report.scanned, 'skill')} by the rules of {rules.title}: "
        f"{over:,} {'description overflows' if over == 1 else 'descriptions overflow'} "
        f"{rules.max_chars:,} characters{', beyond the baseline' if report.accepted else ''}."
    )
    statuses = Counter(entry.status for entry in report.entries)
    yield ", ".join(f"{count:,} {status}" for status, count in statuses.most_common()) + "."
    if report.accepted:
        yield f"The baseline accepts {counted(report.accepted, 'finding')}, not listed here."


def _counts(report: Report, with_style: bool) -> Iterator[str]:
    counts = Counter(finding.code for entry in report.entries for finding in entry.findings)
    if counts:
        yield ""
    folded = 0 if with_style else sum(counts.pop(code, 0) for code in STYLE)
    yield from (f"{counts[code]:>7,}  {code}" for code in CODES if counts[code])
    if folded:
        yield f"{folded:>7,}  on style, which --style shows"


def _entry(entry: Entry, with_profiles: bool) -> Iterator[str]:
    profiles = f"; {', '.join(entry.profiles)}" if with_profiles else ""
    yield f"{_short(entry.path)} ({entry.status}{profiles})"
    if entry.status in ("listed", "cut"):
        yield f"  - {entry.name}: {entry.shown}".removesuffix(": ")
    if entry.reason and all(finding.message != entry.reason for finding in entry.findings):
        yield f"    {entry.reason}"
    for finding in entry.findings:
        line = f"line {finding.line}: " if finding.line else ""
        yield f"    {finding.code}: {line}{finding.message}"
    if entry.suggestion and entry.overflows:
        yield f"    try: {entry.suggestion}"


def _short(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))
