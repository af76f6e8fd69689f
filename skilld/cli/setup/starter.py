"""The first `skilld.toml`, in which nothing is in force unless the user has agreed to it."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Final

from skilld.cli.reload import PATIENCE_SECONDS
from skilld.client import Connection
from skilld.errors import SkilldError
from skilld.files import replace_file
from skilld.history.suggest import CapSuggestion
from skilld.history.suggest_text import cap_toml

HEAD: Final = """\
## skilld needs no settings: without any it accounts for all work, and stops runaways.
## To switch a setting on, remove the "# " before each of its lines, and run `skilld reload`.

## Run this many turns at once, and put people before scheduled jobs.
# slots = 2
"""
EXAMPLE_CAP: Final = """\
## There was too little history to suggest a cap. `skilld suggest` will, after five days of work.
# [[caps]]
# name = "daily"
# per = "day"
# max_cost_usd = 20.0
"""
TAIL: Final = """\
## Limit each scheduled run. With "hold", it waits for `skilld extend` and keeps its work.
# [origins.cron]
# budget = { max_cost_usd = 2.0 }
# on_budget = "hold"

## Be told when work is stopped. This needs the package extra "notify", and takes any Apprise
## address. `skilld doctor --notify` sends a test.
# [notify]
# urls = ["ntfy://a-topic-that-only-you-know"]
"""


def starter_text(caps: Sequence[CapSuggestion], are_on: bool) -> str:
    """Remarks start with `##`, so that they stay remarks when every `# ` is removed."""
    tables = []
    for cap in caps:
        remark, *lines = cap_toml(cap)
        settings = lines if are_on else [f"# {line}" for line in lines]
        tables.append("\n".join([f"#{remark}", *settings, ""]))
    return "\n".join([HEAD, *(tables or [EXAMPLE_CAP]), TAIL])


def write_starter(
    path: Path, caps: Sequence[CapSuggestion], are_on: bool, socket: str | None
) -> Iterator[str]:
    if os.path.lexists(path):
        yield f"{path} has appeared meanwhile, and is left as it is."
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, starter_text(caps, are_on).encode())
    yield f"Wrote {path}, with {'the caps on' if are_on else 'every setting commented out'}."
    if are_on:
        # A daemon that is not running reads it as it starts, and `doctor` tells of any other.
        with contextlib.suppress(SkilldError), Connection(socket, PATIENCE_SECONDS) as daemon:
            daemon.call("reload")
