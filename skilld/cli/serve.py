"""`skilld serve`: runs the daemon in the foreground."""

import argparse
import logging
from pathlib import Path
from typing import Final

import trio

from skilld import locations
from skilld.catalog.for_commands import checked_folders
from skilld.config.last_good import ConfigFile
from skilld.daemon.logs import logging_to_stderr
from skilld.daemon.server import Options, serve_with_signals
from skilld.errors import SkilldError, UsageError
from skilld.text import plain

DEFAULT_METRICS: Final = "127.0.0.1:9477"

log = logging.getLogger("skilld")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "SIGTERM or Ctrl-C stops it, and live runs are kept. SIGHUP is `skilld reload`."
    parser.add_argument(
        "--skills",
        action="append",
        default=[],
        metavar="DIR",
        help="serve this folder to every profile, instead of each host's own (repeatable)",
    )
    parser.add_argument(
        "--metrics",
        metavar="HOST:PORT|off",
        help=f"where Prometheus finds /metrics (default {DEFAULT_METRICS})",
    )


def options_from(args: argparse.Namespace) -> Options:
    return Options(
        socket=Path(locations.socket_path(args.socket)),
        state=Path(locations.state_folder(args.state)),
        config=ConfigFile(args.config, args.state),
        skills=tuple(checked_folders(args.skills)),
        metrics=_address(args.metrics or DEFAULT_METRICS),
        metrics_required=args.metrics is not None,
    )


def run(args: argparse.Namespace) -> int:
    options = options_from(args)
    with logging_to_stderr():
        try:
            trio.run(serve_with_signals, options)
        except Exception as error:
            return _log_failure(error)
    return 0


def _log_failure(error: Exception) -> int:
    """Log the failure and return its status. Printing could block on a pipe that nobody reads."""
    cause = error
    while isinstance(cause, ExceptionGroup):
        cause = cause.exceptions[0]
    if isinstance(cause, SkilldError):
        log.error("%s", "\n".join(map(plain, str(cause).split("\n"))))
        return cause.exit_status
    log.error("Stopped by a bug. A restart resumes from the last commit.", exc_info=error)
    return 1


def _address(text: str) -> tuple[str, int] | None:
    if text == "off":
        return None
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 2**16):
        raise UsageError(f"--metrics takes HOST:PORT, such as {DEFAULT_METRICS}, or off")
    return host.strip("[]") or "127.0.0.1", int(port)
