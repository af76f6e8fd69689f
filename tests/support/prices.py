"""The table of list prices, built once for all the tests of a process."""

import functools
import tempfile
from pathlib import Path

from skilld.pricing.prices import Prices


@functools.cache
def _table():
    with tempfile.TemporaryDirectory() as folder:
        Prices(Path(folder), {}).prepare()
        (path,) = Path(folder).iterdir()
        return path.name, path.read_bytes()


def store_price_table(state):
    """Saves whatever next opens this state folder a second of work."""
    name, table = _table()
    state.mkdir(mode=0o700, exist_ok=True)
    (state / name).write_bytes(table)
