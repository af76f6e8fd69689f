"""The flags that choose work by whose it is, and the reply that lists pauses."""

import argparse

from msgspec import Struct

from skilld.model import ORIGINS, PauseRule


class Pauses(Struct):
    pauses: list[PauseRule]


def add_filters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--origin", choices=ORIGINS, help="only work of this origin")
    parser.add_argument("--profile", metavar="NAME", help="only this profile's; takes a glob")
    parser.add_argument("--job", metavar="NAME", help="only this job's; takes a glob")


def filters(args: argparse.Namespace) -> dict[str, str]:
    given = {name: getattr(args, name) for name in PauseRule.__struct_fields__}
    return {name: value for name, value in given.items() if value is not None}
