"""Runs every check that needs no daemon."""

from pathlib import Path

from skilld.checks import hosts, policy
from skilld.checks.names import Names
from skilld.checks.notify import Notify
from skilld.config import Config
from skilld.protocol.checkup import Finding


class Checker:
    """Remembers what was slow to learn, for the next run. For one thread at a time."""

    def __init__(self, socket: str, state: Path) -> None:
        self.names = Names(state)
        self._socket, self._state, self._notify = socket, state, Notify()

    def of_hosts(self) -> list[Finding]:
        return list(dict.fromkeys(hosts.findings(self._socket, self._state)))

    def of_config(self, config: Config) -> list[Finding]:
        found = [*policy.findings(config, self.names), *self._notify.findings(config.notify)]
        if config.mode == "observe":
            message = "The mode is `observe`, so nothing is stopped or made to wait."
            remedy = 'To enforce the policy, set mode = "enforce" and run `skilld reload`.'
            found.append(Finding("observe", "warning", message, remedy))
        return found

    def close(self) -> None:
        self.names.feed.close()
