"""The driver's loop: requests, with reloads, restarts and faults among them, and then the audit."""

import contextlib
import itertools
import random
import shutil
import signal
import time
from collections import Counter, defaultdict

from tests.driver import configs, faults, moves, turn_moves
from tests.driver.checks import FindingError, require
from tests.driver.machine import Machine
from tests.support.daemon import PATIENCE_SECONDS, scratch_sandbox
from tests.support.redis import RedisServer

RELOADS_PER_RESTART = 5
FAULTS_PER_RESTART = 2
# Requests are sent until this many are unanswered, so a daemon is killed in the midst of some.
MAX_UNANSWERED = 24


def drive(
    requests, restarts, seed, *, fleet, keep=None, prepare=None, patience_seconds=PATIENCE_SECONDS
):
    """Returns how often each method answered and each mishap befell, or raises `FindingError`.

    Args:
        keep: a folder for the machines' logs and state after a finding.
        prepare: given each sandbox before its daemon first starts.
    """
    with contextlib.ExitStack() as stack:
        machines = []
        for _ in range(2 if fleet else 1):
            machine = Machine(stack.enter_context(scratch_sandbox()), patience_seconds)
            machines.append(stack.enter_context(contextlib.closing(machine)))
            if prepare:
                prepare(machine.sandbox)
        redis = stack.enter_context(RedisServer(machines[0].sandbox.folder)) if fleet else None
        try:
            return Drive(machines, redis, seed).run(requests, restarts)
        except FindingError as finding:
            logs = [machine.sandbox.log.read_text()[-3000:] for machine in machines]
            for number, machine in enumerate(machines if keep else ()):
                sockets = shutil.ignore_patterns("*.sock", "loop")
                shutil.copytree(
                    machine.sandbox.folder,
                    f"{keep}/{seed}-{number}",
                    ignore=sockets,
                    dirs_exist_ok=True,
                )
            raise FindingError("\n\nThe log ends:\n".join([str(finding), *logs])) from finding


class Drive:
    def __init__(self, machines, redis, seed):
        self.machines, self.redis = machines, redis
        # Apart, so that the order of replies cannot change the configurations and faults.
        self.fate, self.dice = random.Random(seed), random.Random(f"requests {seed}")
        self.signals = itertools.cycle((signal.SIGKILL, signal.SIGTERM))
        self.counts = Counter()

    def run(self, requests, restarts):
        began = time.time()
        for machine in self.machines:
            (machine.sandbox.home / "loop").symlink_to("loop")
            for name, frontmatter in moves.SKILLS.items():
                machine.sandbox.skill(name, frontmatter)
            machine.start(self._config(self._fleet_table()))
        mishaps = self._schedule(requests, restarts)
        for step in range(requests):
            machine = self.dice.choice(self.machines)
            machine.send(*moves.next_request(machine, self.dice))
            for mishap in mishaps.get(step, ()):
                target = (
                    self.redis if mishap in faults.OF_REDIS else self.fate.choice(self.machines)
                )
                mishap(target, random.Random(self.fate.random()))
                self.counts[mishap.__name__] += 1
            machine.settle(leaving=MAX_UNANSWERED)
        self._audit(began)
        return sum((machine.answered for machine in self.machines), self.counts)

    def reload(self, machine, _):
        machine.reload(self._config(machine.config.get("fleet")))

    def restart(self, machine, _):
        how = next(self.signals)
        if how == signal.SIGKILL:
            # Until it has been written again, what a removed journal held is only in memory.
            journal = machine.sandbox.state / faults.JOURNAL
            machine.until(journal.exists, "A removed journal was not written again.")
        machine.stop(how)
        _check_log(machine)
        machine.start(self._config(self._fleet_table()))

    def _schedule(self, requests, restarts):
        """Every kind of fault comes once before any comes twice."""
        kinds = itertools.cycle(faults.OF_MACHINE + (faults.OF_REDIS if self.redis else ()))
        mishaps = defaultdict(list)
        for mishap in (
            *[self.restart] * restarts,
            *[self.reload] * (RELOADS_PER_RESTART * restarts),
            *itertools.islice(kinds, FAULTS_PER_RESTART * restarts),
        ):
            mishaps[self.fate.randrange(requests)].append(mishap)
        return mishaps

    def _fleet_table(self):
        """A daemon that is alone has at times a fleet that it cannot reach."""
        if self.redis:
            return configs.fleet_table(self.fate, self.redis.url)
        absent = f"unix://{self.machines[0].sandbox.folder}/absent.sock"
        return self.fate.choice((None, configs.fleet_table(self.fate, absent)))

    def _config(self, fleet_table):
        return configs.random_config(self.fate, fleet_table, "fleet" if self.redis else "local")

    def _audit(self, began):
        for machine in self.machines:
            self._finish_all(machine)
        charged = sum(machine.books.tokens.total() for machine in self.machines)
        # The cap starts afresh each month, which comes up to 14 hours from UTC's.
        if time.gmtime(began - 14 * 3600).tm_mon == time.gmtime(time.time() + 14 * 3600).tm_mon:
            for machine in self.machines:
                _check_cap(machine, charged)
        for machine in self.machines:
            machine.stop(signal.SIGTERM)
            _check_log(machine)
            lines = faults.ledger_lines(machine.sandbox.state)
            machine.books.check_ledger(lines, machine.removed_lines)

    def _finish_all(self, machine):
        machine.settle()
        while machine.turns:
            machine.send("turn.end", turn_moves.end(machine, self.dice))
        while machine.live:
            machine.send("finish", moves.finish(machine, self.dice))
        machine.settle()
        require(not machine.call("status")["runs"], "A run is live that nobody was told of.")
        spool = machine.sandbox.state / "spool"
        machine.until(
            lambda: not machine.call("hello")["problems"] and not [*spool.glob("*.jsonl")],
            "The daemon still has a problem, or has not read its spool.",
        )


def _check_cap(machine, charged):
    def spent():
        return machine.call("caps")["caps"][0]["spent"]["tokens"]

    finding = f"Tokens do not add up: {charged} were charged, and the cap had counted {spent()}."
    machine.until(lambda: spent() == charged, finding)


def _check_log(machine):
    """A fault that the daemon survived is still a fault."""
    before, found, after = machine.sandbox.log.read_text().partition("Traceback")
    require(not found, f"The log has a fault: {before[-200:]}{found}{after[:3000]}")
