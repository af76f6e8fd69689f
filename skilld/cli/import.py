"""`skilld import`: a host's past conversations, added to the ledger."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from msgspec import structs

from skilld import locations
from skilld.cli.options import add_host, add_json
from skilld.cli.shared.output import complain, print_json, print_lines
from skilld.cli.shared.progress import Progress
from skilld.config.file import load_config
from skilld.errors import UsageError
from skilld.history.importing import HISTORIES, Added, import_history
from skilld.history.spends import price
from skilld.history.turns import Passed
from skilld.text import counted

MAX_NAMED_MODELS: Final = 5


def configure(parser: argparse.ArgumentParser) -> None:
    add_host(parser, HISTORIES)
    parser.add_argument(
        "path",
        nargs="?",
        metavar="PATH",
        help="transcripts or a state.db, or a folder with them (default: the host's own)",
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    config, state = load_config(args.config), Path(locations.state_folder(args.state))
    path = None if args.path is None else Path(args.path).expanduser()
    if path is not None and not (path.is_file() or path.is_dir()):
        raise UsageError(f"{path} is no file or folder")
    passed = Passed()
    history = HISTORIES[args.host](path, passed)
    with Progress("Importing", history.size) as progress:
        added = import_history(history, passed, config, state, args.socket, progress.advance)
    if args.json:
        print_json(_as_json(added, passed))
    elif added.first or not passed.failures:
        print_lines(_summary(args.host, history.place, added, passed))
    complain(dict.fromkeys(passed.failures))
    return 1 if passed.failures else 0


def _summary(host: str, place: Path, added: Added, passed: Passed) -> Iterator[str]:
    spend = added.spend
    if added.first:
        yield f"Imported {counted(added.runs, 'run')} from {place}."
        days = " to ".join(dict.fromkeys((added.first[:10], added.last[:10])))
        yield (
            f"{days}: {counted(len(added.skills), 'skill')}, "
            f"{counted(spend.model_calls, 'model call')}, "
            f"{counted(spend.billed_tokens, 'billed token')}, {price(spend, added.estimated)}."
        )
        if host == "hermes":
            yield "Hermes keeps totals by session, so each skill's share is an estimate."
        elif added.estimated:
            yield "A model with no list price has a share of the cost that Claude Code recorded."
    else:
        yield f"Nothing new in {place}."
    if passed.known_calls:
        yield f"Left out {counted(passed.known_calls, 'call')} already imported."
    if passed.governed_calls:
        yield f"Left out {counted(passed.governed_calls, 'call')} already governed live."
    if passed.busy_lanes:
        yield (
            f"Left out {counted(len(passed.busy_lanes), 'conversation')} with work that the "
            "daemon has yet to record; import again later."
        )
    if passed.unreadable_rows:
        yield f"Skipped {counted(passed.unreadable_rows, 'row')} that could not be read."
    if added.unpriced_models:
        names = sorted(added.unpriced_models)
        more = " and others" * (len(names) > MAX_NAMED_MODELS)
        shown = ", ".join(names[:MAX_NAMED_MODELS])
        yield f"No price is known for {shown}{more}; see [prices] in skilld.toml."
    if added.first:
        yield "Next: `skilld report` shows where it went, and `skilld suggest` proposes budgets."


def _as_json(added: Added, passed: Passed) -> dict[str, object]:
    counters = structs.asdict(added.spend)
    del counters["cost_nano_usd"]
    return {
        "runs": added.runs,
        **counters,
        "cost_usd": added.spend.cost_usd,
        "known_calls": passed.known_calls,
        "governed_calls": passed.governed_calls,
        "busy_lanes": sorted(passed.busy_lanes),
        "unreadable_rows": passed.unreadable_rows,
        "failures": passed.failures,
    }
