"""Audits each profile's roots by one host's rules."""

import os
from collections.abc import Iterator, Mapping, Sequence

from skilld.catalog import for_commands
from skilld.catalog.audit import clashes, wording
from skilld.catalog.audit.clashes import Audited
from skilld.catalog.audit.findings import Code, Entry, Finding, Report, Status
from skilld.catalog.catalog import Catalog, with_overrides
from skilld.catalog.deadlocks import find_deadlocks
from skilld.catalog.discovery import SKILL_FILE, LeftOut
from skilld.catalog.loading.lane import first_plan
from skilld.catalog.loading.tiers import DEFAULT_BUDGETS
from skilld.catalog.roots import Root
from skilld.catalog.rules import Listing, Rulebook, Rules
from skilld.catalog.scanner import Scanner
from skilld.catalog.skill import Skill, read_bytes
from skilld.catalog.warnings import Topic
from skilld.config import Config
from skilld.model import DEFAULT_TIER, UNLIMITED

_WARNING_CODES: dict[Topic, Code] = {
    "yaml": "unreadable-yaml",
    "field": "manifest",
    "file": "manifest",
}


def hosts_in_use(book: Rulebook, config: Config, profile: str | None) -> list[str]:
    """The hosts that have skills, as seen from the current folder."""
    catalogs = for_commands.catalogs(book, config, (), profile)
    hosts = [owner.host for owner, catalog in catalogs.items() if catalog.scans]
    # A profile that is named has a host, even with no skills.
    return list(dict.fromkeys(hosts or (owner.host for owner in catalogs if profile)))


def roots_to_audit(
    book: Rulebook, rules: Rules, paths: Sequence[str], profile: str | None
) -> dict[str, tuple[Root, ...]]:
    """Each profile's roots as seen from the current folder, or under "" those of `paths`.

    Raises:
        UsageError: there is no such folder or profile.
    """
    if paths:
        folders = for_commands.checked_folders(paths)
        return {
            "": tuple(Root(f, rules, single=os.path.isfile(f"{f}/{SKILL_FILE}")) for f in folders)
        }
    at_home = book.home_roots()
    known = [owner for owner in at_home if owner.host == rules.host]
    return {
        owner.profile: book.with_project(owner, at_home[owner], os.getcwd())
        for owner in for_commands.chosen_owners(known, profile)
    }


def audit(
    rules: Rules,
    profiles: Mapping[str, Sequence[Root]],
    config: Config,
    index_chars: int | None = None,
) -> Report:
    """A file that several profiles see has one entry for each fate that it meets."""
    scanner = Scanner(config)
    scanned: set[str] = set()
    entries: dict[object, Entry] = {}
    for profile, roots in profiles.items():
        scans = [scanner.scan(root, thorough=True) for root in roots]
        catalog = Catalog(with_overrides(scans, scanner, config, profile or None))
        audited = _audit_skills(rules, catalog, config)
        _audit_together(rules, audited, roots, index_chars)
        scanned.update(item.skill.real_path for item in audited)
        read = {skill.path for scan in catalog.scans for skill in scan.skills}
        unread = [_absent(entry) for entry in catalog.left_out if entry.path not in read]
        for entry in [*(item.entry for item in audited), *unread]:
            entry.findings.sort(key=lambda finding: finding.rank)
            fate = (os.path.realpath(entry.path), entry.status, entry.reason, *entry.findings)
            entries.setdefault(fate, entry).profiles += [profile] if profile else []
    paths = dict.fromkeys(root.path for roots in profiles.values() for root in roots)
    return Report(rules.host, list(paths), len(scanned), list(entries.values()))


def _audit_skills(rules: Rules, catalog: Catalog, config: Config) -> list[Audited]:
    left_out = {entry.path: entry for entry in catalog.left_out}
    deadlocks = find_deadlocks(catalog, config.lock_root)
    audited: dict[str, Audited] = {}
    for root, skill in ((scan.root, skill) for scan in catalog.scans for skill in scan.skills):
        if skill.real_path in audited:
            continue
        try:
            listing = rules.listing(root, skill, read_bytes(skill.path))
        except OSError as error:
            unreadable = Finding("never-loads", f"cannot be read: {error.strerror}")
            listing = Listing(skill.name, "", "", findings=[unreadable])
        entry = _entry(skill, listing, left_out.get(skill.path))
        entry.findings += _description_findings(rules, skill, listing)
        entry.findings += _policy_findings(catalog, skill, config)
        if deadlock := deadlocks.get(skill.path):
            message = f"it can deadlock: {deadlock.story}"
            entry.findings.append(Finding("deadlock", message, " ".join(deadlock.cycle)))
        if entry.overflows:
            entry.suggestion = wording.suggestion(listing.description, rules.max_chars)
        audited[skill.real_path] = Audited(root, skill, listing, entry)
    _name_squeezed_out(list(audited.values()), catalog, config)
    return list(audited.values())


def _name_squeezed_out(audited: Sequence[Audited], catalog: Catalog, config: Config) -> None:
    if config.loading.max_index_tokens is None:
        return
    plan = first_plan(catalog, config, "cli", ["bash"])
    dropped = {entry.path for entry in plan.skills if entry.reason == "index_budget"}
    for item in audited:
        if item.skill.path in dropped and item.entry.reason is None:
            item.entry.reason = "skilld's plan lists it only on a match: max_index_tokens is spent"


def _audit_together(
    rules: Rules, audited: Sequence[Audited], roots: Sequence[Root], index_chars: int | None
) -> None:
    clashes.shadow_twins(audited)
    clashes.flag_identical_lines(audited)
    rules.audit_together(audited, roots)
    if room := index_chars or rules.index_chars:
        clashes.crowd_out(audited, room)


def _absent(left_out: LeftOut) -> Entry:
    folder, file = os.path.split(left_out.path)
    name = os.path.basename(folder) if file.lower().startswith(SKILL_FILE.lower()) else file
    entry = Entry(name, left_out.path, left_out.absence, left_out.reason)
    if left_out.absence != "hidden":
        code: Code = "shadowed" if left_out.absence == "shadowed" else "never-loads"
        entry.findings.append(Finding(code, left_out.reason))
    return entry


def _entry(skill: Skill, listing: Listing, left_out: LeftOut | None) -> Entry:
    refusal = next((found for found in listing.findings if found.code == "never-loads"), None)
    if left_out:
        entry = _absent(left_out)
    elif refusal:
        entry = Entry("", skill.path, "unloadable", refusal.message)
    elif listing.hidden:
        entry = Entry("", skill.path, "hidden", listing.hidden)
    else:
        status: Status = "listed" if listing.shown == listing.description else "cut"
        entry = Entry("", skill.path, status, _condition(skill, listing))
    entry.name, entry.chars, entry.shown = listing.name, len(listing.description), listing.shown
    entry.findings += listing.findings
    return entry


def _condition(skill: Skill, listing: Listing) -> str | None:
    """When a skill that the host would list is nevertheless not in the prompt."""
    manifest = skill.manifest
    if listing.condition:
        return f"listed only {listing.condition}"
    if skill.manual_only or manifest.tier == "creative":
        cause = "disable-model-invocation" if skill.manual_only else "tier creative"
        return f"skilld's plan hides it until it is called by name: {cause}"
    if manifest.tier == "platform" and manifest.transports:
        return f"skilld's plan hides it on transports other than [{', '.join(manifest.transports)}]"
    if manifest.tier == "engineering":
        return "skilld's plan hides it where there is no shell or file tool"
    return None


def _description_findings(rules: Rules, skill: Skill, listing: Listing) -> Iterator[Finding]:
    description, limit = listing.description, rules.max_chars
    if not skill.description:
        yield Finding("no-description", "nothing says when to use it")
    if len(description) > limit:
        yield Finding(
            "overflow", f"{len(description):,} characters, of which {limit:,} fit", description
        )
        kept_chars = len(listing.shown.rstrip(".\u2026"))
        if kept_chars and (finding := wording.lost_trigger(description, kept_chars)):
            yield finding
    if skill.description:
        yield from rules.style(listing, skill)


def _policy_findings(catalog: Catalog, skill: Skill, config: Config) -> Iterator[Finding]:
    manifest = skill.manifest
    for warning in skill.warnings:
        if code := _WARNING_CODES.get(warning.topic):
            yield Finding(code, warning.message, warning.message, warning.line)
    for name in catalog.unknown_dependencies(skill):
        yield Finding("unknown-dependency", for_commands.unknown_dependency(name), name)
    if cycle := catalog.cycle_from(skill):
        message = f"its runs are refused: {for_commands.chain(cycle)}"
        yield Finding("dependency-cycle", message, message)
    tier = manifest.tier or DEFAULT_TIER
    tier_budgets = DEFAULT_BUDGETS | config.max_loaded_tokens_per_tier
    limits = {
        "its max_tokens": manifest.budget.max_tokens,
        f"the {tier} tier's budget": tier_budgets.get(tier),
        "max_activated_tokens": config.loading.max_activated_tokens,
    }
    for what, limit in limits.items():
        if limit is not None and skill.body_tokens > limit:
            message = f"its body is about {skill.body_tokens:,} tokens, and {what} is {limit:,}"
            yield Finding("body-over-budget", message, what)
    if tier == "platform" and not manifest.transports:
        yield Finding("manifest", "tier platform has no effect without `transports`")
    if tier == "meta" and (manifest.budget != UNLIMITED or manifest.writes_to):
        message = (
            "a meta body is always in the prompt; budget and locks apply only when it is called"
        )
        yield Finding("always-loaded", message)
