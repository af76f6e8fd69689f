"""`skilld why`: a run's story, from the daemon while it remembers, and then from the ledger."""

import argparse
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import Final

from skilld import locations
from skilld.cli.live.ended_runs import find_ended
from skilld.cli.live.remote import NoSuchRun, Remote, run_word
from skilld.cli.live.snapshot import blockers
from skilld.cli.live.story import Story, tell
from skilld.cli.options import add_json, add_run
from skilld.cli.shared.output import output_width, print_json
from skilld.client.connection import DaemonUnavailable
from skilld.status import Explanation, RunStatus

LABEL_CELLS: Final = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    word, state = run_word(args.run), Path(locations.state_folder(args.state))
    try:
        with Remote(args.socket) as remote:
            found, story = _ask(remote, state, word)
    except DaemonUnavailable as absence:
        if (ended := find_ended(state, word)) is None:
            raise NoSuchRun(f"the ledger in {state} has no run `{word}`, and {absence}") from None
        found = Explanation([], record=ended.record)
        story = tell(found, under=ended.under)
    if args.json:
        print_json(found)
    else:
        _print(story)
    return 0


def _ask(remote: Remote, state: Path, word: str) -> tuple[Explanation, Story]:
    def live(run_id: str) -> RunStatus | None:
        other = remote.explain(run_id)
        return other.live if other else None

    found = None
    with suppress(NoSuchRun):
        found = remote.find(word)
    if found and found.live:
        return found, tell(found, blockers(found.live, live))
    if ended := find_ended(state, found.record.run if found and found.record else word):
        found = remote.explain(ended.record.run) if ended.record.run else None
        found = found or Explanation([], record=ended.record)
    if found is None:
        raise NoSuchRun(f"no run matches `{word}`, live or in the ledger in {state}.")
    return found, tell(found, under=ended.under if ended else ())


def _print(story: Story) -> None:
    width = max(output_width() - LABEL_CELLS, 20)
    print(story.headline, end="\n\n")
    for label, text in story.facts:
        lines = textwrap.wrap(text, width, break_on_hyphens=False)
        print(label.ljust(LABEL_CELLS) + f"\n{' ' * LABEL_CELLS}".join(lines))
