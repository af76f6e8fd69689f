"""`skilld setup`: from a fresh install to a governed machine, and again to repair or upgrade."""

import argparse
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from skilld import locations
from skilld.cli import doctor
from skilld.cli.attach import location_flags
from skilld.cli.options import add_dry_run, one_of
from skilld.cli.setup import daemon, past
from skilld.cli.setup.adapters import plan_adapter
from skilld.cli.setup.plan import Plan, Step
from skilld.cli.setup.starter import write_starter
from skilld.cli.shared.examination import examine
from skilld.cli.shared.output import complain, print_lines
from skilld.config import Config
from skilld.config.file import load_config
from skilld.errors import UsageError
from skilld.history.suggest import CapSuggestion
from skilld.history.suggest_text import cap_toml
from skilld.hosts import HOSTS, Host
from skilld.hosts.install.setup import Installation
from skilld.protocol.checkup import sentences
from skilld.user_service import steps


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "`skilld detach HOST` and `skilld service uninstall` undo it."
    parser.add_argument(
        "-y", "--yes", action="store_true", help="do not ask; suggested caps stay commented out"
    )
    add_dry_run(parser)
    parser.add_argument("--no-service", action="store_true", help="leave the service alone")


def run(args: argparse.Namespace) -> int:
    plan, manager = Plan(), steps.local_manager()
    found = _find_hosts(plan)
    print_lines(_found_lines(found))
    daemon.inherit_flags(args, manager.installed(), [e for each in found.values() for e in each])
    path = Path(locations.config_path(args.config))
    has_config = os.path.lexists(path)
    config = load_config(args.config) if has_config else Config()
    with_history, caps = past.look_back(plan, list(found), config)

    for host in found:
        with plan.attempt(host.declaration.title):
            plan_adapter(plan, host, args, config)
    may_ask = not (args.yes or args.dry_run) and sys.stdin is not None and sys.stdin.isatty()
    if not has_config:
        plan.steps.append(_starter_step(path, caps, args.socket, may_ask))
    if not args.no_service:
        with plan.attempt("The service"):
            daemon.plan_service(plan, manager, args)
    # After the service, which an upgrade has by then restarted.
    plan.steps += (past.import_step(host, args, config) for host in with_history)
    print_lines(["", *plan.lines(), ""])

    if args.dry_run:
        print("Nothing was changed.")
        return int(bool(plan.failed))
    if plan.steps and not args.yes:
        if not may_ask:
            raise UsageError(
                "nothing was changed, since there is no terminal to ask on. "
                "To agree to the above, run `skilld setup --yes`."
            )
        if not _agrees("Go ahead?"):
            print("Nothing was changed.")
            return 1
    plan.carry_out()
    return _check(args, plan)


def _find_hosts(plan: Plan) -> dict[Host, list[Installation]]:
    found = {}
    for host in HOSTS.values():
        title, program = host.declaration.title, host.declaration.program
        with plan.attempt(title):
            if profiles := host.setup.inspect():
                found[host] = profiles
            elif shutil.which(program):
                plan.remarks.append(f"{title} has no home yet. Run `{program}`, then setup again.")
    return found


def _found_lines(found: dict[Host, list[Installation]]) -> Iterator[str]:
    for host, profiles in found.items():
        names = [each.profile for each in profiles if each.profile != host.name]
        listed = f" (profiles: {', '.join(names)})" if names else ""
        yield f"Found {host.declaration.title} in {host.declaration.home.path()}{listed}."
    if not found:
        titles = one_of(host.declaration.title for host in HOSTS.values())
        yield f"Found no home of {titles}. `skilld run` governs any other program."


def _starter_step(path: Path, caps: list[CapSuggestion], socket: str | None, may_ask: bool) -> Step:
    intent = [f"Write a starter configuration, {path}."]
    if caps:
        how = "you will be asked whether to switch on" if may_ask else "it will hold, commented out"
        intent += [f"Your history suggests caps, which {how}:"]
        intent += (f"  {line}" for cap in caps for line in cap_toml(cap))

    def write() -> Iterator[str]:
        question = "Switch the suggested caps on? Work stops when one is reached."
        return write_starter(path, caps, bool(caps) and may_ask and _agrees(question), socket)

    return Step("The starter configuration", intent, write)


def _agrees(question: str) -> bool:
    print(f"{question} [y/N] ", end="", flush=True)
    return sys.stdin.buffer.readline().strip().lower() in (b"y", b"yes")


def _check(args: argparse.Namespace, plan: Plan) -> int:
    """A daemon that setup was not to start is the user's next step, and no failure."""
    print_lines([""] if plan.steps else [])
    if steps.answers(args.socket):
        status = doctor.check(args)
        print("\nNext: `skilld status` shows today, and `skilld report` where the money went.")
    else:
        findings, _, _ = examine(args)
        problems = sentences([f for f in findings if f.check != "daemon"], "problem")
        complain(problems)
        start = f"skilld serve{location_flags(args)}"
        print_lines([f"Nothing is governed until the daemon runs. Start it with `{start}`,"])
        print("keep it running beside your agents, and check with `skilld doctor`.")
        status = int(bool(problems))
    if plan.failed:
        failed = "; ".join(dict.fromkeys(plan.failed))
        complain([f"Not set up: {failed}. Mend what is named above, and run `skilld setup` again."])
    return status or int(bool(plan.failed))
