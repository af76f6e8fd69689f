"""Checks each model call before it is made, and charges it afterwards."""

import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from typing import Any

from ....client.decision import Decision
from ....tokens import estimate_tokens
from . import formats
from .internals import provider_error
from .live import LiveTurn

Json = dict[str, Any]
Send = Callable[[formats.Request], Any]

MAX_RETRY_AFTER_SECONDS = 3600


def govern(live: LiveTurn, request: formats.Request, send: Send, call: Json) -> Any:
    """Returns the provider's response, or one that ends the turn."""
    mode, size = call.get("api_mode") or formats.CHAT, formats.context_tokens(request)
    decision = live.turn.before_model(
        **_asked(live, call), context_tokens=size, wait=live.patience()
    )
    response = None
    # A wait was cut short by an interrupt, which Hermes sees for itself once it is called.
    if decision.verdict in ("go", "wait"):
        if decision.verdict == "go" and decision.text and mode in formats.MODES:
            request = formats.with_note(request, decision.text)
        response = _charged(live, request, send, call, size)
        if not (live.was_cut and live.turn.stop):
            if formats.calls_tool(response, formats.SKILL_DONE):
                live.agent.accept_tool(formats.SKILL_DONE)
            return response
        decision = live.turn.stop
    elif decision.verdict == "wrap_up" and mode in formats.MODES:
        last_request = formats.for_wrap_up(request, mode, decision.text)
        try:
            response = _charged(live, last_request, send, call, size)
        except Exception as error:
            if isinstance(provider_error(error), InterruptedError):
                raise
    return _ending(live, decision, response, mode, call.get("model") or "")


def charge_for(response: Any, asked: Json, context_tokens: int | None = None) -> Json:
    """What to report of a reply: the model that served it, and its usage or else an estimate."""
    charge = dict(asked)
    if (served := formats.served_model(response)) and served != asked.get("model"):
        charge |= {"model": served, "asked_model": asked.get("model")}
    if usage := formats.usage_of(response):
        return {**charge, "usage": usage}
    guess = {"tokens": formats.output_tokens(response), "context_tokens": context_tokens}
    return {**charge, **guess, "estimated": True}


def _asked(live: LiveTurn, call: Json) -> Json:
    """A mixture of agents goes by its preset's name, and its aggregator makes the call."""
    route = live.agent.aggregator if call.get("provider") == "moa" else call
    return {"model": route.get("model") or None, "provider": route.get("provider") or None}


def _ending(live: LiveTurn, decision: Decision, response: Any, mode: str, model: str) -> Any:
    """The wrap-up's text and the marker, without any tool call that the model made even so."""
    # Hermes may ask for more after a reply that it finds unfinished, and keeps only the last.
    partial = live.partial = formats.response_text(response).rstrip() or live.partial
    marker = f"\n\n{decision.marker}" if partial else decision.marker
    live.agent.stream(marker)
    return formats.final_response(mode, model, partial + marker, getattr(response, "usage", None))


def _charged(live: LiveTurn, request: formats.Request, send: Send, call: Json, size: int) -> Any:
    """The response, or `None` if skilld cut the call short."""
    try:
        with live.calling_model(is_mixture=call.get("provider") == "moa"):
            response = send(request)
    except Exception as error:
        if not live.was_cut:
            # This gives back what was reserved for the call.
            pause_ms = retry_after_ms(provider_error(error))
            live.turn.after_model(tokens=0, retry_after_ms=pause_ms, **_asked(live, call))
            live.poll()
            raise
        response, live.partial = None, live.agent.streamed_text.rstrip()
        guess: Json = {"tokens": estimate_tokens(live.partial), "context_tokens": size}
        live.turn.after_model(estimated=True, **guess, **_asked(live, call))
    else:
        live.turn.after_model(**charge_for(response, _asked(live, call), size))
    finally:
        live.hand_in_if_ended()
    return response


def retry_after_ms(error: BaseException) -> int | None:
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    try:
        if text := headers.get("retry-after-ms"):
            seconds = float(text) / 1000
        elif (text := headers.get("retry-after", "")).endswith("GMT"):
            seconds = parsedate_to_datetime(text).timestamp() - time.time()
        else:
            seconds = float(text)
        return round(min(seconds, MAX_RETRY_AFTER_SECONDS) * 1000) if seconds > 0 else None
    except ValueError:
        return None
