"""`skilld attach`: put an agent host under governance."""

import argparse
import dataclasses
import os
import shlex

from skilld import locations
from skilld.cli.options import add_dry_run, add_host
from skilld.cli.shared.output import print_lines
from skilld.client.connection import Connection, DaemonUnavailable
from skilld.config.file import load_config
from skilld.errors import SkilldError
from skilld.hosts import HOSTS
from skilld.hosts.install.setup import Request

# Enough that a person's turn and a job overlap, and few enough that priority comes into play.
MIN_SUGGESTED_SLOTS = 2


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument(
        "--tiers",
        action="store_true",
        help="hide skills by tier through the host's settings, where only those can",
    )


def add_target(parser: argparse.ArgumentParser) -> None:
    add_host(parser, tuple(HOSTS))
    parser.add_argument(
        "-p",
        "--profile",
        action="append",
        default=[],
        metavar="NAME",
        help="only this profile; may be repeated (default: all)",
    )
    add_dry_run(parser)


def request_from(args: argparse.Namespace) -> Request:
    return dataclasses.replace(
        placed_request(args), profiles=tuple(args.profile), dry_run=args.dry_run
    )


def location_flags(args: argparse.Namespace) -> str:
    """Those that were given, to follow another command's name."""
    given = {name: getattr(args, name) for name in ("socket", "state", "config")}
    return "".join(f" --{name} {shlex.quote(path)}" for name, path in given.items() if path)


def placed_request(args: argparse.Namespace) -> Request:
    """Cron and services do not see this shell's variables, so the adapter is told the paths."""
    chose_socket = args.socket or os.environ.get("SKILLD_SOCKET")
    chose_state = args.state or os.environ.get("SKILLD_STATE") or os.environ.get("XDG_STATE_HOME")
    return Request(
        socket=locations.socket_path(args.socket) if chose_socket else None,
        state=locations.state_folder(args.state) if chose_state else None,
    )


def run(args: argparse.Namespace) -> int:
    setup = HOSTS[args.host].setup
    lines = setup.attach(dataclasses.replace(request_from(args), overrides=_overrides(args)))
    lines += _effects(args)
    if not args.dry_run:
        lines += ["", *_next_steps(args, profiles=len(setup.inspect()))]
    print_lines(lines)
    return 0


def _effects(args: argparse.Namespace) -> list[str]:
    # The catalog is slow to import, and `detach` shares this module.
    from skilld.cli.shared.manifest_effects import effect_lines, effects_in

    host = HOSTS[args.host]
    try:
        config = load_config(args.config)
    except SkilldError as error:
        return ["", f"What manifests change cannot be told: {error}"]
    lines = effect_lines(effects_in(host, args.profile or host.setup.profiles(), config))
    return ["", *lines] if lines else []


def _overrides(args: argparse.Namespace) -> dict[str, str] | None:
    if not args.tiers:
        return None
    return HOSTS[args.host].setup.tier_overrides(load_config(args.config))


def _next_steps(args: argparse.Namespace, profiles: int) -> list[str]:
    steps, slots = [], None
    try:
        with Connection(args.socket, timeout_seconds=1) as daemon:
            slots = daemon.hello().get("slots")
    except DaemonUnavailable:
        flags = location_flags(args)
        steps.append(f"Start the daemon: `skilld serve{flags}`.")
        steps.append(f"Or keep it running for good: `skilld service install{flags}`.")
    if slots is None:
        steps.append(
            f"To put people before unattended work, set `slots = "
            f"{max(MIN_SUGGESTED_SLOTS, profiles)}` in {locations.config_path(args.config)}."
        )
    return [*steps, "Check it all with `skilld doctor`."]
