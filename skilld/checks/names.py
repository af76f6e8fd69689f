"""The names that work has had or can have, against which the policy's filters are held."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Final

from skilld.checks.hosts import present
from skilld.errors import SkilldError
from skilld.hosts import HOSTS, host_of_lane
from skilld.ledger.feed import Feed
from skilld.model import DEFAULT_PROFILE

FIELDS: Final = ("profile", "host", "job", "skill", "project", "provider", "model")


class Names:
    """
    Attributes:
        known: for each of `FIELDS`, its values.
        hosts_of: for each profile, the hosts that have it.
    """

    def __init__(self, state: Path) -> None:
        self.known: dict[str, set[str]] = {field: set() for field in FIELDS}
        self.known["profile"].add(DEFAULT_PROFILE)
        self.known["host"].update(HOSTS)
        self.hosts_of: defaultdict[str, set[str]] = defaultdict(set)
        self.feed = Feed(state)

    def note(self, work: Iterable[object]) -> None:
        """Takes ledger lines, runs, or anything else that has some of `FIELDS`."""
        for each in work:
            for field, known in self.known.items():
                if name := getattr(each, field, None):
                    known.add(name)
            self.known["model"].update(getattr(each, "models", None) or ())
            if host := getattr(each, "host", None) or host_of_lane(getattr(each, "lane", None)):
                self.hosts_of[getattr(each, "profile", DEFAULT_PROFILE)].add(host)

    def read_hosts(self) -> None:
        for host in present():
            for profile in host.setup.profiles():
                self.known["profile"].add(profile)
                self.hosts_of[profile].add(host.name)
                with suppress(SkilldError, KeyError):  # `context` reports a bad file of jobs.
                    self.known["job"].update(job.name for job in host.skills.jobs(profile))

    def read_ledger(self) -> None:
        with suppress(SkilldError):  # The daemon and `status` report that themselves.
            self.note(self.feed.unread())
