"""The operator's settings: what `skilld.toml` may hold, and how it overrides manifests."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct, structs

from skilld import amounts, periods
from skilld.model import DEFAULT_TIER, UNLIMITED, Budget, EventName, Manifest, Origin, Tier

Priority = Annotated[int, Meta(ge=0, le=100)]
# A type with a `read` also takes text, such as "5k", "10m" or "$5".
Count = Annotated[int, Meta(ge=0, le=10**15, extra={"read": amounts.count})]
Positive = Annotated[int, Meta(ge=1, le=10**9, extra={"read": amounts.count})]
Seconds = Annotated[float, Meta(ge=0, le=10**9, extra={"read": amounts.seconds})]
Period = Annotated[float, Meta(ge=0.001, le=10**9, extra={"read": amounts.seconds})]
ShortPeriod = Annotated[float, Meta(ge=0.05, le=600, extra={"read": amounts.seconds})]
Dollars = Annotated[float, Meta(ge=0, le=10**9, extra={"read": amounts.dollars})]
# Not a count, or "6m" would be six million days.
Days = Annotated[int, Meta(ge=1, le=10**9)]
Name = Annotated[str, Meta(min_length=1, max_length=100)]
Globs = str | tuple[str, ...] | None
Folder = Annotated[str, Meta(extra={"is_folder": True})]
Each = Literal["skill", "tier", "profile", "origin", "conversation", "job", "project", "host"]
OnBudget = Literal["stop", "hold"]
# The parts of a table's name in the file.
Heading = tuple[str, ...]
ManifestField = Literal["priority", "tier", "budget", "writes_to", "depends_on", "transports"]
Scope = Literal["local", "fleet"]
OutageRule = Literal["share", "allow", "stop"]

LOCAL_PROVIDERS = ("ollama", "lmstudio", "lm-studio", "llamacpp", "llama.cpp", "llama-cpp", "vllm")


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of `skilld.toml`."""


class BudgetSection(Section, frozen=True):
    max_tokens: Count | None = None
    max_tool_calls: Count | None = None
    max_wall_seconds: Seconds | None = None
    max_model_calls: Count | None = None
    max_cost_usd: Dollars | None = None
    max_billed_tokens: Count | None = None

    def over(self, budget: Budget) -> Budget:
        return structs.replace(budget, **_declared(self))


class TierSection(Section, frozen=True):
    priority: Priority | None = None
    budget: BudgetSection = BudgetSection()


class SkillSection(TierSection, frozen=True):
    tier: Tier | None = None
    writes_to: tuple[str, ...] | None = None
    depends_on: tuple[str, ...] | None = None
    transports: tuple[str, ...] | None = None
    on_budget: OnBudget | None = None
    hold_seconds: Period | None = None
    ignore: tuple[ManifestField, ...] | None = None


class ProfileSection(Section, frozen=True):
    max_priority: Priority = 100
    skills: dict[str, SkillSection] = {}


class OriginSection(TierSection, frozen=True):
    max_priority: Priority = 100
    on_budget: OnBudget | None = None
    hold_seconds: Period | None = None


class JobSection(Section, frozen=True):
    """`budget` is for each run of the job, with all that it calls."""

    budget: BudgetSection = BudgetSection()
    overlap: Literal["allow", "skip"] | None = None
    pause_after_failures: Positive | None = None
    on_budget: OnBudget | None = None
    hold_seconds: Period | None = None


class LoadingSection(Section, frozen=True):
    max_index_tokens: Count | None = None
    max_activated_tokens: Count | None = None
    match: bool = False


class LoopsSection(Section, frozen=True):
    max_calls_without_progress: Positive = 30
    seconds_per_free_call: Period = 30


class LedgerSection(Section, frozen=True):
    sync: Literal["second", "always"] = "second"
    rotate_megabytes: Annotated[float, Meta(ge=0.001, le=10**6)] = 64
    retention_days: Days | None = None


class PriceSection(Section, frozen=True):
    """Dollars per million tokens. A cache rate defaults to `input`, or twice that for an hour."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None


class UnknownModelsSection(Section, frozen=True):
    """What a limit in dollars does about a call that has no price."""

    action: Literal["estimate", "refuse", "pass"] = "estimate"
    rates: PriceSection = PriceSection(input=5, output=25, cache_read=0.5, cache_write=6.25)


class SubscriptionsSection(Section, frozen=True):
    """Names or globs. A call that fits any of them is not paid for by the token."""

    providers: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    profiles: tuple[str, ...] = ()

    def covers(self, provider: str | None, host: str | None, profile: str | None) -> bool:
        if not (self.providers or self.hosts or self.profiles):
            return False
        named = ((provider, self.providers), (host, self.hosts), (profile, self.profiles))
        return any(fits(name, glob) for name, globs in named for glob in globs)


class Filters(Section, frozen=True, kw_only=True):
    """Which work a rule is for. Each takes a name or a glob, or a list of them."""

    origin: Origin | tuple[Origin, ...] | None = None
    profile: Globs = None
    host: Globs = None
    job: Globs = None
    project: Folder | tuple[Folder, ...] | None = None
    skill: Globs = None
    tier: Tier | tuple[Tier, ...] | None = None
    provider: Globs = None
    model: Globs = None

    @property
    def names_calls(self) -> bool:
        """Whether it is only for some of a run's model calls."""
        return self.provider is not None or self.model is not None

    def fits_run(self, run: Any) -> bool:
        """`run` has an attribute for each filter, apart from `provider` and `model`."""
        return (
            fits(run.origin, self.origin)
            and fits(run.profile, self.profile)
            and fits(run.host, self.host)
            and fits(run.job, self.job)
            and fits(run.skill, self.skill)
            and fits(run.tier, self.tier)
            and (
                fits(run.project, self.project)
                or fits(run.project and run.project.rpartition("/")[2], self.project)
            )
        )

    def fits_call(self, provider: str | None, model: str | None) -> bool:
        return fits(provider, self.provider) and fits(model, self.model)


class CapSection(Filters, frozen=True, kw_only=True):
    name: Name
    per: Annotated[str, Meta(extra={"read": periods.read})]
    each: Each | None = None
    max_cost_usd: Dollars | None = None
    max_tokens: Count | None = None
    max_billed_tokens: Count | None = None
    max_model_calls: Count | None = None
    action: Literal["stop", "warn"] = "stop"
    scope: Scope = "local"

    def __post_init__(self) -> None:
        if self.budget == UNLIMITED:
            raise ValueError(
                "a cap needs max_cost_usd, max_tokens, max_billed_tokens or max_model_calls"
            )
        try:
            periods.rolling_ms(self.per)
        except ValueError as error:
            raise ValueError(f"per {error}") from None

    @property
    def budget(self) -> Budget:
        return Budget(
            max_tokens=self.max_tokens,
            max_model_calls=self.max_model_calls,
            max_cost_usd=self.max_cost_usd,
            max_billed_tokens=self.max_billed_tokens,
        )


class QuotaReserveSection(Filters, frozen=True, kw_only=True):
    """Keeps the end of a subscription's window for the work that it does not match."""

    above_percent: Annotated[float, Meta(ge=0, le=100)]
    window: Globs = None


class ProviderLimitSection(Section, frozen=True):
    """A limit on calls to a provider. With no maximum, they still share a Retry-After."""

    name: Name
    provider: str | None = None
    model: str | None = None
    max_in_flight: Positive | None = None
    max_requests_per_minute: Positive | None = None
    max_tokens_per_minute: Positive | None = None
    scope: Scope = "local"


class FleetSection(Section, frozen=True):
    url: str
    password_env: str | None = None
    name: Annotated[str, Meta(pattern=r"^[\w.-]{1,100}$")] = "default"
    when_unreachable: OutageRule = "share"
    allowance_percent: Annotated[float, Meta(ge=0, le=100)] = 1
    sync_seconds: ShortPeriod = 1
    timeout_seconds: ShortPeriod = 2
    lost_after_seconds: Period = 30

    def __post_init__(self) -> None:
        if not re.match(r"(redis|rediss|unix)://.", self.url):
            raise ValueError("the scheme of url must be redis, rediss or unix, also for Valkey")
        # Or part of the password would be taken for the host, and sent to a name server.
        if re.match(r"rediss?://[^@]*[/?#][^@]*@", self.url):
            raise ValueError("percent-encode the password in url, or use password_env")
        if self.lost_after_seconds < 3 * self.sync_seconds:
            raise ValueError("lost_after_seconds must be at least three times sync_seconds")

    def __repr__(self) -> str:
        """Without the URL, which may hold a password."""
        return f"FleetSection(name={self.name!r})"


class NotifySection(Section, frozen=True):
    command: str | tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    events: tuple[EventName, ...] | None = None
    timeout_seconds: Period = 30

    def __repr__(self) -> str:
        """Without the addresses, which hold secrets."""
        return f"NotifySection(events={self.events!r})"


class Config(Section, frozen=True):
    """All of `skilld.toml`. `docs/configuration.md` describes each key."""

    mode: Literal["enforce", "observe"] = "enforce"
    slots: Positive | None = None
    lease_seconds: Period = 120
    stop_grace_seconds: Seconds = 30
    overdraft_after_seconds: Seconds = 30
    defer_after_seconds: Seconds = 30
    max_queue_seconds: Period = 1800
    max_lock_hold_seconds: Period | None = None
    max_depth: Positive = 8
    max_descendants: Positive = 256
    max_activations: Positive | None = None
    max_repeats: Positive | None = None
    loops: LoopsSection = LoopsSection()
    lock_root: str | None = None
    socket_group: str | None = None
    skills: dict[str, SkillSection] = {}
    tiers: dict[Tier, TierSection] = {}
    origins: dict[Origin, OriginSection] = {}
    profiles: dict[str, ProfileSection] = {}
    jobs: dict[str, JobSection] = {}
    max_loaded_tokens_per_tier: dict[Tier, Count] = {}
    loading: LoadingSection = LoadingSection()
    ledger: LedgerSection = LedgerSection()
    timezone: str | None = None
    caps: tuple[CapSection, ...] = ()
    quota_reserves: tuple[QuotaReserveSection, ...] = ()
    provider_limits: tuple[ProviderLimitSection, ...] = ()
    fleet: FleetSection | None = None
    prices: dict[str, PriceSection] = {}
    unknown_models: UnknownModelsSection = UnknownModelsSection()
    subscriptions: SubscriptionsSection = SubscriptionsSection()
    local_providers: tuple[str, ...] = LOCAL_PROVIDERS
    notify: NotifySection = NotifySection()
    chat_status: bool = False

    def __post_init__(self) -> None:
        self._check_limits("caps", self.caps)
        self._check_limits("provider limits", self.provider_limits)
        if self.timezone is not None:
            try:
                ZoneInfo(self.timezone)
            except (LookupError, ValueError, OSError):
                message = f"timezone {self.timezone!r} is unknown; use a name such as Europe/Paris"
                raise ValueError(message) from None

    def manifest_for(
        self, name: str, written: Manifest, aliases: Sequence[str] = (), profile: str | None = None
    ) -> Manifest:
        """Lay `skill_tables` over the skill's own manifest, and that over `[tiers]`."""
        if self.lock_root is not None and written.advisory:
            written = structs.replace(written, advisory=())
        tables = self.skill_tables(name, aliases, profile)
        return self._with_tier(_laid_over(written, list(tables.values())))

    def skill_tables(
        self, name: str, aliases: Sequence[str] = (), profile: str | None = None
    ) -> dict[Heading, SkillSection]:
        """The tables that fit a skill, weakest first: those of `[skills]`, then the profile's."""
        return {
            (*heading, key): tables[key]
            for heading, tables in self.skill_groups(profile).items()
            for key in fitting_keys(tables, name, aliases)
        }

    def skill_groups(self, profile: str | None) -> dict[Heading, dict[str, SkillSection]]:
        groups: dict[Heading, dict[str, SkillSection]] = {("skills",): self.skills}
        if profile is not None and self.has_own_skills(profile):
            groups["profiles", profile, "skills"] = self.profiles[profile].skills
        return groups

    def has_own_skills(self, profile: str) -> bool:
        return profile in self.profiles and bool(self.profiles[profile].skills)

    def _with_tier(self, manifest: Manifest) -> Manifest:
        tier = self.tiers.get(manifest.tier or DEFAULT_TIER)
        if tier is None:
            return manifest
        return structs.replace(
            manifest,
            priority=tier.priority if manifest.priority is None else manifest.priority,
            budget=structs.replace(tier.budget.over(UNLIMITED), **_declared(manifest.budget)),
        )

    def job_section(self, name: str | None) -> JobSection:
        """Every `[jobs]` table that fits the job, laid over each other."""
        merged = JobSection()
        for key in fitting_keys(self.jobs, name) if name and self.jobs else ():
            section = self.jobs[key]
            budget = structs.replace(merged.budget, **_declared(section.budget))
            merged = structs.replace(merged, **_declared(section) | {"budget": budget})
        return merged

    def _check_limits(
        self, kind: str, sections: tuple[CapSection | ProviderLimitSection, ...]
    ) -> None:
        names = set()
        for section in sections:
            if section.name in names:
                raise ValueError(f"two {kind} are named {section.name!r}; give each its own name")
            if section.scope == "fleet" and self.fleet is None:
                message = f'{section.name!r} has scope = "fleet", which needs a [fleet] with a url'
                raise ValueError(message)
            names.add(section.name)


def fitting_keys(keys: Collection[str], name: str, aliases: Sequence[str] = ()) -> list[str]:
    """Weakest first: globs in the file's order, the aliases, then the name itself."""
    matches = [glob for glob in keys if fits(name, glob) and glob not in aliases]
    matches += (alias for alias in aliases if alias in keys)
    return sorted(matches, key=lambda glob: glob == name)


def ignored_by(sections: Sequence[SkillSection]) -> tuple[ManifestField, ...]:
    """The strongest table decides, so that `ignore = []` exempts one skill from a glob."""
    return next((each.ignore for each in reversed(sections) if each.ignore is not None), ())


def _laid_over(manifest: Manifest, sections: list[SkillSection]) -> Manifest:
    ignored = ignored_by(sections)
    if ignored:
        manifest = structs.replace(manifest, **{key: getattr(Manifest(), key) for key in ignored})
    if "writes_to" in ignored or any(each.writes_to is not None for each in sections):
        manifest = structs.replace(manifest, advisory=())
    for section in sections:
        fields = _declared(section) | {"budget": section.budget.over(manifest.budget)}
        fields.pop("ignore", None)
        manifest = structs.replace(manifest, **fields)
    return manifest


def fits(name: str | None, glob: Globs) -> bool:
    if isinstance(glob, tuple):
        return any(fits(name, each) for each in glob)
    return glob is None or (name is not None and (name == glob or fnmatchcase(name, glob)))


def _declared(struct: Struct) -> dict[str, object]:
    return {key: value for key, value in structs.asdict(struct).items() if value is not None}
