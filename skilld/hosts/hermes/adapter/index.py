"""Makes the prompt that Hermes sends follow the daemon's plan.

The system text is fixed at a conversation's first request. Whatever later plans add goes with the
user's message, so that no byte that was sent before ever changes.
"""

import os
import re
import time

from ....tokens import estimate_tokens
from . import formats, index_block, index_text
from .daemon import Daemon
from .live import LiveTurn
from .pastes import find_pastes
from .places import REVIEW_MARK
from .planned_turn import Json, PlannedTurn
from .prompt_edits import Edits, EditStore, marked_messages

MAX_PROMPT_CHARS = 8000

_HOST_NOTES = re.compile(r"\A(?:\[IMPORTANT: [^\n]*\]\n+)+")


class Index:
    def __init__(self, daemon: Daemon, state: str | None) -> None:
        self._daemon = daemon
        self._store = EditStore(state)
        self._started_at = time.time()

    def rewrite(self, live: LiveTurn, request: formats.Request, call: Json) -> formats.Request:
        mode = call.get("api_mode") or formats.CHAT
        if mode not in formats.MODES:
            return request
        if live.plan is None:
            live.plan = PlannedTurn(self._daemon, live.place)
            try:
                self._open(live, live.plan, request, call)
            except Exception as error:
                # Hermes would answer an exception by making the call ungoverned.
                self._daemon.complain(f"the plan was not applied: {error!r}")
        request = live.plan.edits.applied_to(request)
        live.plan.loaded = _loaded(live, request)
        is_listed = live.plan.edits.lists_skill_done and request.get("tools")
        return formats.with_skill_done(request, mode) if is_listed else request

    def _open(
        self, live: LiveTurn, state: PlannedTurn, request: formats.Request, call: Json
    ) -> None:
        # A review repeats its conversation's requests, to share their cache.
        conversation = f"{live.place['profile']}/{live.place['lane'].removesuffix(REVIEW_MARK)}"
        texts = list(formats.texts(request))
        # The API server gives one session id to all conversations that open with the same words.
        is_opening = sum(role != "system" for role, _ in texts) == 1
        earlier = None if is_opening else self._store.find(conversation)
        edits = state.edits = earlier or Edits()
        block = index_block.block_in("\n".join(text for role, text in texts if role == "system"))
        tools = [name for name in formats.tool_names(request) if name]
        if live.is_maintenance or (block is None and not tools):
            return
        setting = {"transport": call.get("platform") or None, "tools": tools}
        if edits.unlisted is None and (plan := state.plan(**setting)):
            edits.unlisted = self._unlisted(plan, block)
            if earlier is None:
                edits.lists_skill_done = "may_defer" in plan and "skill_view" in tools
                _fix_system_text(state, plan, block)
        state.prompt = _prompt(live, request, call)
        state.loaded = _loaded(live, edits.applied_to(request))
        if (plan := state.plan(prompt=state.prompt, **setting)) and state.entries:
            _add_note(live, state, plan, request, block)
            for warning in plan["warnings"]:
                self._daemon.complain(warning)
        self._store.keep(conversation, edits, call.get("platform") not in ("cron", "subagent"))

    def _unlisted(self, plan: Json, block: str | None) -> list[str]:
        """Hermes caches its index, so a skill that is newer than the process was only missed."""
        if block is None:
            return []
        listed = index_block.names_in(block)
        absent = (entry for entry in plan["skills"] if entry["name"] not in listed)
        return [entry["name"] for entry in absent if _changed_at(entry["path"]) < self._started_at]


def _fix_system_text(state: PlannedTurn, plan: Json, block: str | None) -> None:
    edits, entries = state.edits, state.entries
    bodies = _fetch_bodies(state)
    edits.preamble = index_text.loaded(bodies.values())
    if block is None:
        return
    listed = index_block.names_in(block)
    hidden = (name for name, entry in entries.items() if entry["load"] == "hidden")
    edits.dropped = [name for name in (*bodies, *hidden) if name in listed]
    cut = sum(entries[name]["reason"] == "index_budget" for name in edits.dropped)
    lines = [name for name in entries if entries[name]["load"] == "line" and name in listed]
    # The daemon knows nothing of the categories' descriptions, so the real block has the last word.
    while lines and plan.get("max_index_tokens") is not None:
        text = index_block.without(block, edits.dropped) + index_text.footer(cut)
        if estimate_tokens(text) <= plan["max_index_tokens"]:
            break
        edits.trimmed.append(lines[-1])
        edits.dropped.append(lines.pop())
        cut += 1
    edits.footer = index_text.footer(cut)


def _add_note(
    live: LiveTurn, state: PlannedTurn, plan: Json, request: formats.Request, block: str | None
) -> None:
    edits = state.edits
    marks = [mark for _, mark in marked_messages(request)]
    if not marks:
        return
    edits.notes = {mark: edits.notes[mark] for mark in marks if mark in edits.notes}
    bodies = _fetch_bodies(state)
    for name, body in bodies.items():
        if state.entries[name]["reason"] in ("command", "match"):
            live.turn.paste(name, estimate_tokens(body))
    said = (text for role, text in formats.texts(request) if role == "user")
    announced = set[str]().union(*map(index_block.announced_in, said))
    hidden = {name for name, entry in state.entries.items() if entry["load"] == "hidden"}
    edits.dropped += sorted((announced & hidden).difference(edits.dropped))
    lines = [] if block is None else _lines_to_offer(state, plan, block, announced)
    note = index_text.joined(index_text.loaded(bodies.values()), index_text.offered(lines))
    if note:
        edits.notes[marks[-1]] = index_text.joined(edits.notes.get(marks[-1], ""), note)


def _lines_to_offer(state: PlannedTurn, plan: Json, block: str, announced: set[str]) -> list[str]:
    edits = state.edits
    unwanted = (
        (index_block.names_in(block) | announced)
        .difference(edits.dropped)
        .union(edits.unlisted or ())
    )
    told = "\n".join(edits.notes.values()) + "\n"
    trimmed = set(edits.trimmed)
    return [
        entry["line"]
        for name, entry in state.entries.items()
        if entry["load"] == "line"
        and name not in unwanted
        and (name in plan["matches"] or (name not in trimmed and entry["reason"] != "match"))
        and f"\n- {entry['line']}\n" not in told
    ]


def _fetch_bodies(state: PlannedTurn) -> dict[str, str]:
    """The plan's bodies that the model does not have yet, in the plan's order."""
    bodies = {}
    for name, entry in state.entries.items():
        is_wanted = name not in state.loaded and name not in (state.edits.unlisted or ())
        if entry["load"] == "body" and is_wanted:
            answer = state.activate(name, explicit=True)
            if "body" in answer:
                bodies[name] = state.wrapped(name, answer["body"])
    return bodies


def _prompt(live: LiveTurn, request: formats.Request, call: Json) -> str:
    """What to match on. A message that holds pasted skills has chosen its skills already."""
    said = [text for role, text in formats.texts(request) if role == "user" and text]
    if not said or find_pastes(said[-1]):
        return ""
    text = _HOST_NOTES.sub("", said[-1])[:MAX_PROMPT_CHARS].encode(errors="replace").decode()
    is_persons = call.get("platform") != "subagent" and live.place.get("origin") != "background"
    return text if is_persons else text.replace("/", " ")


def _loaded(live: LiveTurn, request: formats.Request) -> set[str]:
    texts = (text for role, text in formats.texts(request) if role != "assistant")
    return live.in_context.union(*map(index_text.bodies_in, texts))


def _changed_at(path: str) -> float:
    try:
        return os.stat(path).st_ctime
    except OSError:
        return 0
