"""The figures that are read off the daemon at a scrape, and cost nothing in between.

To add families, write a function like `_health` and list it in `attach`.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from operator import attrgetter
from typing import Final

from skilld import __version__
from skilld.daemon.metrics.activity import Activity
from skilld.daemon.metrics.caps import cap_families, fullest_accounts
from skilld.daemon.metrics.families import Distribution, Family, Labels, single
from skilld.daemon.metrics.labels import Labeller
from skilld.daemon.metrics.limits import fleet_families, provider_families
from skilld.daemon.service import Service
from skilld.kernel.board import Board
from skilld.kernel.events import Ended, Spent, Waited
from skilld.protocol.checkup import CHECKS

LIVE_STATES: Final = ("queued", "running", "calling", "blocked", "suspended")
KERNEL_COUNTS: Final = {
    "preemptions": "Runs that gave up their slot to a higher priority.",
    "deadlocks": "Deadlocks broken.",
    "overdrafts": "Slots lent beyond the limit, as the run asked to yield had not checked in.",
    "lost": "Call trees whose client went away.",
    "deferrals": "Runs answered `deferred`, which leave no ledger line.",
}


def attach(service: Service) -> Callable[[], Awaitable[list[Family | Distribution]]]:
    """Start counting. The function returned copies every figure but the caps' at one instant."""
    driver, labeller = service.driver, Labeller()
    activity = Activity(labeller)
    driver.observers[Spent].append(activity.spent)
    driver.observers[Waited].append(activity.waited)
    driver.observers[Ended].append(activity.ended)
    service.rpc.on_handled, service.rpc.on_error = activity.handled, activity.failed

    async def read() -> list[Family | Distribution]:
        driver.catch_up()
        driver.commit()
        accounts = await fullest_accounts(driver.board)
        driver.commit()
        return [
            *activity.families(),
            *_runs(driver.board, labeller),
            *_scheduler(driver.board),
            *cap_families(accounts),
            *provider_families(driver.board),
            *fleet_families(service),
            *_prompts(service, labeller),
            *_health(service),
            *_news(service),
        ]

    return read


def _runs(board: Board, labeller: Labeller) -> Iterator[Family]:
    live: Counter[Labels] = Counter()
    counts = Counter(map(attrgetter("state", "tier", "profile"), board.runs.values()))
    for (state, tier, profile), count in counts.items():
        if state != "done":
            live[state, *labeller.scope(tier, profile)] += count
    # An idle daemon shows zeros, which a graph can draw, rather than no series.
    idle = {(state, *scope): 0 for scope in sorted(labeller.scopes) for state in LIVE_STATES}
    yield Family(
        "skilld_live_runs",
        "Runs that have not ended.",
        ("state", "tier", "profile"),
        {**idle, **live},
    )
    oldest_ms = {"queued": board.now_ms, "blocked": board.now_ms}
    for run in board.runs.values():
        if run.state in oldest_ms and run.since_ms < oldest_ms[run.state]:
            oldest_ms[run.state] = run.since_ms
    yield Family(
        "skilld_oldest_wait_seconds",
        "How long the oldest run has been waiting to start (queued) or for a lock (blocked).",
        ("state",),
        {(state,): (board.now_ms - since_ms) / 1000 for state, since_ms in oldest_ms.items()},
    )


def _scheduler(board: Board) -> Iterator[Family]:
    if board.slots is not None:
        yield single("skilld_slots", "Runs that may execute at once.", board.slots)
    yield single("skilld_slots_used", "Runs executing.", len(board.runners))
    yield single("skilld_locks_held", "Paths that are locked.", len(board.lock_holders.values))
    for name, help in KERNEL_COUNTS.items():
        yield single(f"skilld_{name}_total", help, board.counts[name])


def _prompts(service: Service, labeller: Labeller) -> Iterator[Family]:
    tokens: Counter[Labels] = Counter()
    for (profile, tier, load), count in service.loading.prompt_tokens().items():
        tokens[tier, labeller.profile(profile), load] += count
    yield Family(
        "skilld_prompt_tokens",
        "Estimated tokens that skills take up in a profile's prompt.",
        ("tier", "profile", "load"),
        tokens,
    )


def _news(service: Service) -> Iterator[Family]:
    found = Counter((each.check, each.severity) for each in service.checkup.findings())
    yield Family(
        "skilld_findings",
        "What the checks behind `skilld doctor` find just now.",
        ("check", "severity"),
        {(c, s): found[c, s] for c in CHECKS for s in ("problem", "warning")},
    )
    events: dict[Labels, int] = {
        (event,): count for event, count in service.notifier.counts.items()
    }
    yield Family(
        "skilld_events_total", "Events, whether or not they were sent.", ("event",), events
    )


def _health(service: Service) -> Iterator[Family]:
    store = service.driver.store
    about = (__version__, service.driver.config.mode)
    yield Family("skilld_info", "The version and mode.", ("version", "mode"), {about: 1})
    for name, help, value in (
        ("problems", "Things that the daemon cannot do just now.", len(service.problems())),
        ("skills", "Skills in the catalog.", len(service.skills.library)),
        ("connections", "Clients connected.", service.listener.connections),
        ("held_requests", "Requests whose reply is being held.", service.holds.count),
        ("write_errors_total", "Failed writes to the journal or ledger.", store.write_errors),
        ("dropped_lines_total", "Ledger lines lost to a failing disk.", store.dropped_lines),
        ("notify_failures_total", "Failed calls of [notify] command.", service.notifier.failures),
    ):
        yield single(f"skilld_{name}", help, value)
