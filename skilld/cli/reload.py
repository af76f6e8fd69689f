"""`skilld reload`: put skilld.toml in force, and say what changed."""

import argparse
import os

from skilld import locations
from skilld.cli.options import add_json
from skilld.cli.shared.output import print_json, print_lines, warn
from skilld.client import Connection, RequestError
from skilld.errors import SkilldError, UsageError
from skilld.files import is_same_path
from skilld.protocol import BAD_CONFIG, UNKNOWN_METHOD

# It answers once it has read every skill again.
PATIENCE_SECONDS = 60


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A bad file changes nothing, and the exit status is 2."
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    with Connection(args.socket, PATIENCE_SECONDS) as daemon:
        try:
            reply = daemon.call("reload")
        except RequestError as error:
            if error.code == BAD_CONFIG:
                raise UsageError(f"{error}\nThe old policy stays in force.") from None
            if error.code == UNKNOWN_METHOD:
                raise SkilldError("the daemon is older than this command. Restart it.") from None
            raise
    own = locations.config_path(args.config)
    if os.path.exists(own) and not is_same_path(own, reply["path"] or own):
        warn([f"the daemon reads {reply['path']}, and not {own}."])
    if args.json:
        print_json(reply)
    elif changes := reply["changes"]:
        print_lines([f"Reloaded {reply['path']}:", *(f"  {change}" for change in changes)])
    else:
        print_lines([f"Reloaded {reply['path']}. Nothing has changed."])
    return 0
