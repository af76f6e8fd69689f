"""The stored table of list prices, and how a model's name finds its rates in it."""

import re
from collections.abc import Iterator
from typing import Final

from msgspec import Struct

TABLE_VERSION: Final = 2
SECONDS_PER_DAY: Final = 86_400
# Anthropic's rate for a one-hour cache write, as a multiple of its rate for input.
HOUR_WRITE_FACTOR: Final = 2
# Tokens that may have a rate of their own, and the kind that they are counted among.
SPECIAL_KINDS: Final = {
    "input_audio": "input",
    "input_image": "input",
    "input_video": "input",
    "cache_audio_read": "cache_read",
    "cache_image_read": "cache_read",
    "output_audio": "output",
    "output_image": "output",
    "output_video": "output",
    "output_reasoning": "output",
    "output_citation": "output",
}

_COMPACT_DATE: Final = re.compile(r"-(20\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(?=$|[-:])")
_CONTEXT_SUFFIX: Final = re.compile(r"\[\w+\]$")
# OpenRouter's ways to choose among the sellers of one model.
_ROUTING_SUFFIX: Final = re.compile(r"(:(nitro|floor|exacto|online|thinking|extended))+$")
_ROUTED_MAKERS: Final = {"alibaba": "qwen", "arcee": "arcee-ai", "zai": "z-ai"}


class Match(Struct, frozen=True, omit_defaults=True, gc=False):
    """Fits a lower-case name that passes any one of these tests."""

    equals: tuple[str, ...] = ()
    starts: tuple[str, ...] = ()
    ends: tuple[str, ...] = ()
    contains: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    all_of: "tuple[tuple[Match, ...], ...]" = ()

    def fits(self, name: str) -> bool:
        if name in self.equals or name.startswith(self.starts) or name.endswith(self.ends):
            return True
        if not (self.contains or self.patterns or self.all_of):
            return False
        return (
            any(part in name for part in self.contains)
            or any(re.search(pattern, name) for pattern in self.patterns)
            or any(all(match.fits(name) for match in group) for group in self.all_of)
        )


class Rates(Struct, frozen=True, array_like=True, gc=False):
    """Billionths of a dollar per million tokens, for every token of a long enough prompt."""

    min_prompt_tokens: int
    input: int
    cache_read: int
    cache_write: int
    hour_cache_write: int
    output: int
    call_nano_usd: int = 0
    web_search_nano_usd: int = 0
    # For tokens that have a rate of their own, by the names in `SPECIAL_KINDS`.
    special: dict[str, int] = {}


class Tariff(Struct, frozen=True, omit_defaults=True, gc=False):
    """Rates by rising prompt length, and when they hold: from a date, or for part of each day."""

    rates: tuple[Rates, ...]
    from_unix_seconds: int = 0
    daily_start_seconds: int = 0
    daily_length_seconds: int = SECONDS_PER_DAY

    def holds(self, unix_seconds: float) -> bool:
        since_start = (unix_seconds - self.daily_start_seconds) % SECONDS_PER_DAY
        return unix_seconds >= self.from_unix_seconds and since_start < self.daily_length_seconds


class Model(Struct, frozen=True, array_like=True, gc=False):
    """The last tariff that holds applies, else the first. None at all: not billed by the token."""

    match: Match
    tariffs: tuple[Tariff, ...]
    # By the way in which a call was served, such as "fast", "batch" or "flex".
    modes: dict[str, tuple[Tariff, ...]] = {}


class Provider(Struct, frozen=True, omit_defaults=True, gc=False):
    models: tuple[Model, ...]
    aliases: Match = Match()
    own_models: Match = Match()
    resells: tuple[str, ...] = ()


class Table(Struct, frozen=True):
    v: int
    providers: dict[str, Provider]

    def find(self, model: str, provider: str | None) -> Model | None:
        """What the named provider charges for the model, else what its name points to."""
        model = _CONTEXT_SUFFIX.sub("", model.strip().lower())
        for spelling in dict.fromkeys((model, _ROUTING_SUFFIX.sub("", model))):
            for seller, name in self._readings(spelling, provider):
                if seller is not None and (found := self._model(seller, name)):
                    return found if found.tariffs else None
        return None

    def _readings(self, model: str, provider: str | None) -> Iterator[tuple[Provider | None, str]]:
        named = self._named(provider.strip().lower()) if provider else None
        prefix, _, bare = model.rpartition("/")
        yield named, model
        yield named, bare
        yield self._maker(model), model
        if prefix:
            yield self.providers.get("openrouter"), model
            yield self._named(prefix.partition("/")[0]), model.partition("/")[2]
            yield self._maker(bare), bare
        # Bedrock's names, such as `us.anthropic.claude-...`, are in no other provider's list.
        if "." in bare.partition("-")[0]:
            yield self.providers.get("aws"), bare
        # OpenRouter lists the models of makers that genai-prices lacks.
        if provider and not prefix:
            maker = provider.strip().lower().partition("-")[0]
            yield self.providers.get("openrouter"), f"{_ROUTED_MAKERS.get(maker, maker)}/{model}"

    def _named(self, name: str) -> Provider | None:
        aliased = (each for each in self.providers.values() if each.aliases.fits(name))
        return self.providers.get(name) or next(aliased, None)

    def _maker(self, model: str) -> Provider | None:
        return next((each for each in self.providers.values() if each.own_models.fits(model)), None)

    def _model(self, seller: Provider, name: str) -> Model | None:
        sources = [seller, *(self.providers[k] for k in seller.resells if k in self.providers)]
        for spelling in dict.fromkeys((name, _COMPACT_DATE.sub(r"-\1-\2-\3", name))):
            for source in sources:
                for model in source.models:
                    if model.match.fits(spelling):
                        return model
        return None
