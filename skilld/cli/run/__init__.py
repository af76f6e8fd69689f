"""`skilld run SKILL -- COMMAND...`: any program as a tied run."""

from __future__ import annotations

import math
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from skilld.cli.run.job import Job, terminal_access
from skilld.client.blocking import Client, Run
from skilld.client.failures import RequestError, Stopped
from skilld.errors import SkilldError, UsageError
from skilld.text import for_a_person, plain

if TYPE_CHECKING:
    import argparse

STOPPED_STATUS = 124
NOT_EXECUTABLE_STATUS = 126
NOT_FOUND_STATUS = 127
SIGNAL_STATUS_BASE = 128

GRACE_SECONDS = 3.0
# Jobs that cron starts together can keep a daemon from answering as fast as an agent needs.
TIMEOUT_SECONDS = 2.0
# A finish that misses a restarting daemon leaves the run's locks held until its lease ends.
LINGER_SECONDS = 3.0


class _Signalled(BaseException):
    """A signal came while the command was waiting to start."""


def configure(parser: argparse.ArgumentParser) -> None:
    # It imports argparse, which a run without flags must not pay for.
    from skilld.cli.shared.flag_types import parse_delay

    parser.usage = "skilld run [OPTIONS] SKILL -- COMMAND..."
    parser.epilog = (
        f"The exit status is the command's; 1 if it was refused, {STOPPED_STATUS} if it was "
        "stopped. A `skilld run` inside the command is a child of this one."
    )
    add = parser.add_argument
    add("skill", metavar="SKILL", help="whose priority, budget and locks apply")
    add("--profile", metavar="NAME", help="whose catalog and caps apply (default: default)")
    add("--origin", choices=["interactive", "cron", "background"], help="who started the work")
    add("--job", metavar="NAME", help="the scheduled job that this is a run of")
    add("--lane", metavar="NAME", help="the lane to run in (default: the parent's, or a new one)")
    add("--detached", action="store_true", help="when nested, run beside the parent")
    add(
        "--fail-closed",
        action="store_const",
        const=True,
        help="do not run the command without the daemon",
    )
    add("--quiet", action="store_true", help="do not say what the command is waiting for")
    add(
        "--grace",
        metavar="SECONDS",
        type=parse_delay,
        default=GRACE_SECONDS,
        help="the time between SIGTERM and SIGKILL after a stop (default: %(default)g)",
    )
    parser.set_defaults(command=[])


def run(args: argparse.Namespace) -> int:
    if not (args.command and args.command[0]):
        raise UsageError("name the command after `--`, as in `skilld run backup -- tar cf ...`")
    return _govern(
        args.skill,
        args.command,
        Client(
            args.socket,
            state=args.state,
            fail_closed=args.fail_closed,
            timeout_seconds=TIMEOUT_SECONDS,
            warn=_say,
        ),
        args.grace,
        profile=args.profile,
        origin=args.origin,
        job=args.job,
        lane=args.lane,
        detached=args.detached,
        on_wait=None if args.quiet else _say,
    )


def run_without_flags(skill: str, command: list[str]) -> int:
    client = Client(timeout_seconds=TIMEOUT_SECONDS, warn=_say)
    return _govern(skill, command, client, GRACE_SECONDS, on_wait=_say)


def _govern(
    skill: str, command: list[str], client: Client, grace_seconds: float, **options: Any
) -> int:
    for number in (signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _give_up)
    try:
        with client.run(skill, **options) as governed:
            job, code = _execute(governed, command, grace_seconds)
            governed.outcome = "error" if code else "ok"
    except Stopped as stop:
        raise SkilldError(f"{skill} did not start: {stop}") from None
    except RequestError as error:
        raise UsageError(f"the daemon refused the request: {error}") from None
    except _Signalled as signalled:
        return SIGNAL_STATUS_BASE + int(signalled.args[0])
    client.close(LINGER_SECONDS)
    if job and code == -signal.SIGINT:
        job.share_interrupt()
    return code if code >= 0 else SIGNAL_STATUS_BASE - code


def _execute(governed: Run, command: list[str], grace_seconds: float) -> tuple[Job | None, int]:
    for warning in governed.warnings:
        _say(warning)
    try:
        job = Job(command, {**os.environ, **governed.environment})
    except OSError as error:
        _say(f"cannot run {command[0]}: {error.strerror}")
        missing = isinstance(error, FileNotFoundError)
        return None, NOT_FOUND_STATUS if missing else NOT_EXECUTABLE_STATUS
    stopper = _Stopper(governed, job, grace_seconds)
    stopper.start()
    code = job.wait()
    if stopper.dismiss():
        code = STOPPED_STATUS
    job.disown()
    return job, code


class _Stopper(threading.Thread):
    """Ends the job when its run is stopped."""

    def __init__(self, governed: Run, job: Job, grace_seconds: float) -> None:
        super().__init__(daemon=True)
        self._run = governed
        self._job = job
        self._grace_seconds = grace_seconds
        # Whoever takes this first decides whether the command ended or was stopped.
        self._decision = threading.Lock()

    def run(self) -> None:
        try:
            self._run.sleep(math.inf)
        except Stopped as stop:
            if self._decision.acquire(blocking=False):
                _say(f"stopping the command: {stop}")
                self._job.end(self._grace_seconds)

    def dismiss(self) -> bool:
        """Say whether the job was stopped, once all of it is gone and its locks can be freed."""
        if self._decision.acquire(blocking=False):
            return False
        self.join()
        return True


def _give_up(number: int, _frame: object) -> None:
    raise _Signalled(number)


def _say(message: str) -> None:
    if sys.stderr:
        with terminal_access(), suppress(OSError):  # A closed pipe must not spare the command.
            print(f"skilld: {plain(for_a_person(message))}", file=sys.stderr, flush=True)
