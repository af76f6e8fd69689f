"""The pane that tells one run's story, as `skilld why` does."""

import asyncio
from contextlib import suppress

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from skilld.cli.live.remote import Remote
from skilld.cli.live.roots import EndedRow
from skilld.cli.live.snapshot import blockers
from skilld.cli.live.story import Story, tell
from skilld.cli.top.feed import Frame
from skilld.cli.top.tones import STYLES
from skilld.errors import SkilldError
from skilld.protocol.status import Explanation


class Detail(VerticalScroll):
    """
    Attributes:
        run_id: stays when the run ends, so that the operator sees how. None while closed.
    """

    BORDER_TITLE = "Why"
    BORDER_SUBTITLE = "Tab to scroll, Esc closes"

    def __init__(self, socket: str) -> None:
        super().__init__()
        self.run_id: str | None = None
        self._socket = socket
        self._is_asking = False
        self._headline, self._facts = Static(id="headline"), Static()

    def compose(self) -> ComposeResult:
        yield self._headline
        yield self._facts

    def renew(self, frame: Frame) -> None:
        if self.run_id is not None and not self._is_asking:
            self._is_asking = True
            self.run_worker(self._ask(frame))

    async def _ask(self, frame: Frame) -> None:
        asked, found = None, None
        # The cursor may move on while the daemon is asked.
        while self.run_id not in (asked, None):
            asked = self.run_id
            found = await asyncio.to_thread(self._explain, asked, frame)
        self._is_asking = False
        if found is None:
            self._show(Story("The daemon cannot tell of this run just now.", []))
        elif found.live:
            entry = frame.snapshot.entries.get(found.live.run)
            behind = blockers(found.live, frame.snapshot.get)
            self._show(tell(found, behind, whole=entry.spent if entry else None))
        elif found.record:
            row = EndedRow(found.record, frame.summary.below_endings.get(found.record.run))
            self._show(tell(found, whole=row.spent))

    def _explain(self, run_id: str, frame: Frame) -> Explanation | None:
        with suppress(SkilldError), Remote(self._socket) as remote:
            if found := remote.explain(run_id):
                return found
        records = (record for record in frame.summary.endings if record.run == run_id)
        return next((Explanation([], record=record) for record in records), None)

    def _show(self, story: Story) -> None:
        facts = Table.grid(padding=(0, 2))
        facts.add_column(style=STYLES["heading"], no_wrap=True, min_width=8)
        facts.add_column(overflow="fold")
        for label, text in story.facts:
            facts.add_row(Text(label), Text(text))
        self._headline.update(Text(story.headline))
        self._facts.update(facts)
