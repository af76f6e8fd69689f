"""Renders a copy of the figures in Prometheus' text format, a slice at a time.

A thread would not do: it holds the interpreter for 5 ms whenever a request needs it.
"""

from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from itertools import accumulate
from typing import Final, NamedTuple

import trio
from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from skilld.daemon.metrics.families import Distribution, Family, Labels

SAMPLES_PER_SLICE: Final = 32


class Page(NamedTuple):
    text: bytes
    # By family, the series that this page shows as 0 because they are new.
    zeroed: dict[str, set[Labels]]


class Exposition:
    """`increase()` cannot see a series' first value, and many skills run once a day.

    So Prometheus is shown each new series as 0 first, and its true value a scrape later.
    """

    def __init__(self, read: Callable[[], Awaitable[list[Family | Distribution]]]) -> None:
        self._read = read
        self._introduced: dict[str, set[Labels]] = {}
        # Renderings at once would each take a slice between any two requests.
        self._turn = trio.Lock()

    async def render(self, *, start_at_zero: bool) -> Page:
        parts, zeroed = [generate_latest(PROCESS_COLLECTOR)], {}
        async with self._turn:
            for family in await self._read():
                new: set[Labels] = set()
                if start_at_zero and _accumulates(family):
                    known = self._introduced.get(family.name, ())
                    new = zeroed[family.name] = set(family.values).difference(known)
                for part in _slices(family, new):
                    parts.append(part)
                    await trio.lowlevel.checkpoint()
        return Page(b"".join(parts), zeroed)

    def delivered(self, page: Page) -> None:
        for name, series in page.zeroed.items():
            self._introduced.setdefault(name, set()).update(series)


class _Slice(NamedTuple):
    """A prometheus-client collector for part of one family."""

    metric: Metric

    def collect(self) -> Iterable[Metric]:
        return (self.metric,)


def _accumulates(family: Family | Distribution) -> bool:
    return isinstance(family, Distribution) or family.name.endswith("_total")


def _slices(family: Family | Distribution, new: Collection[Labels]) -> Iterator[bytes]:
    series = list(family.values)
    samples_each = len(family.bounds) + 3 if isinstance(family, Distribution) else 1
    step = max(SAMPLES_PER_SLICE // samples_each, 1)
    for start in range(0, len(series), step):
        some = series[start : start + step]
        if isinstance(family, Distribution):
            text = generate_latest(_Slice(_histogram(family, some, new)))
        else:
            text = generate_latest(_Slice(_plain(family, some, new)))
        # The HELP and TYPE lines may stand only once.
        yield text.split(b"\n", 2)[2] if start else text


def _plain(family: Family, series: list[Labels], new: Collection[Labels]) -> Metric:
    kind = CounterMetricFamily if _accumulates(family) else GaugeMetricFamily
    metric = kind(family.name, family.help, labels=family.labels)
    for labels in series:
        metric.add_metric(labels, 0 if labels in new else family.values[labels])
    return metric


def _histogram(family: Distribution, series: list[Labels], new: Collection[Labels]) -> Metric:
    metric = HistogramMetricFamily(family.name, family.help, labels=family.labels)
    bounds = [*map(floatToGoString, family.bounds), "+Inf"]
    for labels in series:
        row = family.values[labels]
        *counts, total = [0] * len(row) if labels in new else row
        metric.add_metric(labels, list(zip(bounds, accumulate(counts), strict=True)), total)
    return metric
