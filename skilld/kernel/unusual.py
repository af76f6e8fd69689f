"""Spend that hashes cannot judge. Each finding is told once, and stops nothing."""

from collections import deque
from typing import Final

from skilld.kernel import alerts
from skilld.kernel.board import MINUTE_MS, Board
from skilld.kernel.run import Run
from skilld.kernel.score import Habits
from skilld.model import Spend

MAX_CALLS_IN_TURN: Final = 300
MAX_TURNS: Final = 60
TURNS_WITHIN_MINUTES: Final = 10
LONG_PROMPT_TOKENS: Final = 50_000
# One miss is a cache that has expired, or a prompt that has changed.
MAX_CACHE_MISSES: Final = 3
MAX_WATCHED_LANES: Final = 1_000


def note_calls(board: Board, run: Run, calls: int) -> None:
    if calls == MAX_CALLS_IN_TURN:
        alerts.unusual(board, run, "turn", f"has made {calls} model calls in one turn.")


def note_turn(board: Board, run: Run) -> None:
    """Two agents that answer each other do nothing wrong in any one turn."""
    habits = _habits(board, run.lane)
    starts_ms = habits.starts_ms = habits.starts_ms or deque(maxlen=MAX_TURNS)
    starts_ms.append(board.now_ms)
    is_recent = board.now_ms - starts_ms[0] <= TURNS_WITHIN_MINUTES * MINUTE_MS
    if len(starts_ms) == MAX_TURNS and is_recent and not habits.is_told_of_turns:
        habits.is_told_of_turns = True
        text = f"is one of {MAX_TURNS} within {TURNS_WITHIN_MINUTES} minutes in {run.lane}."
        alerts.unusual(board, run, "conversation", text)


def note_prompt(board: Board, run: Run, spend: Spend) -> None:
    if spend.prompt_tokens < LONG_PROMPT_TOKENS:
        return
    habits = _habits(board, run.lane)
    # Hosts that mark the system prompt apart still read that much when the rest misses.
    if spend.cache_read_tokens * 4 >= spend.prompt_tokens:
        habits.cache_misses = 0
    elif habits.cache_misses is not None:
        habits.cache_misses += 1
    if habits.cache_misses == MAX_CACHE_MISSES and not habits.is_told_of_cache:
        habits.is_told_of_cache = True
        text = (
            f"has missed the provider's cache {MAX_CACHE_MISSES} times in a row, with a prompt of "
            f"{spend.prompt_tokens:,} tokens that was cached before."
        )
        alerts.unusual(board, run, "cache", text)


def _habits(board: Board, lane: str) -> Habits:
    habits = board.habits[lane] = board.habits.pop(lane) if lane in board.habits else Habits()
    if len(board.habits) > MAX_WATCHED_LANES:
        del board.habits[next(iter(board.habits))]
    return habits
