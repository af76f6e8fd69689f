"""`skilld why`: a run's story, from the daemon while it remembers, and then from the ledger."""

import argparse
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import Final

from skilld import locations
from skilld.cli.live.ended_runs import EndedRun, find_ended
from skilld.cli.live.remote import NoSuchRun, Remote, run_word
from skilld.cli.live.roots import job_of
from skilld.cli.live.snapshot import Snapshot, blockers
from skilld.cli.live.story import Story, tell
from skilld.cli.options import add_json
from skilld.cli.shared.output import output_width, print_json, warn
from skilld.client.connection import DaemonUnavailable
from skilld.config.file import load_config
from skilld.errors import SkilldError
from skilld.model import Record
from skilld.protocol.status import Explanation, RunStatus, Subtree
from skilld.report.repricing import Repricer
from skilld.report.subtrees import joined, of_ended

LABEL_CELLS: Final = 10


class _Told(Explanation, omit_defaults=True):
    """`whole` is the run with everything under it, and `under` the lines of what ended there."""

    whole: Subtree | None = None
    under: tuple[Record, ...] = ()


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run", metavar="RUN", help="a run's id, the number that ends it, a skill or a job"
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    word, state = run_word(args.run), Path(locations.state_folder(args.state))
    repricer = _repricer(state, args.config)
    try:
        with Remote(args.socket) as remote:
            told, story = _ask(remote, state, word, repricer)
    except DaemonUnavailable as absence:
        if (ended := find_ended(state, word, repricer)) is None:
            raise NoSuchRun(f"the ledger in {state} has no run `{word}`, and {absence}") from None
        told, story = _of_ended(ended, None)
    if args.json:
        print_json(told)
    else:
        _print(story)
    return 0


def _repricer(state: Path, config_path: str | None) -> Repricer:
    """A bad configuration must not hide why a run stopped."""
    try:
        return Repricer(state, load_config(config_path).prices)
    except SkilldError as error:
        warn([f"[prices] is left out: {error}"])
        return Repricer(state, {})


def _ask(remote: Remote, state: Path, word: str, repricer: Repricer) -> tuple[_Told, Story]:
    runs = remote.status().runs
    of_job = [run for run in runs if run.parent is None and job_of(run) == word]
    found = None
    with suppress(NoSuchRun):
        found = remote.find(min(of_job, key=lambda run: run.age_ms).run if of_job else word)
    if found and found.live:
        return _of_live(found, found.live, Snapshot(runs))
    if ended := find_ended(state, found.record.run if found and found.record else word, repricer):
        return _of_ended(ended, remote.explain(ended.record.run) if ended.record.run else None)
    if found is None or found.record is None:
        raise NoSuchRun(f"no run matches `{word}`, live or in the ledger in {state}.")
    return _of_ended(EndedRun(found.record, []), found)


def _of_live(found: Explanation, run: RunStatus, snapshot: Snapshot) -> tuple[_Told, Story]:
    entry = snapshot.entries.get(run.run) if run.parent is None else None
    told = _Told(found.story, live=run, whole=entry.spent if entry else None)
    return told, tell(told, blockers(run, snapshot.get), whole=told.whole)


def _of_ended(ended: EndedRun, remembered: Explanation | None) -> tuple[_Told, Story]:
    whole = joined(*map(of_ended, (ended.record, *ended.under)))
    history = remembered.story if remembered else []
    told = _Told(history, record=ended.record, whole=whole, under=tuple(ended.under))
    return told, tell(told, under=ended.under, whole=whole)


def _print(story: Story) -> None:
    width = max(output_width() - LABEL_CELLS, 20)
    print(story.headline, end="\n\n")
    for label, text in story.facts:
        lines = textwrap.wrap(text, width, break_on_hyphens=False)
        print(label.ljust(LABEL_CELLS) + f"\n{' ' * LABEL_CELLS}".join(lines))
