"""Cuts a Hermes session's messages into turns, and guesses each call's size from their text."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Final

from skilld.history.hermes_db import Message, Session
from skilld.history.turns import Call, Turn, turn_key
from skilld.hosts.hermes.adapter.pastes import find_pastes, viewed_skill
from skilld.model import Origin, Spend
from skilld.tokens import estimate_tokens

HOST: Final = "hermes"
# Hermes' system prompt and tool schemas, which it sends with every call and does not store.
BARE_PROMPT_TOKENS: Final = 12_000
_STRUCTURED: Final = "\0json:"


def lane_of(session: Session) -> str:
    return f"{HOST}:{session.id}"


def read_turns(
    session: Session, messages: Iterable[Message], profile: str, origin: Origin
) -> list[Turn]:
    """Each call's `spend` is a guess, to be used as its weight; `tokens` is the prompt's growth."""
    turns: list[Turn] = []
    now_ms, context_tokens, added_tokens = session.start_ms, 0, 0
    asked: dict[str, str] = {}
    for message in _without_copies(messages):
        now_ms = message.at_ms or now_ms
        if message.role not in ("user", "assistant", "tool"):
            continue
        if message.role == "user" or not turns:
            turns.append(_next_turn(turns, session, now_ms, profile, origin))
        turn, text = turns[-1], _text(message.content)
        turn.reach(now_ms)
        if message.role == "assistant":
            uses = _tool_uses(message.tool_calls)
            asked = _asked_skills(uses)
            guess = Spend(
                tokens=added_tokens,
                tool_calls=len(uses),
                input_tokens=added_tokens + (0 if context_tokens else BARE_PROMPT_TOKENS),
                cache_read_tokens=context_tokens,
                output_tokens=1 + estimate_tokens(text + message.tool_calls),
            )
            turn.add(Call(None, now_ms, guess))
            context_tokens, added_tokens = guess.billed_tokens, 0
        elif message.role == "tool":
            added_tokens += estimate_tokens(text)
            if skill := _viewed(text, asked.get(message.tool_call_id)):
                turn.load(skill, now_ms)
        else:
            pastes = find_pastes(text)
            # The prompt that a lane starts with is no growth, except for pasted bodies.
            added = text if context_tokens else "".join(paste.body for paste in pastes)
            added_tokens += estimate_tokens(added)
            for paste in pastes:
                turn.load(paste.skill, now_ms, pasted=True)
    return turns


def _next_turn(
    earlier: list[Turn], session: Session, now_ms: int, profile: str, origin: Origin
) -> Turn:
    key = turn_key(HOST, session.id, len(earlier), now_ms)
    turn = Turn(lane_of(session), profile, origin, now_ms, now_ms, key, estimated=True)
    if earlier:
        earlier[-1].next_start_ms = now_ms
        turn.carried_skill = earlier[-1].last_skill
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


def _tool_uses(tool_calls: str) -> list[dict[str, Any]]:
    return _objects(tool_calls) if tool_calls else []


def _asked_skills(uses: list[dict[str, Any]]) -> dict[str, str]:
    """The skill whose body each `skill_view` asks for, by the tool call's id."""
    asked = {}
    for use in uses:
        with suppress(LookupError, TypeError, ValueError, AttributeError, RecursionError):
            if use["function"]["name"] == "skill_view":
                arguments = json.loads(use["function"]["arguments"])
                if arguments.get("file_path") in (None, "", "SKILL.md"):
                    asked[str(use.get("id") or "")] = str(arguments["name"])
    return asked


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
