"""Cuts a Hermes session's messages into turns, and guesses each call's size from their text."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Final

from skilld.history.steps import Load, ModelCall, ToolCall, ToolResult
from skilld.history.turns import Turn, turn_key
from skilld.hosts.hermes.adapter.pastes import find_pastes, viewed_skill
from skilld.hosts.hermes.adapter.places import HOST, lane_of
from skilld.hosts.hermes.adapter.results import judged
from skilld.hosts.hermes.history.database import Message, StoredSession
from skilld.tokens import estimate_tokens

# Hermes' system prompt and tool schemas, which it sends with every call and does not store.
BARE_PROMPT_TOKENS: Final = 12_000
_STRUCTURED: Final = "\0json:"


def read_turns(session: StoredSession, messages: Iterable[Message], profile: str) -> list[Turn]:
    """Each call's `usage` is a guess, to be used as its weight; `tokens` is the prompt's growth."""
    turns: list[Turn] = []
    now_ms, context_tokens, added_tokens = session.start_ms, 0, 0
    asked: dict[str, str] = {}
    for message in _without_copies(messages):
        now_ms = message.at_ms or now_ms
        if message.role not in ("user", "assistant", "tool"):
            continue
        if message.role == "user" or not turns:
            turns.append(_next_turn(turns, session, now_ms, profile))
        turn, text = turns[-1], _text(message.content)
        if message.role == "assistant":
            guess = {
                "input_tokens": added_tokens + (0 if context_tokens else BARE_PROMPT_TOKENS),
                "cache_read_tokens": context_tokens,
                "output_tokens": 1 + estimate_tokens(text + message.tool_calls),
            }
            turn.add(ModelCall(now_ms, "", guess, tokens=added_tokens))
            context_tokens, added_tokens = sum(guess.values()), 0
            uses = [_tool_call(use, now_ms) for use in _objects(message.tool_calls)]
            asked = {use.id: skill for use in uses if (skill := _asked_skill(use))}
            for use in uses:
                turn.add(use)
        elif message.role == "tool":
            added_tokens += estimate_tokens(text)
            if skill := _viewed(text, asked.get(message.tool_call_id)):
                turn.add(Load(now_ms, skill))
            else:
                turn.add(ToolResult(now_ms, message.tool_call_id, *judged(text)))
        else:
            pastes = find_pastes(text)
            # The prompt that a lane starts with is no growth, except for pasted bodies.
            added = text if context_tokens else "".join(paste.body for paste in pastes)
            added_tokens += estimate_tokens(added)
            for paste in pastes:
                turn.add(Load(now_ms, paste.skill, pasted_tokens=0))
    return turns


def _next_turn(earlier: list[Turn], session: StoredSession, now_ms: int, profile: str) -> Turn:
    key = turn_key(HOST, session.id, len(earlier), now_ms)
    turn = Turn(lane_of(session.id), profile, now_ms, key)
    if earlier:
        turn.carried = earlier[-1].last_load or earlier[-1].carried
    return turn


def _without_copies(messages: Iterable[Message]) -> Iterator[Message]:
    """Compaction flags a session's rows, and then stores those that it keeps a second time."""
    archived: set[int] = set()
    for message in messages:
        mark = hash((message.role, message.tool_call_id or message.content, message.tool_calls))
        if message.role == "user" or mark not in archived:
            yield message
        if message.compacted:
            archived.add(mark)


def _text(content: str) -> str:
    """The text of a message, without its images."""
    if not content.startswith(_STRUCTURED):
        return content
    parts = _objects(content.removeprefix(_STRUCTURED))
    return "\n".join(part["text"] for part in parts if isinstance(part.get("text"), str))


def _tool_call(use: dict[str, Any], at_ms: int) -> ToolCall:
    call = ToolCall(at_ms, str(use.get("id") or ""), "")
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        call.name, call.arguments = str(use["function"]["name"]), use["function"]["arguments"]
        call.arguments = json.loads(use["function"]["arguments"])
    return call


def _asked_skill(call: ToolCall) -> str | None:
    """The skill whose body the call asks for."""
    given = call.arguments if call.name == "skill_view" and isinstance(call.arguments, dict) else {}
    is_body = "name" in given and given.get("file_path") in (None, "", "SKILL.md")
    return str(given["name"]) if is_body else None


def _viewed(result: str, asked: str | None) -> str | None:
    """The result names the skill best, but Hermes may since have pruned it from the history."""
    if skill := viewed_skill(result):
        return skill
    return None if result.startswith(('{"success": false', '{"error"')) else asked


def _objects(text: str) -> list[dict[str, Any]]:
    try:
        items = json.loads(text)
    except (ValueError, RecursionError):
        return []
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
