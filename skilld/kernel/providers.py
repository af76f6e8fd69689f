"""What has been asked of each provider lately, and whether its limit has room for more."""

from collections import Counter
from collections.abc import Iterator
from typing import Final, Literal

from msgspec import Struct

from skilld.config import ProviderLimitSection, fits

Gauge = Literal["requests", "tokens", "in_flight"]

# A provider may ask for hours. Agents then learn of it from their own next call, and can give up.
MAX_PAUSE_MS: Final = 600_000
# Traffic is kept by the second, and counts until all of that second is a minute old.
COUNTED_SECONDS: Final = 61


class Traffic(Struct, omit_defaults=True, gc=False):
    """One limit's last minute, by the second. The journal gets only the seconds that changed."""

    requests: dict[int, int] = {}
    tokens: dict[int, int] = {}
    paused_until_ms: int = 0
    # What turns these times into Unix times. 0 is unknown.
    unix_offset_ms: int = 0

    def follow(self, unix_offset_ms: int) -> int:
        """Age by the real time that the kernel's clock skipped. Returns it in whole seconds."""
        skipped_ms = max(unix_offset_ms - self.unix_offset_ms, 0) if self.unix_offset_ms else 0
        self.unix_offset_ms = unix_offset_ms
        self.paused_until_ms = max(self.paused_until_ms - skipped_ms, 0)
        if skipped := skipped_ms // 1000:
            self.requests = {second - skipped: n for second, n in self.requests.items()}
            self.tokens = {second - skipped: n for second, n in self.tokens.items()}
        return skipped


class Providers:
    def __init__(self) -> None:
        self.sections: dict[str, ProviderLimitSection] = {}
        # Those of them that are shared with a fleet.
        self.shared: tuple[str, ...] = ()
        self.traffic: dict[str, Traffic] = {}
        self.in_flight: Counter[str] = Counter()
        self.changed: dict[str, Traffic] = {}
        self._unix_offset_ms = 0

    def configure(self, sections: tuple[ProviderLimitSection, ...]) -> None:
        self.sections = {limit.name: limit for limit in sections}
        self.shared = tuple(limit.name for limit in sections if limit.scope == "fleet")
        self.traffic = {
            name: self.traffic.get(name) or Traffic(unix_offset_ms=self._unix_offset_ms)
            for name in self.sections
        }
        self.in_flight.clear()

    def load(self, changes: dict[str, Traffic], now_ms: int) -> None:
        for name, change in changes.items():
            traffic = self.traffic.setdefault(name, Traffic())
            traffic.follow(change.unix_offset_ms)
            traffic.requests.update(change.requests)
            traffic.tokens.update(change.tokens)
            traffic.paused_until_ms = max(traffic.paused_until_ms, change.paused_until_ms)
            _forget(traffic, now_ms)

    def follow(self, unix_offset_ms: int) -> int:
        """Age every limit's traffic. Returns the whole seconds that were skipped."""
        self._unix_offset_ms, skipped_seconds = unix_offset_ms, 0
        for name, traffic in self.traffic.items():
            self._change(name).follow(unix_offset_ms)
            skipped_seconds = max(skipped_seconds, traffic.follow(unix_offset_ms))
        return skipped_seconds

    def matching(self, provider: str | None, model: str | None) -> tuple[str, ...]:
        return tuple(
            limit.name
            for limit in self.sections.values()
            if fits(provider, limit.provider) and fits(model, limit.model)
        )

    def gauges(self, name: str, tokens: int, now_ms: int) -> Iterator[tuple[Gauge, int, int, int]]:
        """Each gauge that has a limit, with that limit, its reading, and what a call would add."""
        section, traffic = self.sections[name], self.traffic[name]
        _forget(traffic, now_ms)
        if limit := section.max_requests_per_minute:
            yield "requests", limit, sum(traffic.requests.values()), 1
        if limit := section.max_tokens_per_minute:
            # A call larger than a whole minute's worth would never fit, so it gets one to itself.
            yield "tokens", limit, sum(traffic.tokens.values()), min(max(tokens, 1), limit)
        if limit := section.max_in_flight:
            yield "in_flight", limit, self.in_flight[name], 1

    def next_change_ms(self, name: str, now_ms: int) -> int | None:
        """When time alone will next make room."""
        traffic = self.traffic[name]
        if traffic.paused_until_ms > now_ms:
            return traffic.paused_until_ms
        _forget(traffic, now_ms)
        oldest = min((*traffic.requests, *traffic.tokens), default=None)
        return None if oldest is None else (oldest + COUNTED_SECONDS) * 1000

    def count(self, name: str, requests: int, tokens: int, at_ms: int) -> None:
        """Negative `tokens` take back an estimate, if its second is still counted."""
        traffic, change = self.traffic[name], self._change(name)
        _forget(traffic, at_ms)
        second = at_ms // 1000
        if requests:
            total = traffic.requests.get(second, 0) + requests
            traffic.requests[second] = change.requests[second] = total
        if tokens > 0 or second in traffic.tokens:
            total = max(traffic.tokens.get(second, 0) + tokens, 0)
            traffic.tokens[second] = change.tokens[second] = total

    def pause(self, name: str, for_ms: int, now_ms: int) -> None:
        traffic, change = self.traffic[name], self._change(name)
        until_ms = max(traffic.paused_until_ms, now_ms + min(for_ms, MAX_PAUSE_MS))
        traffic.paused_until_ms = change.paused_until_ms = until_ms

    def _change(self, name: str) -> Traffic:
        unix_offset_ms = self.traffic[name].unix_offset_ms
        return self.changed.setdefault(name, Traffic(unix_offset_ms=unix_offset_ms))


def _forget(traffic: Traffic, now_ms: int) -> None:
    """Seconds are added in order, so the oldest is first."""
    last_forgotten = now_ms // 1000 - COUNTED_SECONDS
    for seconds in (traffic.requests, traffic.tokens):
        while seconds and (oldest := next(iter(seconds))) <= last_forgotten:
            del seconds[oldest]
