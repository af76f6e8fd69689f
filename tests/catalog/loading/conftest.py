import pytest

from skilld.catalog.library import Library
from skilld.catalog.loading.activation import activate
from skilld.catalog.loading.lane import Lane
from skilld.catalog.loading.snapshot import Snapshot
from skilld.config.file import parse_config
from skilld.hosts import rulebook
from tests.support.daemon import write_skill


class Conversation:
    """One lane on a library, with a new snapshot for each plan."""

    def __init__(self, library):
        self.library = library
        self.lane = None
        self.configure("")

    def configure(self, text):
        self.config = parse_config(text.encode(), "skilld.toml")

    def skill(self, name, frontmatter="", tokens=10, **parts):
        return write_skill(self.library, name, frontmatter, body="x" * 4 * tokens, **parts)

    def plan(self, prompt=None, transport=None, tools=None, loaded=None):
        snapshot = Snapshot(
            Library(self.config, [self.library], rules=rulebook()).catalog("default")
        )
        self.lane = self.lane or Lane(snapshot)
        self.lane.snapshot = snapshot
        self.lane.describe(transport, tools)
        self.latest = self.lane.plan(self.config, prompt, loaded)
        return {entry.name: (entry.load, entry.reason) for entry in self.latest.skills}

    def names(self, load):
        return [entry.name for entry in self.latest.skills if entry.load == load]

    def activate(self, name, explicit=False):
        return activate(self.lane, name, explicit, self.config)


@pytest.fixture
def chat(library):
    return Conversation(library)
