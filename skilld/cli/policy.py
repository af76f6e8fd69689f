"""`skilld policy`: each value in force for a skill, where it came from, and the caps that apply."""

import argparse
import os
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from msgspec import Struct, structs

from skilld import figures, locations, tables
from skilld.catalog import for_commands
from skilld.catalog.library import Library
from skilld.catalog.overview import budget_text
from skilld.cli.options import add_json, add_skills, one_of
from skilld.cli.shared.output import print_json, print_lines, warn
from skilld.cli.shared.policy_sources import Overruled, Value, values_of
from skilld.cli.shared.settings import config_to_look_with
from skilld.config import CapSection, Config, Filters, QuotaReserveSection
from skilld.config.last_good import ConfigFile
from skilld.hosts import rulebook
from skilld.kernel.admission import new_run
from skilld.kernel.core import Kernel
from skilld.kernel.turns.state import Place, Skill, admit_event
from skilld.model import DEFAULT_PROFILE, ORIGINS
from skilld.projects import project_of
from skilld.user_service.steps import answers


class Explained(Struct):
    """What a root run of the skill would get, if it started in the current folder."""

    skill: str
    path: str | None
    profile: str
    origin: str
    host: str | None
    job: str | None
    mode: str
    values: dict[str, Value]
    advisory: tuple[str, ...]
    cycle: tuple[str, ...] | None
    caps: list[CapSection]
    quota_reserves: list[QuotaReserveSection]


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("skill", metavar="SKILL", help="any of the skill's names")
    add("--profile", metavar="NAME", help="default: the first that has the skill")
    add(
        "--origin",
        choices=ORIGINS,
        metavar="ORIGIN",
        help=f"{one_of(ORIGINS)} (default: interactive, or cron with --job)",
    )
    add("--job", metavar="NAME", help="as a run of this job")
    add("--host", metavar="HOST", help="default: the one whose folders have the skill")
    add_skills(parser, "look for skills here")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    config = _config_in_force(args)
    library = Library(config, for_commands.checked_folders(args.skills), rules=rulebook())
    explained = _explain(args.skill, _place(args, library), library, config)
    if args.json:
        print_json(explained)
    else:
        print_lines(_lines(explained))
    if explained.path is None:
        close = get_close_matches(args.skill, [skill.name for skill in library.skills], n=1)
        hint = f" Did you mean `{close[0]}`?" if close and close[0] != args.skill else ""
        warn([f"the profile {explained.profile} has no skill `{args.skill}` on disk.{hint}"])
    profiles = {DEFAULT_PROFILE, *config.profiles, *(owner.profile for owner in library.owners)}
    if explained.profile not in profiles and not args.skills:
        warn([f"no host has a profile `{explained.profile}`; found: {', '.join(sorted(profiles))}"])
    return 0


def _config_in_force(args: argparse.Namespace) -> Config:
    """What the running daemon last accepted. With no daemon, what one would start on."""
    config, kept = config_to_look_with(args), ConfigFile(args.config, args.state).last_good()
    if kept is None or kept == config or not answers(args.socket):
        return config
    path = locations.config_path(args.config)
    warn([f"{path} has edits that are not in force, and not shown. Run `skilld reload`."])
    return kept


def _place(args: argparse.Namespace, library: Library) -> Place:
    """Where the run would be. What the flags leave open is taken from where the skill is."""
    workdir, host, profile = os.getcwd(), args.host, args.profile
    for owner in library.owners:
        is_meant = host in (None, owner.host) and profile in (None, owner.profile)
        is_hosts = owner != rulebook().shared_owner
        if is_meant and is_hosts and library.catalog_of(owner, workdir).find(args.skill):
            host, profile = owner
            break
    return Place(
        host=host,
        profile=profile or DEFAULT_PROFILE,
        origin=args.origin or ("cron" if args.job else "interactive"),
        job=args.job,
        workdir=workdir,
        project=project_of(workdir),
    )


def _explain(name: str, place: Place, library: Library, config: Config) -> Explained:
    """Has a kernel make the run, from the policy that the daemon would hand it."""
    profile = place.profile or DEFAULT_PROFILE
    catalog = library.catalog(profile, place.workdir, place.host)
    policy, skill = catalog.policy_in(config, profile, place.workdir, name), catalog.find(name)
    caps = tuple(map(library.with_own_names, config.caps))
    board = Kernel(structs.replace(config, caps=caps)).board
    run = new_run(board, admit_event(place, Skill(*policy)), None)
    return Explained(
        skill=policy.name,
        path=skill.path if skill else None,
        profile=run.profile,
        origin=run.origin,
        host=run.host,
        job=run.job,
        mode=config.mode,
        values=values_of(run, policy.manifest, skill, config),
        advisory=policy.manifest.advisory,
        cycle=policy.cycle,
        caps=[board.caps.sections[cap] for cap, _ in run.shares],
        quota_reserves=[each for each in config.quota_reserves if each.fits_run(run)],
    )


def _lines(explained: Explained) -> Iterator[str]:
    whose = {key: getattr(explained, key) for key in ("host", "profile", "origin", "job")}
    named = ", ".join(f"{key} {name}" for key, name in whose.items() if name)
    yield f"{explained.skill} ({named})"
    yield explained.path or "It has no manifest."
    yield ""
    yield from tables.table(
        ["KEY", "VALUE", "FROM"],
        [
            [key, _spelled(key, each.value), _origin_of(key, each)]
            for key, each in explained.values.items()
            if key != "hold_seconds" or each.value or each.overrules
        ],
    )
    yield ""
    if explained.mode == "observe":
        yield 'With mode = "observe", none of this stops or delays a run.'
    if explained.cycle:
        yield f"Its runs are refused for a cycle: {for_commands.chain(explained.cycle)}."
    if explained.advisory:
        paths = ", ".join(explained.advisory)
        yield f"In a host's turn it takes no lock on {paths}, until lock_root is set."
    yield from map(_cap_line, explained.caps) if explained.caps else ["No cap applies."]
    for reserve in explained.quota_reserves:
        yield f"Reserve: waits above {reserve.above_percent:g}% of a window{_calls(reserve)}."


def _origin_of(key: str, value: Value) -> str:
    def told(other: Overruled) -> str:
        how = f"{other.ignored_by} ignores" if other.ignored_by else "over"
        return f"{how} {_spelled(key, other.value)} from {other.source}"

    return "; ".join([value.source, *map(told, value.overrules)])


def _spelled(key: str, value: Any) -> str:
    if value is None:
        return "unlimited" if key.startswith("max_") else "-"
    if isinstance(value, tuple):
        return ", ".join(value) or "-"
    if key.endswith("_usd"):
        return figures.dollars(value, exact=True)
    if key.endswith("_seconds"):
        return figures.duration(value * 1000, exact=True)
    return value if isinstance(value, str) else f"{value:,}"


def _cap_line(cap: CapSection) -> str:
    each = f" for each {cap.each}" if cap.each else ""
    limit = f"{budget_text(cap.budget)} per {cap.per}{each}"
    return f"Cap {cap.name}: {cap.action}s at {limit}{_calls(cap)}."


def _calls(rule: Filters) -> str:
    globs = {"provider": rule.provider, "model": rule.model}
    return "".join(f", {key} {_spelled(key, glob)}" for key, glob in globs.items() if glob)
