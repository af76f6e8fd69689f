"""Keeps the daemon's rates up to date, and prices its reservations and charges."""

import logging
from pathlib import Path
from typing import Final

import trio
from msgspec import structs

from skilld import figures, protocol
from skilld.config import Config
from skilld.daemon.rpc import Wait
from skilld.errors import SkilldError
from skilld.kernel.amounts import Amounts
from skilld.kernel.events import Price
from skilld.model import Call, Spend
from skilld.pricing.calls import assumed_nano_usd, price_call, quote_for
from skilld.pricing.prices import Prices, doubtful_rates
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
        self._config = config
        self._prices = Prices(state, config.prices)
        self._needed = trio.Event()
        self._prepared = trio.Event()
        self._reloaded = trio.Event()

    @property
    def warnings(self) -> list[str]:
        return [*map(self._unpriced, self._unpriced_models), *doubtful_rates(self._config.prices)]

    def configure(self, config: Config) -> None:
        self._unpriced_models.clear()
        self._config = config
        self._prices.override(config.prices)
        self._reloaded.set()

    async def prepare(self) -> None:
        """At the start, and at each reload, which thus picks up an upgrade of genai-prices."""
        if not self._prices.ready:
            with trio.move_on_after(PREPARE_AFTER_SECONDS):
                await self._needed.wait()
            await self._build()
        self._prepared.set()
        while True:
            await self._reloaded.wait()
            self._reloaded = trio.Event()
            await self._build()

    async def _build(self) -> None:
        try:
            await trio.to_thread.run_sync(self._prices.prepare, abandon_on_cancel=True)
        except SkilldError as error:
            effect = (
                "The earlier prices still apply" if self._prices.ready else "Calls are unpriced"
            )
            self.problems = [f"{effect}: {error}"]
            log.error("%s", self.problems[0])
        else:
            self.problems = []

    def before_charge(self, params: protocol.ModelUse) -> Wait | None:
        """A call charged before the rates are there would stay unpriced for good."""
        if self._prepared.is_set() or self._prices.ready or params.cost_usd is not None:
            return None
        if params.usage is None and not (params.model and (params.tokens or params.context_tokens)):
            return None
        return self.wait_for_rates

    async def wait_for_rates(self) -> None:
        self._needed.set()
        with trio.move_on_after(PATIENCE_SECONDS):
            await self._prepared.wait()

    def estimate(
        self, tokens: int, params: protocol.Checkpoint | turns.Model
    ) -> tuple[Amounts, Price]:
        """What a call of so much output is to reserve, and the kind of price that its model has."""
        reservation: Amounts = {"tokens": tokens, "billed_tokens": tokens + params.context_tokens}
        if not (params.model or params.provider):
            return reservation, "paid"
        quote = quote_for(params.model, params.provider, self._prices, self._config)
        price: Price = "free" if quote is not None and quote.is_free else "paid"
        if params.model:
            # The rates can be built while the model answers, so that its charge need not wait.
            self._needed.set()
            if quote is not None:
                reservation["cost_nano_usd"] = quote.plain_nano_usd(params.context_tokens, tokens)
            elif self._knows_all:
                guess = Spend(input_tokens=params.context_tokens, output_tokens=tokens)
                reservation["cost_nano_usd"] = assumed_nano_usd(guess, self._config)
                price = "unknown"
        return reservation, price

    def call_if_any(self, params: protocol.Call, unix_seconds: float | None = None) -> Call | None:
        """None if the request only reports a tool's result."""
        if params.fingerprint is not None and not params.context_tokens:
            stated = (params.usage, params.tokens, params.cost_usd, params.host_cost_usd)
            if stated == (None,) * 4:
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
        try:
            call = price_call(params, self._prices, self._config, unix_seconds)
        except ValueError as error:
            raise ProtocolError(protocol.INVALID_PARAMS, f"Invalid `usage`: {error}") from None
        for each in (call, *call.side_calls):
            if each.spend.unpriced_calls and each.has_usage and each.model:
                self._note_unpriced(each.model)
        return call

    @property
    def _knows_all(self) -> bool:
        """While the first table is being built, a model that seems unknown may not be."""
        return self._prices.ready or self._prepared.is_set()

    def _note_unpriced(self, model: str) -> None:
        if model not in self._unpriced_models and len(self._unpriced_models) < MAX_UNPRICED_MODELS:
            self._unpriced_models[model] = None
            log.warning("%s", plain(self._unpriced(model)))

    def _unpriced(self, model: str) -> str:
        unknown = self._config.unknown_models
        fresh, output = map(figures.dollars, (unknown.rates.input, unknown.rates.output))
        effect = {
            "estimate": f"assume {fresh} for a million input tokens and {output} for output",
            "refuse": "refuse its calls",
            "pass": "do not count its calls",
        }[unknown.action]
        return (
            f"The model {model} has no known price, so limits in dollars {effect}. "
            "Give its rates under [prices] in skilld.toml, or upgrade genai-prices."
        )
