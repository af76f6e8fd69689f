"""`skilld health`: a check for probes and scripts, so it loads little and never waits long."""

import argparse

from skilld.cli.options import add_json
from skilld.cli.shared.flag_types import parse_seconds
from skilld.cli.shared.output import complain, print_json
from skilld.client.connection import Connection
from skilld.errors import SkilldError, UsageError
from skilld.text import plain

MAX_TIMEOUT_SECONDS = 3600


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--alive",
        action="store_true",
        help="only check that it answers; for liveness probes, as a restart mends no full disk",
    )
    parser.add_argument(
        "--timeout",
        type=parse_seconds,
        default=3,
        metavar="SECONDS",
        help="how long to wait (default: %(default)s)",
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if not 0 < args.timeout <= MAX_TIMEOUT_SECONDS:
        raise UsageError(f"--timeout must be above 0 and at most {MAX_TIMEOUT_SECONDS} seconds")
    try:
        with Connection(args.socket, args.timeout) as connection:
            hello = connection.hello()
    except SkilldError as error:
        hello = {"problems": [str(error)]}
    problems, version, mode = hello.get("problems", []), hello.get("version"), hello.get("mode")
    is_healthy = version is not None and (args.alive or not problems)
    if args.json:
        found = {"healthy": is_healthy, "version": version, "mode": mode, "problems": problems}
        print_json(found)
    else:
        if is_healthy:
            print(plain(f"skilld {version} is {'up' if problems else 'healthy'} (mode {mode})."))
        complain(problems)
    return 0 if is_healthy else 1
