"""What Codex's texts mean, for the hooks and for an import alike."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...hooks.session import Json


def usage_of(counts: Json) -> Json:
    """Codex's counters, in the shape of the API that they came from."""
    cached = {
        "cached_tokens": counts.get("cached_input_tokens"),
        "cache_write_tokens": counts.get("cache_write_input_tokens"),
    }
    totals = {name: counts.get(name) for name in ("input_tokens", "output_tokens")}
    return {**totals, "input_tokens_details": cached}


def pasted_skill(text: str) -> str | None:
    """The skill's name, if the text is what Codex adds to a prompt for `$name`."""
    opening, is_named, _ = text.partition("</name>")
    name = opening.removeprefix("<skill>\n<name>")
    return name if is_named and name != opening else None
