"""Where the money and the tokens go."""

from typing import Final

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.generator.parts import (
    INSTANCE,
    TIER,
    USD,
    Column,
    Panel,
    bars,
    dashboard,
    graph,
    number,
    ranking,
    rate,
    summed,
    total,
)

COST: Final = "skilld_cost_usd_total"
MODEL_COST: Final = "skilld_model_cost_usd_total"
JOB_COST: Final = "skilld_job_cost_usd_total"
TOKENS: Final = "skilld_tokens_total"
BILLED: Final = "skilld_billed_tokens_total"
RUNS: Final = "skilld_runs_total"
STOPS: Final = "skilld_budget_stops_total"


def build() -> Dashboard:
    rows = {
        "In this time range": _totals(),
        "Skills": _skills(),
        "Spend by": _groups(),
        "Jobs and hosts": _jobs(),
        "Caps": _caps(),
        "Prompts": _prompts(),
    }
    return dashboard(
        "cost centres", "What each skill, job, host, profile and model costs.", "24h", rows
    )


def _totals() -> list[Panel]:
    cached = total(BILLED, where=f'{TIER}, kind="cache_read"')
    prompts = total(BILLED, where=f'{TIER}, kind!="output"')
    return [
        number("Spend", "Dollars, for calls with a known price.", total(COST), USD),
        number("Runs", "Runs that ended, refusals included.", total(RUNS), "locale"),
        number("Tokens", "What runs added to their conversations.", total(TOKENS), "short"),
        number(
            "Cache hits",
            "The share of prompt tokens read from a provider's cache.",
            f"{cached} / {prompts}",
            "percentunit",
        ),
        number(
            "Budget stops",
            "Runs that a budget or a cap stopped or refused.",
            f"{total(STOPS)} or vector(0)",
            "locale",
            {1: "orange"},
        ),
        number(
            "Unpriced calls",
            "Calls that are in no dollar figure. Give their model a [prices] entry.",
            total("skilld_unpriced_calls_total"),
            "locale",
            {1: "orange"},
        ),
    ]


def _skills() -> list[Panel]:
    cost, runs, tokens = (total(metric, "skill") for metric in (COST, RUNS, TOKENS))
    hourly = f"{rate(COST, 'skill')} * 3600 and on (skill) ({_dearest_at_end()})"
    return [
        bars("Dearest skills", "Each skill's own spend.", f"{cost} > 0", "{{skill}}", USD, 12),
        bars("Most tokens", "Unpriced calls included.", f"{tokens} > 0", "{{skill}}", "short", 12),
        graph(
            "Spend an hour",
            "The ten dearest skills of this time range.",
            {"{{skill}}": hourly},
            USD,
            stacked=True,
        ).span(24),
        ranking(
            "All skills",
            "A child's spend is its own, and not its parent's.",
            [
                Column("Spend", cost, USD),
                Column("Runs", f"round({runs})"),
                Column("Spend a run", f"{cost} / ({runs} > 0)", USD),
                Column("Tokens", f"round({tokens})"),
                Column("Tool calls", f"round({total('skilld_tool_calls_total', 'skill')})"),
                Column("Wall time", total("skilld_wall_seconds_total", "skill"), "s"),
                Column("Budget stops", f"round({total(STOPS, 'skill')})"),
            ],
        ),
    ]


def _dearest_at_end() -> str:
    """`topk` alone would choose anew at each step, and draw broken lines for many more than ten."""
    return f"topk(10, {summed(f'increase({COST}{{{TIER}}}[$__range] @ end())', 'skill')})"


def _groups() -> list[Panel]:
    groups = {"profile": COST, "tier": COST, "origin": MODEL_COST, "model": MODEL_COST}
    return [
        bars(by.title(), f"Dollars by {by}.", total(metric, by), "{{" + by + "}}", USD, 6)
        for by, metric in groups.items()
    ]


def _jobs() -> list[Panel]:
    of_jobs = f'{TIER}, job_name!="(no job)"'
    cost = total(JOB_COST, "job_name", of_jobs)
    stops = total("skilld_job_budget_stops_total", "job_name", of_jobs)
    return [
        bars("Dearest jobs", "With all that they called.", cost, "{{job_name}}", USD, 8),
        bars(
            "Stops by job",
            "Runs in a job that a budget or a cap stopped.",
            f"round({stops})",
            "{{job_name}}",
            "short",
            8,
        ),
        bars("Host", "Dollars by host.", total(JOB_COST, "host"), "{{host}}", USD, 8),
    ]


def _caps() -> list[Panel]:
    return [
        bars(
            "Caps used",
            "Spent over limit in the current window, on the instance where it is fullest.",
            f"max by (cap, each) (skilld_cap_used_ratio{{{INSTANCE}}})",
            "{{cap}} {{each}}",
            "percentunit",
            12,
            {0.8: "orange", 1: "red"},
        ).max(1),
        graph(
            "Dollar caps",
            "Local caps are summed over instances. A fleet cap is counted once.",
            {
                "{{cap}} {{each}} " + figure: _over_instances(f"skilld_cap_{figure}_usd")
                for figure in ("spent", "limit")
            },
            USD,
        ).height(9),
    ]


def _over_instances(metric: str) -> str:
    local, fleet = (f'{metric}{{{INSTANCE}, scope="{scope}"}}' for scope in ("local", "fleet"))
    return f"sum by (cap, each) ({local}) or max by (cap, each) ({fleet})"


def _prompts() -> list[Panel]:
    return [
        graph(
            "Billed tokens a minute",
            "As providers count them: the whole prompt, on every call.",
            {"{{kind}}": f"{rate(BILLED, 'kind')} * 60"},
            "short",
            stacked=True,
        ),
        graph(
            "Skill tokens in prompts, by tier",
            "Estimated tokens of the skills that are loaded in full or listed in the index.",
            {"{{tier}}": summed(f"skilld_prompt_tokens{{{TIER}}}", "tier")},
            "short",
            stacked=True,
        ),
    ]
