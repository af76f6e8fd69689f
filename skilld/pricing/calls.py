"""Turns what a client or a transcript says of a model call into counted, priced spend."""

from functools import lru_cache
from typing import Final

from msgspec import structs

from skilld.config import Config, PriceSection, fits
from skilld.model import Call, Spend, to_nano_usd
from skilld.pricing.prices import MAX_NAME_CHARS, MAX_REMEMBERED_MODELS, Prices
from skilld.pricing.rating import Quote, own_quote, scaled, with_cost
from skilld.pricing.terms import (
    PLAIN,
    Terms,
    router_fee_nano_usd,
    side_usages,
    stated_nano_usd,
    terms_of,
)
from skilld.pricing.usage import read_usage
from skilld.protocol import ModelUse

_FREE: Final = structs.replace(own_quote(PriceSection(input=0, output=0)), is_own=False)
_assumed_quote: Final = lru_cache(4)(own_quote)


def price_call(
    use: ModelUse, prices: Prices, config: Config, unix_seconds: float | None = None
) -> Call:
    """The call, made now or at `unix_seconds`, with any that rode along in its `side_calls`.

    The operator's `[subscriptions]` need the call's host and profile, so they are left to the
    caller: see `Spend.covered`.

    Raises:
        ValueError: `usage` cannot be read.
    """
    if _is_bare(use):
        spend = Spend(use.tokens or 0, unpriced_calls=1 if use.tokens else 0)
        return Call(spend, use.tokens is not None, estimated=use.estimated)
    if use.asked_model and _is_priced_as_asked(use, prices):
        use = structs.replace(use, model=use.asked_model)
    calls, quotes = [], []
    for call, terms in _parts(use):
        calls.append(call)
        quotes.append(quote := quote_for(call.model, call.provider, prices, config))
        if call.has_usage:
            call.spend = (quote or _assumed(config)).priced(call.spend, terms, unix_seconds)
    if (whole := _whole_price(use, quotes)) is not None:
        _share_out(whole, calls)
    elif calls[0].has_usage:
        for index, call in enumerate(calls):
            if quotes[index] is None:
                cost, call.spend = call.spend.cost_nano_usd, with_cost(call.spend, 0, [0] * 4)
                _unprice(call.spend, cost, config)
        if use.usage is not None and quotes[0] is not None and not quotes[0].is_own:
            calls[0].spend.cost_nano_usd += router_fee_nano_usd(use.usage)
    elif quotes[0] is None or not quotes[0].is_free:
        # A bare count has no price. If it names a model, limits take it all for output.
        cost = 0
        if use.model:
            rates = quotes[0] or _assumed(config)
            cost = rates.plain_nano_usd(0, calls[0].spend.tokens, unix_seconds)
        _unprice(calls[0].spend, cost, config)
    for call in calls if use.subscription else ():
        call.spend = call.spend.covered()
    calls[0].side_calls = tuple(calls[1:])
    return calls[0]


def quote_for(
    model: str | None, provider: str | None, prices: Prices, config: Config
) -> Quote | None:
    """The operator's rates, else nothing for a model that is free, else the list price."""
    quote = prices.quote(model, provider)
    if quote is not None and quote.is_own:
        return quote
    return _FREE if _costs_nothing(model, provider, config.local_providers) else quote


@lru_cache(MAX_REMEMBERED_MODELS)
def _costs_nothing(model: str | None, provider: str | None, local: tuple[str, ...]) -> bool:
    name, seller = (model or "").lower(), (provider or "").lower()
    # Ollama hands models with such a name on to its paid service.
    is_local = not name.endswith((":cloud", "-cloud")) and any(
        fits(seller, glob.lower()) for glob in local if seller
    )
    is_gift = name.endswith(":free") or (name.endswith("-free") and seller.startswith("opencode"))
    return is_local or is_gift


def assumed_nano_usd(spend: Spend, config: Config) -> int:
    """What limits in dollars are charged for a plain call to an unknown model."""
    is_counted = spend.billed_tokens and config.unknown_models.action != "pass"
    return _assumed(config).priced(spend, PLAIN).cost_nano_usd if is_counted else 0


def _assumed(config: Config) -> Quote:
    return _assumed_quote(config.unknown_models.rates)


def _is_bare(use: ModelUse) -> bool:
    """Whether it is a count of tokens, with nothing to price it by."""
    if use.usage is not None or use.cost_usd is not None or use.host_cost_usd or use.subscription:
        return False
    return not (use.model or use.asked_model or use.provider or use.context_tokens)


def _is_priced_as_asked(use: ModelUse, prices: Prices) -> bool:
    """An operator gives rates to the name in the agent's settings, which a reply may not repeat."""
    asked, served = (prices.quote(name, use.provider) for name in (use.asked_model, use.model))
    return asked is not None and (served is None or (asked.is_own and not served.is_own))


def _parts(use: ModelUse) -> list[tuple[Call, Terms]]:
    model, provider = use.model or None, use.provider or None
    counted, tokens = use.tokens is not None, use.tokens or 0
    spend = Spend() if use.usage is None else read_usage(use.usage)
    if use.context_tokens and not spend.billed_tokens:
        spend = Spend(input_tokens=use.context_tokens, output_tokens=tokens)
        return [(Call(spend, False, True, model, True, provider), PLAIN)]
    spend.tokens = tokens
    call = Call(spend, counted, use.usage is not None, model, use.estimated, provider)
    if use.usage is None:
        return [(call, PLAIN)]
    terms = terms_of(use.usage)
    parts = [(call, terms)]
    for usage in side_usages(use.usage):
        try:
            side = Call(read_usage(usage), True, True, model, use.estimated, provider)
        except ValueError:
            call.estimated = True
            continue
        if isinstance(named := usage.get("model"), str) and named:
            side.model = named[:MAX_NAME_CHARS]
        # An advisor answers at its usual speed, however fast the model that asked it.
        is_plain = terms.mode == "fast" and usage["type"] == "advisor_message"
        parts.append((side, Terms(None if is_plain else terms.mode, terms.is_us_only)))
    return parts


def _whole_price(use: ModelUse, quotes: list[Quote | None]) -> int | None:
    """A figure for the whole request, where one outranks the rates."""
    if use.cost_usd is not None:
        return to_nano_usd(use.cost_usd)
    is_own = quotes[0] is not None and quotes[0].is_own
    if use.usage is not None and not is_own and (stated := stated_nano_usd(use.usage)) is not None:
        return stated
    is_uncounted = use.usage is None and not use.context_tokens
    is_settled = is_own or None not in quotes
    # Hosts say 0 for a model that they do not know either.
    if use.host_cost_usd and (is_uncounted or not is_settled):
        return to_nano_usd(use.host_cost_usd)
    return None


def _share_out(nano_usd: int, calls: list[Call]) -> None:
    """Among the calls and their kinds of token, in proportion to what the rates came to."""
    weights = [call.spend.cost_nano_usd for call in calls]
    weights[0] += not any(weights)
    for call, share in zip(calls, scaled(weights, nano_usd, sum(weights)), strict=True):
        spend = call.spend
        kinds = [
            spend.input_nano_usd,
            spend.cache_read_nano_usd,
            spend.cache_write_nano_usd,
            spend.output_nano_usd,
        ]
        call.spend = with_cost(spend, share, scaled(kinds, share, spend.cost_nano_usd or 1))


def _unprice(spend: Spend, assumed_nano_usd: int, config: Config) -> None:
    if spend.billed_tokens:
        spend.unpriced_calls = 1
        spend.assumed_nano_usd = 0 if config.unknown_models.action == "pass" else assumed_nano_usd
