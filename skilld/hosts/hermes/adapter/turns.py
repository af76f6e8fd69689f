"""Which turns are live in this process: opens each at its first model call, and sees it end."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from ....client.blocking import Client, Turn
from ....client.turn_base import Outcome
from ....client.turn_state import place_from_environment
from . import formats, internals, places
from .conversation import Conversation
from .live import LiveTurn

Json = dict[str, Any]

WATCH_SECONDS = 0.25
# Compression and advisers may come before a turn's first model call, so they wait for it.
SIDE_CALL_WAIT_SECONDS = 10.0
MAX_ENDED_TURNS = 200


class Turns:
    def __init__(self, client: Client, profile: Callable[[], str]) -> None:
        self._client = client
        self._profile = profile
        self._lock = threading.RLock()
        self._live: dict[str, LiveTurn] = {}
        # By session: its last turn, and the side calls that have no turn, with when and where.
        self._ended: dict[str, Turn] = {}
        self._side_calls: dict[str, tuple[float, Json, list[Json]]] = {}
        self._is_watching = False

    def find(self, event: Json) -> LiveTurn | None:
        """Tools that run inside `execute_code` are given only the task."""
        key = "turn_id" if event.get("turn_id") else "task_id"
        turns = (live for live in self._all() if getattr(live, key) == (event.get(key) or None))
        return next(turns, None)

    def for_model_call(self, request: formats.Request, call: Json) -> LiveTurn:
        conversation = Conversation(request)
        live = self.find(call) or self._open(conversation, call)
        live.in_context = conversation.skills_in_context()
        return live

    def add_subagent(self, session: str, parent: LiveTurn) -> None:
        turn = self._client.turn(parent=parent.turn, lane=places.lane_of(session))
        self._keep(LiveTurn(turn, parent))

    def subagent(self, session: str) -> LiveTurn | None:
        live = self._live.get(places.lane_of(session))
        return live if live is not None and live.parent is not None else None

    def detach_subagents(self, parent: LiveTurn) -> None:
        """Those that outlast the call that started them are in the background."""
        for live in self._all():
            if live.parent is parent and not live.place.get("detached"):
                live.turn.restate(detached=True)
                live.poll()  # The parent's turn may end before the subagent's first call.

    def charge_side_call(self, charge: Json, task: str) -> None:
        session = internals.billed_session() or ""
        with self._lock:
            live = next((live for live in self._all() if live.session == session != ""), None)
            if not session and task.startswith("moa_"):  # Their threads lose the session.
                live = next((live for live in self._all() if live.is_mixing), None)
            if live is None:
                place = self._place(session, "cron" if places.job_id_of(session) else None)
                self._side_calls.setdefault(session, (time.monotonic(), place, []))[2].append(
                    charge
                )
                self._start_watching()
                return
        # An aggregator's reply to the turn's own model call is charged there.
        if not (task == "moa_aggregator" and live.is_mixing):
            live.turn.after_side_call(**charge)
            live.hand_in_if_ended()

    def end(self, live: LiveTurn, outcome: Outcome) -> None:
        live.end(outcome)
        with self._lock:
            if self._live.get(live.place["lane"]) is live:
                del self._live[live.place["lane"]]
                self._ended[live.session] = live.turn
            if len(self._ended) > MAX_ENDED_TURNS:
                del self._ended[next(iter(self._ended))]

    def tidy(self, side_call_wait_seconds: float = 0) -> None:
        """End the turns that Hermes left without a word, and charge side calls that have none."""
        for live in self._all():
            if live.agent.has_left_turn:
                self.end(live, "cancelled" if live.agent.is_interrupted else "error")
        for session, (since, place, _) in list(self._side_calls.items()):
            if time.monotonic() - since >= side_call_wait_seconds:
                self._charge_after_turn(session, place)

    def end_all(self) -> None:
        self.tidy()
        for live in self._all():
            self.end(live, "cancelled")

    def _all(self) -> list[LiveTurn]:
        """The newest first."""
        with self._lock:
            return list(reversed(self._live.values()))

    def _open(self, conversation: Conversation, call: Json) -> LiveTurn:
        agent = internals.Agent.on_this_thread()
        session = call.get("session_id") or call.get("task_id") or ""
        with self._lock:
            live = self.subagent(session)
            if live is None or live.turn_id:
                live = self._keep(LiveTurn(self._new_turn(session, agent, conversation, call)))
            live.agent, live.session = agent, internals.billed_session() or session
            live.turn_id, live.task_id = call.get("turn_id") or "", call.get("task_id") or ""
        live.is_maintenance = agent.is_reviewing or call.get("platform") == "curator"
        self._hand_over_side_calls(live.session, live.turn)
        if not live.is_maintenance:
            for skill, tokens in conversation.active_pastes():
                live.turn.paste(skill, tokens)
        return live

    def _new_turn(
        self, session: str, agent: internals.Agent, conversation: Conversation, call: Json
    ) -> Turn:
        place = self._place(session, call.get("platform"))
        if agent.is_reviewing:  # It has its conversation's session, and may overlap the next turn.
            place |= {"lane": place["lane"] + places.REVIEW_MARK, "origin": "background"}
        else:
            place["carried_skill"] = conversation.carried_skill()
        if earlier := self._live.get(place["lane"]):
            if earlier.agent.is_watched and not earlier.agent.has_left_turn:  # In the API server.
                place["lane"] += f"{places.OVERLAP_MARK}{threading.get_ident():x}"
            else:
                self.end(earlier, "error" if earlier.agent.is_watched else "cancelled")
        if place["lane"] != places.lane_of(session):
            place["conversation"] = places.lane_of(session)
        return self._client.turn(**place | place_from_environment())

    def _place(self, session: str, platform: str | None) -> Json:
        is_worker = os.environ.get("HERMES_KANBAN_TASK")
        job_id = places.job_id_of(session)
        return {
            "host": places.HOST,
            "lane": places.lane_of(session),
            "profile": self._profile(),
            "origin": "background" if is_worker else places.ORIGINS.get(platform or ""),
            "job": job_id and (places.given_name(internals.cron_job(job_id)) or job_id),
            "workdir": internals.workdir(),
        }

    def _hand_over_side_calls(self, session: str, turn: Turn) -> None:
        with self._lock:
            *_, charges = self._side_calls.pop(session, (0, {}, []))
        for charge in charges:
            turn.after_side_call(**charge)

    def _charge_after_turn(self, session: str, place: Json) -> None:
        """To the session's last turn, or else to one of their own."""
        turn = self._ended.get(session) if session else None
        if turn is None:
            own = {"lane": place["lane"] + places.SIDE_MARK, "conversation": place["lane"]}
            turn = self._client.turn(**place | own | place_from_environment())
            turn.poll(wait=False)
        self._hand_over_side_calls(session, turn)
        turn.end()

    def _keep(self, live: LiveTurn) -> LiveTurn:
        with self._lock:
            self._live[live.place["lane"]] = live
            self._start_watching()
        return live

    def _start_watching(self) -> None:
        if not self._is_watching:
            self._is_watching = True
            threading.Thread(target=self._watch, name="skilld", daemon=True).start()

    def _watch(self) -> None:
        while True:
            time.sleep(WATCH_SECONDS)
            with self._lock:
                if not (self._live or self._side_calls):
                    self._is_watching = False
                    return
            # Whatever goes wrong with one turn, the others still need their watcher.
            with contextlib.suppress(Exception):
                self.tidy(SIDE_CALL_WAIT_SECONDS)
                for live in self._all():
                    live.watch_model_call()
