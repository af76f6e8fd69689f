"""How `setup` leaves a daemon of this version running, with the flags that the last one had."""

import argparse
import os
from collections.abc import Sequence
from functools import partial
from typing import Final

from skilld import __version__, locations
from skilld.cli import serve, service
from skilld.cli.options import add_locations
from skilld.cli.setup.plan import Plan, Step
from skilld.client.connection import Connection, DaemonUnavailable
from skilld.hosts.install.setup import Installation
from skilld.protocol import FEATURES
from skilld.user_service import steps
from skilld.user_service.manager import Launch, Manager

LOCATIONS: Final = ("socket", "state", "config")


def inherit_flags(
    args: argparse.Namespace, installed: Launch | None, adapters: Sequence[Installation]
) -> None:
    """Fill in what the user did not say: from the service, or without one from the adapters."""
    earlier = _flags_of(installed)
    args.skills, args.metrics = earlier.skills, earlier.metrics
    for name in LOCATIONS:
        variable = f"SKILLD_{name.upper()}"
        known = [getattr(each, name, None) for each in adapters]
        if installed is not None:
            known = [getattr(earlier, name), installed.environment.get(variable)]
        chosen = [getattr(args, name), os.environ.get(variable), *known]
        setattr(args, name, next(filter(None, chosen), None))


def plan_service(plan: Plan, manager: Manager, args: argparse.Namespace) -> None:
    socket = locations.socket_path(args.socket)
    if not manager.is_reachable():
        plan.remarks.append("No service manager answers here, so no service is installed.")
        return
    is_running, is_answering = manager.is_running(), steps.answers(socket)
    if is_answering and not is_running:
        plan.remarks.append(
            f"A daemon that is not the service is serving {socket}. "
            "To have the service instead, stop it and run `skilld setup` again."
        )
        return
    installed, launch = manager.installed(), service.launch_for(args)
    if installed is not None:
        launch = launch._replace(environment=launch.environment | installed.environment)
    if launch != installed:
        verb = "Update and restart" if manager.path.exists() else "Install and start"
        intent = f"{verb} the service, {manager.path}. It starts when you log in."
        plan.steps.append(
            Step("The service", [intent], partial(steps.install, manager, launch, socket))
        )
    elif not is_answering or is_outdated(socket):
        intent = "Restart the service. Live runs go on."
        plan.steps.append(Step("The service", [intent], partial(steps.start, manager, socket)))
    else:
        plan.remarks.append("The service is running, and up to date.")


def is_outdated(socket: str | None) -> bool:
    """Whether a daemon answers that is not this version's."""
    try:
        with Connection(socket) as daemon:
            hello = daemon.call("hello")
    except DaemonUnavailable:
        return False
    return (hello["version"], hello.get("features")) != (__version__, list(FEATURES))


def _flags_of(installed: Launch | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    serve.configure(parser)
    add_locations(parser)
    command = installed.command if installed else ()
    words = command[command.index("serve") + 1 :] if "serve" in command else ()
    return parser.parse_known_args(words)[0]
