"""Finds a model's rates: the operator's own, or the providers' list prices."""

import contextlib
import importlib.metadata
import os
import subprocess
import sys
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Final

import msgspec
from msgspec import structs

from skilld.config import PriceSection
from skilld.errors import SkilldError
from skilld.model import Spend
from skilld.pricing.rating import Quote, own_quote
from skilld.pricing.table import TABLE_VERSION, Table
from skilld.pricing.terms import Terms

MAX_REMEMBERED_MODELS: Final = 1024
MAX_NAME_CHARS: Final = 512
EXPORT_TIMEOUT_SECONDS: Final = 120
# No model is sold for less, and none costs as much for one token.
MIN_LIKELY_USD_PER_MILLION: Final = 0.001


class Prices:
    """Rates for any model, from a table that `prepare` stores once per genai-prices version.

    `overrides` are by model name or glob. An exact name beats a glob, and a later glob an earlier.
    """

    def __init__(self, state: Path, overrides: Mapping[str, PriceSection]) -> None:
        self._state = state
        self._overrides = overrides
        self._path = self._current_path()
        self._use(_stored(self._path))

    @property
    def ready(self) -> bool:
        """Whether a table is loaded. Until then, only the operator's own rates are known."""
        return self._table is not None

    @property
    def is_current(self) -> bool:
        """Whether the table is that of the genai-prices that is installed now."""
        return self.ready and self._path == self._current_path()

    def override(self, overrides: Mapping[str, PriceSection]) -> None:
        self._overrides = overrides
        self._forget_quotes()

    def prepare(self) -> None:
        """Build the table unless it is current. Blocks for a second or two; safe in a thread.

        Raises:
            SkilldError: genai-prices could not be read. An earlier version's table then serves.
        """
        if self.is_current:
            return
        path = self._current_path()
        try:
            exported = _export()
        except SkilldError:
            for earlier in (
                () if self.ready else self._state.glob(f"prices-v{TABLE_VERSION}-*.json")
            ):
                self._path = earlier
                self._use(_stored(earlier))
            raise
        self._path = path
        self._use(msgspec.json.decode(exported, type=Table))
        _store(path, exported)

    def quote(self, model: str | None, provider: str | None) -> Quote | None:
        """`None` if the model is unknown."""
        if not model or len(model) + len(provider or "") > MAX_NAME_CHARS:
            return None
        return self._quotes(model, provider)

    def cost_nano_usd(
        self,
        spend: Spend,
        model: str | None,
        provider: str | None,
        *,
        unix_seconds: float | None = None,
        hour_cache_write_tokens: int = 0,
    ) -> int | None:
        """The price of one plain call, made now or at `unix_seconds`. `None` if it is unknown."""
        if hour_cache_write_tokens:
            spend = structs.replace(spend, hour_cache_write_tokens=hour_cache_write_tokens)
        quote = self.quote(model, provider)
        return None if quote is None else quote.priced(spend, Terms(), unix_seconds).cost_nano_usd

    def _current_path(self) -> Path:
        return self._state / f"prices-v{TABLE_VERSION}-{_library_version()}.json"

    def _use(self, table: Table | None) -> None:
        self._table = table
        self._forget_quotes()

    def _forget_quotes(self) -> None:
        # A new cache, not a cleared one: a look-up under way must not store its "unpriced" in it.
        self._quotes = lru_cache(MAX_REMEMBERED_MODELS)(self._look_up)

    def _look_up(self, model: str, provider: str | None) -> Quote | None:
        listed = self._table.find(model, provider) if self._table else None
        overrides = self._overrides
        globs = (glob for glob in reversed(list(overrides)) if fnmatchcase(model, glob))
        name = model if model in overrides else next(globs, None)
        if name is not None:
            return own_quote(overrides[name], model, listed)
        return Quote(model, listed.tariffs, listed) if listed else None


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
        raise SkilldError(
            f"cannot read the prices of genai-prices {_library_version()}: "
            f"{cause or done.returncode}. If its layout has changed, upgrade skilld, "
            "or install genai-prices 0.4 again."
        )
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
