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
from skilld.errors import SkilldError, UsageError
from skilld.history.importing import Import
from skilld.history.spends import price
from skilld.hosts import HOSTS
from skilld.text import counted

MAX_NAMED_MODELS: Final = 5
MAX_NAMED_LOOPS: Final = 5


def configure(parser: argparse.ArgumentParser) -> None:
    add_host(parser, HOSTS)
    parser.add_argument(
        "path",
        nargs="?",
        metavar="PATH",
        help="a transcript or a database, or a folder with them (default: the host's own)",
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    config, state = load_config(args.config), Path(locations.state_folder(args.state))
    path = None if args.path is None else Path(args.path).expanduser()
    if path is not None and not (path.is_file() or path.is_dir()):
        raise UsageError(f"{path} is no file or folder")
    importing = Import(args.host, HOSTS[args.host].history, path)
    if not importing.has_history:
        raise SkilldError(
            f"{importing.place} holds no history of {args.host} that can be read; "
            f"if it is elsewhere, run `skilld import {args.host} PATH`"
        )
    with Progress("Importing", len(importing.sessions)) as progress:
        importing.run(config, state, args.socket, progress.advance)
    failures = importing.skipped.failures
    if args.json:
        print_json(_as_json(importing))
    elif importing.added.first or not failures:
        print_lines(summary(importing))
    complain(dict.fromkeys(failures))
    return 1 if failures else 0


def summary(importing: Import) -> Iterator[str]:
    place, added, skipped, spend = (
        importing.place,
        importing.added,
        importing.skipped,
        importing.added.spend,
    )
    if added.first:
        yield f"Imported {counted(added.runs, 'run')} from {place}."
        days = " to ".join(dict.fromkeys((added.first[:10], added.last[:10])))
        yield (
            f"{days}: {counted(len(added.skills), 'skill')}, "
            f"{counted(spend.model_calls, 'model call')}, {price(spend, added.estimated)}."
        )
        yield (
            f"{counted(spend.billed_tokens, 'billed token')}, which count the whole prompt at "
            "every call."
        )
        yield (
            f"{counted(spend.tokens, 'token')} of output and new input, which is what `tokens` "
            "means in reports and budgets."
        )
        if added.estimated:
            yield "Where the host kept only totals, the share of each skill or call is an estimate."
        yield from added.loops.describe(MAX_NAMED_LOOPS)
    else:
        yield f"Nothing new in {place}."
    if skipped.known_calls:
        yield f"Left out {counted(skipped.known_calls, 'call')} already imported."
    if skipped.governed_calls:
        yield f"Left out {counted(skipped.governed_calls, 'call')} already governed live."
    yield from skipped.for_later()
    if skipped.unreadable_rows:
        yield f"Skipped {counted(skipped.unreadable_rows, 'row')} that could not be read."
    if added.unpriced_models:
        names = sorted(added.unpriced_models)
        more = " and others" if len(names) > MAX_NAMED_MODELS else ""
        shown = ", ".join(names[:MAX_NAMED_MODELS])
        yield f"No price is known for {shown}{more}; see [prices] in skilld.toml."
    if added.first:
        yield "Next: `skilld report` shows where it went, and `skilld suggest` proposes budgets."


def _as_json(importing: Import) -> dict[str, object]:
    added, skipped = importing.added, importing.skipped
    counts = structs.asdict(added.spend)
    return {
        "runs": added.runs,
        **{name: count for name, count in counts.items() if not name.endswith("_nano_usd")},
        "billed_tokens": added.spend.billed_tokens,
        "cost_usd": added.spend.cost_usd,
        "loops": added.loops.costliest(),
        "known_calls": skipped.known_calls,
        "governed_calls": skipped.governed_calls,
        "busy_lanes": sorted(skipped.busy_lanes),
        "unreadable_rows": skipped.unreadable_rows,
        "failures": skipped.failures,
    }
