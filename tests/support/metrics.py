"""Reads the daemon's metrics page."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support.daemon import eventually


class Samples:
    def __init__(self, text):
        families = text_string_to_metric_families(text)
        self.all = [sample for family in families for sample in family.samples]

    def select(self, name, **labels):
        return [s for s in self.all if s.name == name and labels.items() <= s.labels.items()]

    def total(self, name, **labels):
        """The sum of the series that match, of which there must be one at least."""
        found = self.select(name, **labels)
        assert found, f"no {name}{labels}"
        return sum(sample.value for sample in found)


def scraped(sandbox):
    return Samples(sandbox.scrape())


def await_requests(sandbox, method, count):
    """Until the daemon has served that many more, which shows that a client is still asking.

    With `method` `None`, requests of every method count.
    """
    labels = {"method": method} if method else {}

    def served():
        found = scraped(sandbox).select("skilld_request_duration_seconds_count", **labels)
        return sum(sample.value for sample in found)

    before = served()
    eventually(lambda: served() >= before + count)
