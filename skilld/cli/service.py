"""`skilld service`: keeps the daemon running, under systemd or launchd."""

import argparse
import os
import sys
from collections.abc import Iterable
from typing import Final

from skilld import locations
from skilld.cli import serve
from skilld.cli.options import add_dry_run
from skilld.cli.shared.output import print_lines
from skilld.config.file import load_config
from skilld.errors import SkilldError, UsageError
from skilld.hosts import HOSTS
from skilld.text import plain
from skilld.user_service import steps
from skilld.user_service.manager import Launch, Manager

# A service does not start from the user's shell, but must find the same folders and programs.
CARRIED_VARIABLES: Final = (
    "PATH",
    "TZ",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    *(host.declaration.home.variable for host in HOSTS.values()),
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        choices=("install", "uninstall", "status"),
        metavar="ACTION",
        help="install, uninstall or status; installing again restarts it with the flags given",
    )
    serve.configure(parser)
    parser.add_argument("--no-start", action="store_true", help="only write the service's file")
    add_dry_run(parser)


def run(args: argparse.Namespace) -> int:
    manager = steps.local_manager()
    lines: Iterable[str]
    if args.action == "status":
        lines = [_status(manager)]
    elif args.action == "uninstall" and args.dry_run and manager.path.exists():
        lines = [f"Would stop the service and remove {manager.path}."]
    elif args.action == "uninstall":
        lines = steps.uninstall(manager)
    elif args.dry_run:
        print(manager.definition(_launch(args)), end="")
        lines = []
    elif args.no_start:
        lines = [steps.write(manager, _launch(args))]
    else:
        lines = steps.install(manager, _launch(args), locations.socket_path(args.socket))
    print_lines(lines)
    return 0


def _status(manager: Manager) -> str:
    if not manager.path.exists():
        raise SkilldError("the service is not installed. Run `skilld service install`.")
    if not manager.is_running():
        raise SkilldError(f"the service is installed but not running. See `{manager.logs}`.")
    return f"The service is running, from {manager.path}. Its log: `{manager.logs}`."


def _launch(args: argparse.Namespace) -> Launch:
    """How to start the daemon, checked here so that no mistake is left for the log to tell."""
    launch = launch_for(args)
    load_config(args.config)
    return launch


def launch_for(args: argparse.Namespace) -> Launch:
    """The same, for a configuration that may be yet to be written."""
    options = serve.options_from(args)
    # -P: a folder named skilld in the service's working folder must not shadow the package.
    command = [sys.executable, "-P", "-m", "skilld", "serve"]
    for folder in options.skills:
        command += ["--skills", os.path.abspath(os.path.expanduser(folder))]
    if args.metrics:
        command += ["--metrics", args.metrics]
    if args.socket or os.environ.get("SKILLD_SOCKET"):
        command += ["--socket", str(options.socket)]
    if args.state or os.environ.get("SKILLD_STATE"):
        command += ["--state", str(options.state)]
    if config := locations.named_config_path(args.config):
        command += ["--config", config]
    environment = {name: os.environ[name] for name in CARRIED_VARIABLES if os.environ.get(name)}
    for word in (*command, *environment.values()):
        if not word.isprintable():
            raise UsageError(f"a service's file cannot hold {plain(word)}; use a plainer name")
    return Launch(tuple(command), environment)
