"""Where a profile's skill tokens sit in a prompt, by estimate, without a plan and with one."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from skilld.catalog.catalog import Catalog
from skilld.catalog.loading.lane import first_plan
from skilld.catalog.loading.lines import Index
from skilld.catalog.loading.results import Absent, Load, Reason
from skilld.catalog.loading.snapshot import Snapshot, as_text
from skilld.catalog.rules import Job
from skilld.config import Config
from skilld.model import TIERS, Tier


class SkillRow(Struct):
    name: str
    path: str
    tier: Tier
    load: Load
    reason: Reason
    before: int
    after: int
    body: int


class Tokens(Struct):
    """What every model call carries."""

    index: int
    bodies: int


class TierRow(Struct):
    tier: Tier
    skills: int
    hidden: int
    before: Tokens
    after: Tokens


class JobRow(Struct):
    """`before` is what the job pastes, and `after` adds those skills' dependencies."""

    name: str
    schedule: str
    enabled: bool
    skills: dict[str, int]
    missing: list[str]
    before: int
    after: int


class Overhead(Struct):
    profile: str
    before: Tokens
    after: Tokens
    tiers: list[TierRow]
    skills: list[SkillRow]
    jobs: list[JobRow]
    left_out: list[Absent]
    warnings: list[str]


def measure(
    profile: str,
    catalog: Catalog,
    config: Config,
    transport: str,
    tools: Sequence[str],
    jobs: Iterable[Job],
) -> Overhead:
    plan = first_plan(catalog, config, transport, tools)
    snapshot = Snapshot(catalog)
    before, bodies = _without_plan(snapshot), _body_tokens(catalog)
    rows = [
        SkillRow(
            e.name,
            e.path,
            e.tier,
            e.load,
            e.reason,
            before.get(e.path, 0),
            e.estimated_tokens,
            bodies[e.path],
        )
        for e in plan.skills
    ]
    rows.sort(key=lambda row: (-row.after, -row.before, row.name))
    by_tier = {tier: [row for row in rows if row.tier == tier] for tier in TIERS}
    tiers = [
        TierRow(tier, len(own), sum(row.load == "hidden" for row in own), *_sums(own))
        for tier, own in by_tier.items()
        if own
    ]
    job_rows = sorted((_job_row(job, snapshot) for job in jobs), key=lambda row: -row.after)
    return Overhead(profile, *_sums(rows), tiers, rows, job_rows, plan.left_out, plan.warnings)


def _without_plan(snapshot: Snapshot) -> dict[str, int]:
    index = Index()
    lists_all = any(scan.root.rules.lists_manual_skills for scan in snapshot.catalog.scans)
    lines = ((path, skill, snapshot.lines[path]) for path, skill in snapshot.skills.items())
    return {
        as_text(path): index.add(line)
        for path, skill, line in lines
        if lists_all or not skill.manual_only
    }


def _body_tokens(catalog: Catalog) -> dict[str, int]:
    return {as_text(s.path): s.body_tokens for scan in catalog.scans for s in scan.skills}


def _sums(rows: Sequence[SkillRow]) -> tuple[Tokens, Tokens]:
    index, bodies = (sum(r.after for r in rows if r.load == load) for load in ("line", "body"))
    return Tokens(sum(row.before for row in rows), 0), Tokens(index, bodies)


def _job_row(job: Job, snapshot: Snapshot) -> JobRow:
    # `find` also knows the shared folders, which the job's host does not read.
    own = snapshot.lines
    found = {n: s for n in job.skills if (s := snapshot.catalog.find(n)) and s.path in own}
    needed = {
        member.path: member.body_tokens
        for skill in found.values()
        for member in snapshot.with_dependencies(skill, ())
    }
    pasted = {skill.name: skill.body_tokens for skill in found.values()}
    missing = [name for name in job.skills if name not in found]
    before, after = sum(pasted.values()), sum(needed.values())
    return JobRow(job.name, job.schedule, job.enabled, pasted, missing, before, after)
