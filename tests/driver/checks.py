"""What the daemon's answers and ledger must agree with: the books that a client could keep."""

import itertools
from collections import Counter
from dataclasses import dataclass, field


class FindingError(AssertionError):
    """The daemon broke a promise."""


def require(holds, finding):
    if not holds:
        raise FindingError(finding)


@dataclass
class Run:
    id: str
    detached: bool = False
    # Paths that it was told it has, and has not asked to release.
    granted: set[str] = field(default_factory=set)
    releases: int = 0


class Books:
    """An account is a run, the lane of a `record`, an imported line, or the job of a turn."""

    def __init__(self):
        self.runs = {}
        self.tokens = Counter()
        self.owed_a_line = set()
        self.may_have_a_line = set()
        # Skills pasted together split their spend, so only their sum is known.
        self.pasted = set()
        # A turn has as many runs as the daemon sees fit, so it is known by a job of its own.
        self.jobs = set()

    def check_locks(self, status, granted):
        """`granted` was told before `status` was asked. A live run has kept what it was given."""
        rows = {row["run"]: row for row in status["runs"]}
        held = [(row["run"], path) for row in rows.values() for path in row["holds"]]
        held += [(run.id, p) for run, p in granted if run.id in rows and p in run.granted]
        for (outer, a), (inner, b) in itertools.permutations(set(held), 2):
            if f"{b}/".startswith(f"{a}/"):
                is_shared = self._waits(outer, inner, rows) or self._waits(inner, outer, rows)
                require(is_shared, f"Locks do not exclude: {outer} has {a}, and {inner} has {b}.")

    def check_ledger(self, kept, removed):
        """`removed` were in files that the driver deleted. The daemon may write them again."""
        twice = [run for run, count in Counter(line["run"] for line in kept).items() if count > 1]
        require(not twice, f"Runs have two lines: {twice[:5]}")
        lines, tokens, shown = Counter(), Counter(), {}
        for line in {line["run"]: line for line in (*removed, *kept)}.values():
            if line.get("job") in self.jobs:
                tokens[line["job"]] += line["tokens"]
                continue
            source = line.get("source")
            account = line[{"late": "parent", "spool": "lane"}.get(source, "run")]
            lines[account] += source != "late"
            shown[account] = line
            if source != "import":
                tokens[account] += line["tokens"]
        for what, accounts in {
            "no line": [account for account in self.owed_a_line if not lines[account]],
            "two lines": [account for account, count in lines.items() if count > 1],
            "a line, and were never admitted": [
                *{*lines} - self.owed_a_line - self.may_have_a_line
            ],
        }.items():
            first = [shown.get(account, account) for account in accounts[:3]]
            require(not accounts, f"{len(accounts)} runs have {what}: {first}")
        charged, written = self._pooled(self.tokens), self._pooled(tokens)
        wrong = {a: (charged[a], written[a]) for a in charged + written if charged[a] != written[a]}
        require(not wrong, f"Tokens do not add up (charged, written): {[*wrong.items()][:5]}")

    def _pooled(self, tokens):
        pooled = Counter()
        for account, count in tokens.items():
            pooled["pasted" if account in self.pasted else account] += count
        return pooled

    def _waits(self, ancestor, run, rows):
        """Whether it is the run, or waits for it, and so shares its locks."""
        while run != ancestor:
            if run not in rows or (run in self.runs and self.runs[run].detached):
                return False
            run = rows[run]["parent"]
        return True
