"""`skilld status`: how things stand, on one screen or in one line."""

import argparse
import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Final

from skilld import locations
from skilld.cli.options import add_json
from skilld.cli.shared.output import print_json, print_lines, print_wrapped
from skilld.client.connection import Connection, DaemonUnavailable, RequestError
from skilld.errors import SkilldError

if TYPE_CHECKING:
    from skilld.protocol.glance import Glance

LINE_SECONDS: Final = 2
LEDGER_WAIT_MS: Final = 120_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--line", action="store_true", help="one line, for a status line or tmux")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.line:
        line = _line(args)
        if args.json:
            print_json({"line": line})
        else:
            print_lines([line])
        return 0
    # A status line is drawn every few seconds, and must not pay for these imports.
    from skilld.protocol.checkup import sentences
    from skilld.report.glance_text import LABEL_WIDTH, worded

    glance = _glance(args)
    if args.json:
        import msgspec

        problems = sentences(glance.findings, "problem")
        print_json({**msgspec.structs.asdict(glance), "problems": problems})
    else:
        print_wrapped(worded(glance).lines, LABEL_WIDTH + 2)
    return 0


def _line(args: argparse.Namespace) -> str:
    try:
        with Connection(args.socket, LINE_SECONDS) as daemon:
            return str(daemon.call("glance")["line"])
    except RequestError:
        return "skilld: the daemon is of another version"
    except DaemonUnavailable:
        return "skilld: no daemon, so work is ungoverned"


def _glance(args: argparse.Namespace) -> "Glance":
    from skilld.cli.live.remote import typed
    from skilld.cli.shared.examination import examine
    from skilld.protocol.checkup import gravest_first
    from skilld.protocol.glance import Glance, Worded
    from skilld.report.outlook import Month, now_in
    from skilld.report.sums import Amount

    findings, hello, config = examine(args)
    glance = None
    if hello:
        # Why a daemon cannot answer is among the findings.
        with contextlib.suppress(SkilldError), Connection(args.socket) as daemon:
            glance = typed(daemon.call("glance", wait_ms=LEDGER_WAIT_MS), Worded).figures
    if glance is None:
        now = now_in(config.timezone)
        glance = Glance(now.isoformat())
        month = Month(Path(locations.state_folder(args.state)), config.timezone, now)
        with contextlib.closing(month.feed):
            month.catch_up(now)
        month.fill(glance, Amount(), now)
    glance.findings = gravest_first([*findings, *glance.findings])
    return glance
