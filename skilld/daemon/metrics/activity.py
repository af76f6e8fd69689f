"""Counts what happens, on the request path: a few dict updates, and no lock or label check."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import Final

from skilld.daemon.metrics.families import Distribution, Family, Histogram, Labels
from skilld.daemon.metrics.labels import Labeller
from skilld.kernel.events import Ended, Spent, Waited
from skilld.model import NANO_PER_USD, Spend

BY_SKILL: Final = ("skill", "tier", "profile")
BY_MODEL: Final = ("model", "origin", "tier", "profile")
# Not `job`, which Prometheus sets to the name of the scrape.
BY_JOB: Final = ("job_name", "host", "tier", "profile")
BY_WAITER: Final = ("origin", "profile")

WAIT_BOUNDS: Final = (0.001, 0.01, 0.1, 0.5, 1, 2.5, 5, 15, 30, 60, 300, 1800)
REQUEST_BOUNDS: Final = (1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 0.01, 0.05, 0.25, 1)

SKILL_COUNTS: Final = {
    "tokens": "Tokens that runs added to their conversations; what max_tokens limits.",
    "tool_calls": "Tool calls permitted.",
    "model_calls": "Model calls.",
    "unpriced_calls": "Model calls with no known price, and so in no dollar figure.",
}
TOKEN_KINDS: Final = ("input", "cache_read", "cache_write", "output")


class Activity:
    def __init__(self, labeller: Labeller) -> None:
        self._labeller = labeller
        self._by_skill: defaultdict[Labels, Spend] = defaultdict(Spend)
        self._by_model: defaultdict[Labels, Spend] = defaultdict(Spend)
        self._by_job: defaultdict[Labels, Spend] = defaultdict(Spend)
        self._job_stops: defaultdict[Labels, int] = defaultdict(int)
        self._runs: defaultdict[Labels, int] = defaultdict(int)
        self._wall_ms: defaultdict[Labels, int] = defaultdict(int)
        self._budget_stops: defaultdict[Labels, int] = defaultdict(int)
        self._would_stop: defaultdict[Labels, int] = defaultdict(int)
        self._errors: defaultdict[Labels, int] = defaultdict(int)
        self._queue_waits = Histogram(*WAIT_BOUNDS)
        self._lock_waits = Histogram(*WAIT_BOUNDS)
        self._requests = Histogram(*REQUEST_BOUNDS)

    def spent(self, spent: Spent) -> None:
        labeller, spend = self._labeller, spent.spend
        self._by_skill[labeller.skill(spent.skill, spent.tier, spent.profile)].add(spend)
        if spend.tokens or spend.cost_nano_usd or spend.unpriced_calls:
            self._by_job[labeller.job(spent.job, spent.host, spent.tier, spent.profile)].add(spend)
        if spend.cost_nano_usd or spend.output_tokens or spend.prompt_tokens:
            labels = labeller.model(spent.model, spent.origin, spent.tier, spent.profile)
            self._by_model[labels].add(spend)

    def waited(self, waited: Waited) -> None:
        waits = self._lock_waits if waited.for_lock else self._queue_waits
        waiter = (waited.origin, self._labeller.profile(waited.profile))
        waits.observe(waiter, waited.wait_ms / 1000)

    def ended(self, ended: Ended) -> None:
        record = ended.record
        if record.source == "late":
            return
        labels = self._labeller.skill(record.skill, record.tier, record.profile)
        self._runs[*labels, record.outcome] += 1
        self._wall_ms[labels] += record.wall_ms
        if labels not in self._by_skill:
            self._by_skill[labels] = Spend()
        if record.outcome == "budget_exceeded":
            limit = "cap" if record.reason == "cap_exceeded" else "budget"
            self._budget_stops[*labels, limit, record.budget_field or "none"] += 1
            job = self._labeller.job(record.job, record.host, record.tier, record.profile)
            self._job_stops[job] += 1
        if record.would_stop is not None:
            self._would_stop[labels] += 1

    def handled(self, method: str, seconds: float) -> None:
        self._requests.observe((method,), seconds)

    def failed(self, code: int) -> None:
        self._errors[str(code),] += 1

    def families(self) -> Iterator[Family | Distribution]:
        yield from self._spend_by_skill()
        yield from self._spend_by_model()
        yield from self._jobs()
        yield from self._endings()
        yield self._queue_waits.copy(
            "skilld_queue_wait_seconds", "How long runs waited for a slot or a lane.", BY_WAITER
        )
        yield self._lock_waits.copy(
            "skilld_lock_wait_seconds", "How long runs waited that met a held lock.", BY_WAITER
        )
        yield self._requests.copy(
            "skilld_request_duration_seconds",
            "Time to decide a request, without holding, writing or sending it.",
            ("method",),
        )
        yield Family(
            "skilld_request_errors_total", "JSON-RPC errors sent.", ("code",), dict(self._errors)
        )

    def _spend_by_skill(self) -> Iterator[Family]:
        for field, help in SKILL_COUNTS.items():
            yield Family(f"skilld_{field}_total", help, BY_SKILL, _column(self._by_skill, field))
        yield Family("skilld_cost_usd_total", "Dollars spent.", BY_SKILL, _usd(self._by_skill))

    def _spend_by_model(self) -> Iterator[Family]:
        yield Family(
            "skilld_model_cost_usd_total",
            "Dollars spent, by model and origin.",
            BY_MODEL,
            _usd(self._by_model),
        )
        yield Family(
            "skilld_billed_tokens_total",
            "Tokens as providers counted them.",
            (*BY_MODEL, "kind"),
            {
                (*labels, kind): tokens
                for kind in TOKEN_KINDS
                for labels, tokens in _column(self._by_model, f"{kind}_tokens").items()
            },
        )

    def _jobs(self) -> Iterator[Family]:
        for name, help, values in (
            ("cost_usd", "Dollars spent", _usd(self._by_job)),
            ("tokens", "Tokens added to conversations", _column(self._by_job, "tokens")),
            ("unpriced_calls", "Calls with no price", _column(self._by_job, "unpriced_calls")),
            ("budget_stops", "Runs that a budget or a cap stopped", dict(self._job_stops)),
        ):
            yield Family(f"skilld_job_{name}_total", f"{help}, by job and host.", BY_JOB, values)

    def _endings(self) -> Iterator[Family]:
        yield Family(
            "skilld_runs_total",
            "Runs that ended, refusals included.",
            (*BY_SKILL, "outcome"),
            dict(self._runs),
        )
        yield Family(
            "skilld_wall_seconds_total",
            "Wall time of the runs that ended.",
            BY_SKILL,
            {labels: wall_ms / 1000 for labels, wall_ms in self._wall_ms.items()},
        )
        yield Family(
            "skilld_budget_stops_total",
            "Runs that a budget or a cap stopped or refused.",
            (*BY_SKILL, "limit", "field"),
            dict(self._budget_stops),
        )
        yield Family(
            "skilld_would_stop_total",
            "Runs that observe mode let go on and enforce mode would have stopped.",
            BY_SKILL,
            dict(self._would_stop),
        )


def _column(table: dict[Labels, Spend], field: str) -> dict[Labels, int]:
    return dict(zip(table, map(attrgetter(field), table.values()), strict=True))


def _usd(table: dict[Labels, Spend]) -> dict[Labels, float]:
    return {labels: spend.cost_nano_usd / NANO_PER_USD for labels, spend in table.items()}
