"""`skilld doctor`: say whether all work is governed, and how to mend what is not."""

import argparse
import contextlib
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from skilld import locations
from skilld.checks.hosts import present
from skilld.cli.options import add_json, one_of
from skilld.cli.shared.examination import CHECK_SECONDS, examine
from skilld.cli.shared.manifest_effects import effect_lines, effects_in
from skilld.cli.shared.output import output_width, print_json, print_lines, print_wrapped
from skilld.client.connection import Connection
from skilld.config import Config
from skilld.errors import SkilldError
from skilld.hosts import HOSTS, Host
from skilld.hosts.capabilities import Declaration, Strength
from skilld.protocol.checkup import Finding, gravest_first, sentences, verdict
from skilld.text import counted

MAX_WIDTH = 100

Report = dict[str, Any]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "host",
        nargs="?",
        choices=HOSTS,
        metavar="HOST",
        help=f"only {one_of(sorted(HOSTS))} (default: all)",
    )
    parser.add_argument("--notify", action="store_true", help="also send a test event")
    parser.add_argument("--limits", action="store_true", help="say what each host cannot enforce")
    add_json(parser)


def check(locations_given: argparse.Namespace) -> int:
    """Plain `skilld doctor`, for another command, whose socket, state and config flags it takes."""
    parser = argparse.ArgumentParser()
    configure(parser)
    given = {name: getattr(locations_given, name) for name in ("socket", "state", "config")}
    return run(parser.parse_args([], argparse.Namespace(**given)))


def run(args: argparse.Namespace) -> int:
    # First, so that the checks see how it went.
    undelivered = _send_test(args.socket) if args.notify else []
    findings, hello, config = examine(args)
    said = {finding.message for finding in findings}
    findings += (Finding("notify", "problem", fault) for fault in undelivered if fault not in said)
    heard = _heard_by(args.socket) if hello else {}
    chosen = (host for host in present() if args.host in (None, host.name))
    hosts = [_host_report(host, heard, config) for host in chosen]
    findings += _of_hosts(hosts)
    findings = gravest_first(f for f in findings if not args.host or f.host in (None, args.host))
    spool = Path(locations.state_folder(args.state), locations.SPOOL_NAME)
    report: Report = {
        "socket": locations.socket_path(args.socket),
        "problems": sentences(findings, "problem"),
        "warnings": sentences(findings, "warning"),
        "findings": findings,
        "hosts": hosts,
        "daemon": hello,
        "spooled": sum(path.suffix in locations.SPOOL_SUFFIXES for path in spool.glob("*")),
        "test_delivered": not undelivered if args.notify else None,
    }
    if args.json:
        print_json(report)
    else:
        said_first = [f"{finding.severity.title()}: {finding}" for finding in findings]
        gap = [""] if findings else []
        print_wrapped([verdict(findings), *gap, *said_first, ""], 2)
        print_lines(_lines(report, args.limits))
    return 1 if report["problems"] else 0


def _send_test(socket: str | None) -> list[str]:
    try:
        with Connection(socket) as daemon:
            daemon.hello()
            daemon.timeout_seconds = CHECK_SECONDS
            return list(daemon.call("notify_test")["faults"])
    except SkilldError:
        return ["The test event was not sent, since only a daemon of this version can send it."]


def _heard_by(socket: str | None) -> dict[str, float]:
    # Why a daemon cannot answer is among the findings.
    with contextlib.suppress(SkilldError), Connection(socket) as daemon:
        return dict(daemon.call("status").get("heard", {}))
    return {}


def _host_report(host: Host, heard: dict[str, float], config: Config) -> Report:
    found, declared, version = host.setup.inspect(), host.declaration, host.setup.version()
    governed = [each.profile for each in found if each.is_attached]
    profiles = [
        {
            "profile": each.profile,
            "folder": str(each.folder),
            "condition": each.condition,
            "heard_seconds_ago": heard.get(each.profile) if each.is_attached else None,
        }
        for each in found
    ]
    return {
        "host": host.name,
        "title": declared.title,
        "version": version,
        "version_was_run": version in declared.versions_run,
        "versions_run": declared.versions_run,
        "profiles": profiles,
        "manifests": effects_in(host, governed, config) if governed else {},
        "limits": _limits(declared),
    }


def _of_hosts(hosts: list[Report]) -> Iterator[Finding]:
    for host in hosts:
        if _is_attached(host) and host["version"] and not host["version_was_run"]:
            message = f"skilld was not tested with {host['title']} {host['version']}."
            remedy = "After its next turn, see that `skilld tail` shows it."
            yield Finding("version", "warning", message, remedy, host["host"])


def _is_attached(host: Report) -> bool:
    return any(row["condition"] != "not attached" for row in host["profiles"])


def _limits(declared: Declaration) -> dict[str, list[str]]:
    limits: dict[str, list[str]] = {strength: [] for strength in get_args(Strength)}
    for capability, support in declared.capabilities.items():
        if support.strength == "enforced":
            limits["enforced"].append(capability.value)
        if support.gap:
            limits["advisory" if support.strength == "advisory" else "unseen"].append(support.gap)
    return limits


def _lines(report: Report, with_limits: bool) -> list[str]:
    lines = [f"Daemon: {_daemon_summary(report['daemon'])} at {report['socket']}"]
    if report["spooled"]:
        lines.append(
            f"Spool: {counted(report['spooled'], 'file')} of usage for the daemon to collect"
        )
    if report["test_delivered"]:
        lines.append("Notify: the test event was delivered")
    for host in report["hosts"]:
        lines += ["", *_host_lines(host, report["daemon"])]
        if with_limits:
            lines += ["", *_limit_lines(host, report["daemon"])]
    if not report["hosts"]:
        lines += ["", "No agent host was found in this home folder."]
    elif not with_limits:
        lines += ["", "`skilld doctor --limits` says what each host cannot enforce."]
    return lines


def _daemon_summary(hello: Report | None) -> str:
    if hello is None:
        return "no answer"
    slots = hello.get("slots") or "unlimited"
    return f"version {hello['version']}, mode {hello['mode']}, slots {slots},"


def _host_lines(host: Report, hello: Report | None) -> list[str]:
    lines = [f"{host['title']}{_version(host)}"]
    width = max((len(row["profile"]) for row in host["profiles"]), default=0)
    for row in host["profiles"]:
        remark = _heard(row["heard_seconds_ago"]) if hello else ""
        if row["condition"] == "not attached":
            remark = ""
        lines.append(f"  {row['profile']:<{width}}  {row['condition']:<12}  {remark}".rstrip())
    return [*lines, *(f"  {line}" for line in effect_lines(host["manifests"]))]


def _limit_lines(host: Report, hello: Report | None) -> list[str]:
    lines = []
    if hello is None or hello["mode"] != "enforce":
        lines.append("  Nothing is enforced just now. With the daemon running in enforce mode:")
    for strength, limits in host["limits"].items():
        label = f"  {strength:<10}"
        text = ("; " if strength == "enforced" else " ").join(limits)
        lines += textwrap.wrap(
            text,
            min(output_width(), MAX_WIDTH),
            initial_indent=label,
            subsequent_indent=" " * len(label),
        )
    return lines


def _version(host: Report) -> str:
    tested = f"skilld was tested with {', '.join(host['versions_run'])}"
    if host["version"] is None:
        return f", version unknown: no program on the PATH tells it ({tested})"
    if host["version_was_run"]:
        return f" {host['version']}, a version that skilld was tested with"
    return f" {host['version']}, an untested version ({tested})"


def _heard(seconds: float | None) -> str:
    if seconds is None:
        return "not heard from since the daemon started"
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"heard from {int(seconds // length)} {unit} ago"
    return f"heard from {int(seconds)} s ago"
