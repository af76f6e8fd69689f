"""The simulation's journals, each opened under configurations that did not write it."""

import msgspec

from skilld.config import Config
from skilld.kernel import events, stored, views
from skilld.kernel.core import Kernel
from tests.driver.configs import fleet_table, random_config
from tests.simulation.history import YEAR_MS, History
from tests.simulation.invariants import check_empty
from tests.simulation.machine import calendar

HISTORIES = 100


def test_any_journal_opens_and_drains_under_any_valid_configuration():
    for seed in range(HISTORIES):
        history = History(seed)
        dice, journal = history.random, history.machine.journal
        for action in dice.choices([*history.actions], history.actions.values(), k=40):
            action()
        for restart in range(4):
            settings = random_config(dice, fleet_table(dice, "unix:///absent"), "fleet")
            parts = (msgspec.json.decode(part, type=stored.Stored) for part in journal)
            kernel = Kernel(msgspec.convert(settings, Config), f"again{restart}", parts)
            board = kernel.board
            kernel.handle(calendar(restart), board.now_ms + 1)
            kernel.handle(events.RealTime(10**12 + restart * 40_000), board.now_ms)
            views.status(board)
            journal.append(
                msgspec.json.encode(
                    stored.take_changes(board) or stored.Stored(board.now_ms, board.serial)
                )
            )
        kernel.handle(events.Tick(), board.now_ms + YEAR_MS)
        kernel.handle(events.Tick(), board.now_ms + YEAR_MS)
        check_empty(board)
