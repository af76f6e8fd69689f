"""Prices a model call: the operator's own rates first, then the providers' list prices."""

import contextlib
import importlib.metadata
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Final

import msgspec

from skilld.config import PriceSection
from skilld.errors import SkilldError
from skilld.model import Spend, to_nano_usd
from skilld.pricing.table import TABLE_VERSION, Rates, Table, Tariff

MAX_REMEMBERED_MODELS: Final = 1024
MAX_NAME_CHARS: Final = 512
EXPORT_TIMEOUT_SECONDS: Final = 120
# No model is sold for less, and none costs as much for one token.
MIN_LIKELY_USD_PER_MILLION: Final = 0.001
_MILLION: Final = 1_000_000


class Prices:
    """Rates for any model, from a table that `prepare` stores once per genai-prices version.

    `overrides` are by model name or glob. An exact name beats a glob, and a later glob an earlier.
    """

    def __init__(self, state: Path, overrides: Mapping[str, PriceSection]) -> None:
        self._overrides = {name: _own_tariffs(section) for name, section in overrides.items()}
        self._path = state / f"prices-v{TABLE_VERSION}-{_library_version()}.json"
        self._table = _stored(self._path)
        self._tariffs = lru_cache(MAX_REMEMBERED_MODELS)(self._look_up)

    @property
    def ready(self) -> bool:
        """Whether the table is loaded. Until then, only the operator's own rates are known."""
        return self._table is not None

    def prepare(self) -> None:
        """Build the table unless it is there. Blocks for a second or two; safe in a thread.

        Raises:
            SkilldError: genai-prices could not be read.
        """
        if self.ready:
            return
        exported = _export()
        self._table = msgspec.json.decode(exported, type=Table)
        # A new cache, not a cleared one: a look-up under way must not store its "unpriced" in it.
        self._tariffs = lru_cache(MAX_REMEMBERED_MODELS)(self._look_up)
        _store(self._path, exported)

    def cost_nano_usd(
        self,
        spend: Spend,
        model: str | None,
        provider: str | None,
        *,
        unix_seconds: float | None = None,
        hour_cache_write_tokens: int = 0,
    ) -> int | None:
        """The price of one call, made now or at `unix_seconds`. `None` if the model is unknown."""
        if not model or len(model) + len(provider or "") > MAX_NAME_CHARS:
            return None
        tariffs = self._tariffs(model, provider)
        if not tariffs:
            return None
        rates = _rates_for(tariffs, spend.prompt_tokens, unix_seconds)
        hour_writes = min(hour_cache_write_tokens, spend.cache_write_tokens)
        per_million = (
            spend.input_tokens * rates.input
            + spend.cache_read_tokens * rates.cache_read
            + (spend.cache_write_tokens - hour_writes) * rates.cache_write
            + hour_writes * rates.hour_cache_write
            + spend.output_tokens * rates.output
        )
        return (per_million + _MILLION // 2) // _MILLION + rates.call_nano_usd

    def _look_up(self, model: str, provider: str | None) -> tuple[Tariff, ...]:
        if model in self._overrides:
            return self._overrides[model]
        for glob in reversed(self._overrides):
            if fnmatchcase(model, glob):
                return self._overrides[glob]
        return self._table.tariffs(model, provider) if self._table else ()


def _rates_for(
    tariffs: tuple[Tariff, ...], prompt_tokens: int, unix_seconds: float | None
) -> Rates:
    tariff = tariffs[0]
    if len(tariffs) > 1:
        when = time.time() if unix_seconds is None else unix_seconds
        tariff = next((each for each in reversed(tariffs) if each.holds(when)), tariff)
    for rates in reversed(tariff.rates):
        if prompt_tokens >= rates.min_prompt_tokens:
            break
    return rates


def _own_tariffs(section: PriceSection) -> tuple[Tariff, ...]:
    read, write = (
        to_nano_usd(section.input if rate is None else rate)
        for rate in (section.cache_read, section.cache_write)
    )
    rates = Rates(0, to_nano_usd(section.input), read, write, write, to_nano_usd(section.output))
    return (Tariff((rates,)),)


def _library_version() -> str:
    try:
        return importlib.metadata.version("genai-prices")
    except importlib.metadata.PackageNotFoundError:
        return "absent"


def _stored(path: Path) -> Table | None:
    """The stored table, if it is sound. It is only a cache, and can be built again."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=Table)
    except (OSError, ValueError, msgspec.DecodeError, RecursionError):
        return None


def _export() -> bytes:
    # -P keeps the working folder, which may be anybody's, off the module path.
    command = [sys.executable, "-P", "-m", "skilld.pricing.export"]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=EXPORT_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SkilldError(f"cannot read the prices of genai-prices: {error}") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise SkilldError(f"cannot read the prices of genai-prices: {cause or done.returncode}")
    return done.stdout


def _store(path: Path, exported: bytes) -> None:
    """Store the table if possible. If not, it serves this process and the next builds its own."""
    draft = path.with_suffix(f".{os.getpid()}.draft")
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            draft.write_bytes(exported)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        for older in path.parent.glob("prices-v*.json"):
            if older != path:
                older.unlink()


def doubtful_rates(own: Mapping[str, PriceSection]) -> list[str]:
    """A warning for each of the operator's prices that looks like dollars for one token."""
    return [
        f'The rates under [prices."{name}"] look like dollars per token; give them per million.'
        for name, rates in own.items()
        if any(0 < rate < MIN_LIKELY_USD_PER_MILLION for rate in (rates.input, rates.output))
    ]
