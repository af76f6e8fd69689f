"""`skilld detach`: undo `attach`."""

import argparse

from skilld.cli.attach import add_target, request_from
from skilld.cli.shared.output import print_lines
from skilld.hosts import HOSTS


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)


def run(args: argparse.Namespace) -> int:
    print_lines(HOSTS[args.host].setup.detach(request_from(args)))
    return 0
