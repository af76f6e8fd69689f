"""What the tests of the released adapters share."""

from tests.hosts.hermes.scripts import assert_ledger_adds_up
from tests.support.metrics import scraped


def assert_all_was_governed(sandbox, model):
    """An adapter goes on when a request is refused, so only the daemon can say that none was."""
    errors = scraped(sandbox).select("skilld_request_errors_total")
    assert [sample.labels for sample in errors if sample.value] == []
    assert_ledger_adds_up(sandbox, model)
