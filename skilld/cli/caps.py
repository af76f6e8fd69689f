"""`skilld caps`: show spending caps, or raise or reset one until its window ends."""

import argparse
from typing import Final

from msgspec import Struct

from skilld import periods, tables
from skilld.cli.live import columns, meters
from skilld.cli.live.remote import Remote
from skilld.cli.options import add_json
from skilld.cli.shared.output import output_width, print_json
from skilld.errors import UsageError
from skilld.model import BudgetField
from skilld.protocol.status import CapStatus
from skilld.text import plain

CAPPED: Final[tuple[BudgetField, ...]] = ("cost_usd", "tokens", "billed_tokens", "model_calls")


class _Caps(Struct):
    caps: list[CapStatus]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: skilld caps raise unattended --cost-usd 2"
    parser.add_argument(
        "action",
        nargs="?",
        choices=("show", "raise", "reset"),
        default="show",
        metavar="ACTION",
        help="show (the default), raise a limit or reset the spend; a change lasts until the "
        "window ends",
    )
    parser.add_argument("name", nargs="?", metavar="NAME", help="the cap's name in skilld.toml")
    parser.add_argument("--each", metavar="VALUE", help="only this account of a cap with `each`")
    meters.add_flags(parser, CAPPED)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    amounts = meters.given(args)
    if args.action != "show" and args.name is None:
        raise UsageError(f"name the cap, as in `skilld caps {args.action} NAME`")
    if bool(amounts) != (args.action == "raise"):
        raise UsageError("an amount goes with `raise`, as in `skilld caps raise NAME --cost-usd 2`")
    with Remote(args.socket) as remote:
        caps = _chosen(remote.call(_Caps, "caps").caps, args.name, args.each)
        if args.action != "show":
            change = meters.parameters(amounts) or {"reset": True}
            reply = remote.call(_Caps, "adjust_cap", name=args.name, each=args.each, **change)
            before, caps = caps, _chosen(reply.caps, args.name, args.each)
            if amounts and [cap.limits for cap in caps] == [cap.limits for cap in before]:
                raise UsageError(f"nothing has drawn on `{args.name}`: it has no account to raise")
    if args.json:
        print_json(caps)
    else:
        _print(args.action, caps)
    return 0


def _chosen(caps: list[CapStatus], name: str | None, each: str | None) -> list[CapStatus]:
    if name is not None and all(cap.name != name for cap in caps):
        known = ", ".join(dict.fromkeys(cap.name for cap in caps)) or "none"
        raise UsageError(f"there is no cap `{name}`. The caps are: {known}.")
    caps = [cap for cap in caps if name in (None, cap.name)]
    if each is not None and all(cap.each != each for cap in caps):
        raise UsageError(f"no account is named `{each}` in this window. `skilld caps` lists them.")
    return [cap for cap in caps if each in (None, cap.each)]


def _print(action: str, caps: list[CapStatus]) -> None:
    if not caps:
        print("There are no caps. Add a [[caps]] table to skilld.toml, and run `skilld reload`.")
        return
    if action != "show":
        done = {"raise": "Raised", "reset": "Reset"}[action]
        per = caps[0].per
        span = (
            f"the next {per}" if periods.rolling_ms(per) else f"the rest of {periods.spelled(per)}"
        )
        print(plain(f"{done} {caps[0].name} for {span}."), end="\n\n")
    print(*tables.fitted(columns.CAPS, columns.cap_limits(caps), output_width()), sep="\n")
    in_dollars = [cap for cap in caps if "cost_usd" in cap.limits]
    if any(cap.estimated_calls for cap in in_dollars):
        print("~ includes estimates, for calls with no price or no usage.")
    if any(cap.uncounted_calls for cap in in_dollars):
        print("+ leaves out calls that have no price.")
