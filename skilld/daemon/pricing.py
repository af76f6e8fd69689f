"""Turns what a client says of a model call into counted, priced spend."""

import logging
from pathlib import Path
from typing import Final

import trio
from msgspec import structs

from skilld import protocol
from skilld.config import Config
from skilld.daemon.rpc import Wait
from skilld.errors import SkilldError
from skilld.kernel.amounts import Amounts
from skilld.kernel.events import Call
from skilld.model import Spend, to_nano_usd
from skilld.pricing.prices import Prices, doubtful_rates
from skilld.pricing.usage import hour_cache_write_tokens, read_usage
from skilld.protocol import ProtocolError, turns
from skilld.text import plain

# The rates are built once per install, by a second of work that need not delay the start.
PREPARE_AFTER_SECONDS: Final = 2
PATIENCE_SECONDS: Final = 15
MAX_UNPRICED_MODELS: Final = 20

log = logging.getLogger("skilld")


class Pricing:
    def __init__(self, state: Path, config: Config) -> None:
        self.problems: list[str] = []
        self._unpriced_models: dict[str, None] = {}
        self._state = state
        self._config = config
        self._prices = Prices(state, config.prices)
        self._needed = trio.Event()
        self._prepared = trio.Event()

    @property
    def warnings(self) -> list[str]:
        return [*map(_unpriced, self._unpriced_models), *doubtful_rates(self._config.prices)]

    def configure(self, config: Config) -> None:
        self._unpriced_models.clear()
        before, self._config = self._config, config
        if self._prepared.is_set() and config.prices != before.prices:
            self._prices = Prices(self._state, config.prices)

    async def prepare(self) -> None:
        config = self._config
        if not self._prices.ready:
            with trio.move_on_after(PREPARE_AFTER_SECONDS):
                await self._needed.wait()
            try:
                await trio.to_thread.run_sync(self._prices.prepare, abandon_on_cancel=True)
            except SkilldError as error:
                self.problems = [f"Calls are unpriced: {error}"]
                log.error("%s", self.problems[0])
        if self._config.prices != config.prices:
            self._prices = Prices(self._state, self._config.prices)
        self._prepared.set()

    def before_charge(self, params: protocol.ModelUse) -> Wait | None:
        """A call charged before the rates are there would stay unpriced for good."""
        if self._prepared.is_set() or params.usage is None or params.cost_usd is not None:
            return None
        return self.wait_for_rates

    async def wait_for_rates(self) -> None:
        self._needed.set()
        with trio.move_on_after(PATIENCE_SECONDS):
            await self._prepared.wait()

    def reservation(self, tokens: int, params: protocol.Checkpoint | turns.Model) -> Amounts:
        reservation: Amounts = {"tokens": tokens, "billed_tokens": tokens + params.context_tokens}
        if params.model:
            # The rates can be built while the model answers, so that its charge need not wait.
            self._needed.set()
            guess = Spend(input_tokens=params.context_tokens, output_tokens=tokens)
            cost = self._prices.cost_nano_usd(guess, params.model, params.provider)
            reservation["cost_nano_usd"] = cost or 0
        return reservation

    def call_if_any(self, params: protocol.Call, unix_seconds: float | None = None) -> Call | None:
        """None if the request only reports a tool's result."""
        has_spend = (params.usage, params.tokens, params.cost_usd) != (None, None, None)
        if params.fingerprint is not None and not has_spend:
            return None
        return self.call(params, unix_seconds)

    def call_or_estimate(self, params: protocol.ModelUse, unix_seconds: float | None) -> Call:
        """A turn cannot take back one report, so usage that cannot be read must not fail it."""
        try:
            return self.call(params, unix_seconds)
        except ProtocolError as error:
            log.warning("%s The call is estimated.", plain(str(error)))
            guess = structs.replace(params, usage=None, tokens=turns.RESERVE_TOKENS, estimated=True)
            return self.call(guess, unix_seconds)

    def call(self, params: protocol.ModelUse, unix_seconds: float | None = None) -> Call:
        cost = None if params.cost_usd is None else to_nano_usd(params.cost_usd)
        if params.usage is None:
            spend = Spend(params.tokens or 0)
        else:
            try:
                spend = read_usage(params.usage)
                hour_writes = hour_cache_write_tokens(params.usage)
            except ValueError as error:
                raise ProtocolError(protocol.INVALID_PARAMS, f"Invalid `usage`: {error}") from None
            spend.tokens = params.tokens or 0
            if cost is None:
                cost = self._prices.cost_nano_usd(
                    spend,
                    params.model,
                    params.provider,
                    unix_seconds=unix_seconds,
                    hour_cache_write_tokens=hour_writes,
                )
        if cost is not None:
            spend.cost_nano_usd = cost
        elif spend.billed_tokens:
            spend.unpriced_calls = 1
            if params.model and params.usage is not None:
                self._note_unpriced(params.model)
        counted, has_usage = params.tokens is not None, params.usage is not None
        model, provider = params.model or None, params.provider or None
        return Call(spend, counted, has_usage, model, params.estimated, provider)

    def _note_unpriced(self, model: str) -> None:
        if model not in self._unpriced_models and len(self._unpriced_models) < MAX_UNPRICED_MODELS:
            self._unpriced_models[model] = None
            log.warning("%s", plain(_unpriced(model)))


def _unpriced(model: str) -> str:
    return (
        f"The model {model} has no known price, so limits in dollars do not count its calls. "
        "Give its rates under [prices] in skilld.toml."
    )
