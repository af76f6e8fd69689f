"""The caps that a first configuration takes from the ledger."""

from pathlib import Path

from skilld.config import Config
from skilld.history.run_trees import read_trees
from skilld.history.suggest import CapSuggestion, suggest
from skilld.hosts import host_of_lane, read_lane
from skilld.ledger.reader import Skipped
from skilld.report.owners import Owners
from skilld.report.query import Query
from skilld.report.repricing import Repricer


def suggest_caps(state: Path, config: Config) -> list[CapSuggestion]:
    """Those that `skilld suggest` prints. `suggest_text.cap_toml` writes each as a table."""
    query = Query(owners=Owners(read_lane, host_of_lane), repricer=Repricer(state, config.prices))
    with read_trees(state, query, Skipped()) as trees:
        return suggest(trees, config.timezone).caps
