"""`skilld doctor`: check the daemon and each attached profile."""

import argparse
import os
import textwrap
from pathlib import Path
from typing import Any, get_args

from skilld import __version__, locations
from skilld.cli.options import add_json, one_of
from skilld.cli.shared.manifest_effects import effect_lines, effects_in
from skilld.cli.shared.output import output_width, print_json, print_lines
from skilld.client.connection import Connection, DaemonUnavailable, RequestError
from skilld.client.link import switched_off
from skilld.config import Config
from skilld.config.file import load_config
from skilld.errors import SkilldError
from skilld.hosts import HOSTS
from skilld.hosts.capabilities import Declaration, Strength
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
    add_json(parser)


def check(locations_given: argparse.Namespace) -> int:
    """Plain `skilld doctor`, for another command, whose socket, state and config flags it takes."""
    parser = argparse.ArgumentParser()
    configure(parser)
    given = {name: getattr(locations_given, name) for name in ("socket", "state", "config")}
    return run(parser.parse_args([], argparse.Namespace(**given)))


def run(args: argparse.Namespace) -> int:
    report: Report = {"socket": locations.socket_path(args.socket), "problems": [], "hosts": []}
    heard = _check_daemon(report)
    config = _check_surroundings(report, args)
    for host in [args.host] if args.host else HOSTS:
        try:
            _check_host(report, host, heard, config)
        except SkilldError as error:
            report["problems"].append(str(error))
    if args.json:
        print_json(report)
    else:
        print_lines(_lines(report))
    return 1 if report["problems"] else 0


def _check_daemon(report: Report) -> dict[str, float]:
    report["daemon"] = None
    try:
        with Connection(report["socket"], timeout_seconds=2) as daemon:
            report["daemon"] = hello = daemon.hello()
            heard = daemon.call("status").get("heard", {})
    except (DaemonUnavailable, RequestError) as error:
        report["problems"].append(str(error))
        return {}
    report["problems"] += hello.get("problems", [])
    if hello["version"] != __version__:
        report["problems"].append(f"the daemon is not version {__version__}. Restart it.")
    return dict(heard)


def _check_surroundings(report: Report, args: argparse.Namespace) -> Config | None:
    config = None
    try:
        config = load_config(args.config)
    except SkilldError as error:
        report["problems"].append(str(error))
    else:
        _check_in_force(report["daemon"], config, locations.config_path(args.config))
    if switched_off():
        report["problems"].append("SKILLD_DISABLE is set, so agents started here are ungoverned.")
    spool = Path(locations.state_folder(args.state), locations.SPOOL_NAME)
    report["spooled"] = sum(1 for _ in spool.glob("*.jsonl"))
    return config


def _check_in_force(hello: Report | None, config: Config, path: str) -> None:
    """Only a warning, since the daemon may have been given another file on purpose."""
    if hello is None or not os.path.exists(path):
        return
    if (hello["mode"], hello.get("slots")) != (config.mode, config.slots):
        hello.setdefault("warnings", []).append(
            f"the daemon's mode or slots are not those of {path}. "
            "After an edit, send it SIGHUP or restart it."
        )


def _check_host(report: Report, host: str, heard: dict[str, float], config: Config | None) -> None:
    setup, declared = HOSTS[host].setup, HOSTS[host].declaration
    profiles = []
    for found in setup.inspect():
        attached = found.condition != "not attached"
        profiles.append(
            {
                "profile": found.profile,
                "folder": str(found.folder),
                "condition": found.condition,
                "heard_seconds_ago": heard.get(found.profile) if attached else None,
            }
        )
        fault = None
        if found.condition in ("outdated", "disabled"):
            fault = f"is {found.condition}"
        elif found.socket not in (None, report["socket"]):
            fault = f"looks for the daemon at {found.socket}"
        if fault:
            remedy = found.obstacle or f"Run `skilld attach {host}`."
            report["problems"].append(f"{declared.title} profile {found.profile} {fault}. {remedy}")
    if profiles:
        version = setup.version()
        governed = [str(row["profile"]) for row in profiles if row["condition"] != "not attached"]
        effects = effects_in(HOSTS[host], governed, config) if config and governed else {}
        report["hosts"].append(
            {
                "host": host,
                "title": declared.title,
                "version": version,
                "version_was_run": version in declared.versions_run,
                "versions_run": declared.versions_run,
                "profiles": profiles,
                "manifests": effects,
                "limits": _limits(declared),
            }
        )


def _limits(declared: Declaration) -> dict[str, list[str]]:
    limits: dict[str, list[str]] = {strength: [] for strength in get_args(Strength)}
    for capability, support in declared.capabilities.items():
        if support.strength == "enforced":
            limits["enforced"].append(capability.value)
        if support.gap:
            limits["advisory" if support.strength == "advisory" else "unseen"].append(support.gap)
    return limits


def _lines(report: Report) -> list[str]:
    lines = [f"Daemon: {_daemon_summary(report['daemon'])} at {report['socket']}"]
    if report["spooled"]:
        lines.append(
            f"Spool: {counted(report['spooled'], 'file')} of usage for the daemon to collect"
        )
    for host in report["hosts"]:
        lines += ["", *_host_lines(host, report["daemon"])]
    if not report["hosts"]:
        lines += ["", "No agent host was found in this home folder."]
    warnings = [f"Warning: {warning}" for warning in (report["daemon"] or {}).get("warnings", [])]
    problems = [f"Problem: {problem}" for problem in report["problems"]]
    return [*lines, "", *warnings, *(problems or ["No problems found."])]


def _daemon_summary(hello: Report | None) -> str:
    if hello is None:
        return "no answer"
    slots = hello.get("slots") or "unlimited"
    return f"version {hello['version']}, mode {hello['mode']}, slots {slots},"


def _host_lines(host: Report, hello: Report | None) -> list[str]:
    lines = [f"{host['title']}{_version(host)}"]
    width = max(len(row["profile"]) for row in host["profiles"])
    for row in host["profiles"]:
        remark = _heard(row["heard_seconds_ago"]) if hello else ""
        if row["condition"] == "not attached":
            remark = f"`skilld attach {host['host']}` governs it"
        lines.append(f"  {row['profile']:<{width}}  {row['condition']:<12}  {remark}".rstrip())
    if all(row["condition"] == "not attached" for row in host["profiles"]):
        return lines
    lines += [*(f"  {line}" for line in effect_lines(host["manifests"])), ""]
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
