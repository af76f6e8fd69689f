"""The lines of model calls that wait for room in a budget or a cap.

A call stands in the line of the one limit that it lacked. When that gains room, its first call is
woken and asks again. If it goes on, so does the line; if not, nobody behind it is disturbed.
"""

from skilld.kernel.board import Board
from skilld.kernel.events import Woken
from skilld.kernel.queue import Sorted, rank
from skilld.kernel.run import Room, Run


def join(board: Board, run: Run, room: Room) -> None:
    """The call has just been refused. If it is the first, the line has no reason to move."""
    board.room_waiters[run] = room
    line = board.room_lines.setdefault(room, Sorted(rank))
    line.add(run)
    if line[0] is run:
        board.stale_rooms.pop(room, None)
        board.offers_left = board.offers_left and board.slice_size


def leave(board: Board, run: Run) -> None:
    board.room_turns.pop(run, None)
    room = board.room_waiters.pop(run)
    _step_out(board, run, room)
    mark(board, room)


def reorder(board: Board, run: Run) -> None:
    room = board.room_waiters.get(run, "")
    if (line := board.room_lines.get(room)) and line.discard(run):
        line.add(run)
        mark(board, room)


def mark(board: Board, *rooms: Room) -> None:
    """These may have gained room."""
    for room in rooms:
        if room in board.room_lines:
            board.stale_rooms[room] = None


def mark_all(board: Board) -> None:
    mark(board, *board.room_lines)


def pass_over(board: Board) -> None:
    """Go on without the calls that did not come. Each has its place again whenever it asks."""
    absent, board.room_turns = board.room_turns, {}
    mark(board, *map(board.room_waiters.__getitem__, absent))


def review(board: Board) -> None:
    """The driver asks again in the order of these effects, so room goes out by priority."""
    stale, board.stale_rooms = board.stale_rooms, {}
    woken = []
    for room in stale:
        while line := board.room_lines.get(room):
            # Each call that goes on wakes the next, so one slice spans many events.
            if not board.offers_left:
                board.stale_rooms[room] = None
                break
            board.offers_left -= 1
            woken.append(run := line[0])
            _step_out(board, run, room)
            # Only a pinned run can have a held reply, and be worth waiting for.
            if run.id in board.pins:
                board.room_turns[run] = None
                break
    board.effects += [Woken(run.id) for run in sorted(woken, key=rank)]


def _step_out(board: Board, run: Run, room: Room) -> None:
    line = board.room_lines.get(room)
    if line is not None and line.discard(run) and not line:
        del board.room_lines[room]
