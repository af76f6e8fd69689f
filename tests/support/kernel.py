"""Drives the kernel in the protocol's words, with every invariant checked after each step."""

import tomllib

import msgspec

from skilld.config import Config
from skilld.daemon.clock import windows_at
from skilld.kernel import events as e
from skilld.kernel import views
from skilld.model import Budget, Manifest, Spend
from tests.simulation.machine import Machine


def settings(toml):
    # A test that is not about leases should not have to renew them.
    return msgspec.convert({"lease_seconds": 10**6, **tomllib.loads(toml)}, Config)


class Stage(Machine):
    def __init__(self, toml="", slice_size=None):
        super().__init__(settings(toml), slice_size)

    def admit(self, skill, priority=None, writes_to=(), depends_on=(), **rest):
        budget = Budget(**{name: rest.pop(name) for name in list(rest) if name.startswith("max_")})
        manifest = Manifest(priority, None, budget, tuple(writes_to), tuple(depends_on))
        return self.send(e.Admit(skill, manifest, **rest))

    def start(self, skill, **options):
        answer = self.admit(skill, **options)
        assert answer.verdict == "go", answer
        return answer.run

    def queue(self, skill, **options):
        answer = self.admit(skill, **options)
        assert answer.verdict == "wait", answer
        return answer.run

    def load(self, skill, top, **options):
        return self.admit(skill, parent=top, follows=True, load=True, **options)

    def poll(self, run):
        return self.send(e.Checkpoint(run))

    def tool(self, run, **options):
        return self.send(e.Checkpoint(run, tool=True, **options))

    def reserve(self, run, tokens=0):
        return self.send(e.Checkpoint(run, reserve={"tokens": tokens}))

    def charge(self, run, tokens, **options):
        return self.send(e.Charge(run, e.Call(Spend(tokens)), **options))

    def call_model(self, run, prompt, output):
        spend = Spend(input_tokens=prompt, output_tokens=output)
        return self.send(e.Charge(run, e.Call(spend, counted=False, has_usage=True)))

    def acquire(self, run, *paths):
        return self.send(e.Acquire(run, paths))

    def release(self, run, *paths):
        return self.send(e.Release(run, paths))

    def finish(self, run, **options):
        self.send(e.Finish(run, **options))
        return self.line(run)

    def line(self, run):
        return self.audit.lines.get(run)

    def row(self, run):
        return views.run_status(self.board, self.board.runs[run])

    def states(self, *runs):
        return [getattr(self.board.runs.get(run), "state", "done") for run in runs]

    def told(self, event):
        return [f for f in self.effects if isinstance(f, e.Alert) and f.event == event]

    def set_time(self, unix_seconds):
        """Turn the caps' calendar as the daemon would."""
        self.send(windows_at(unix_seconds, self.board.config).calendar)

    def alerts(self):
        return [effect.event for effect in self.effects if isinstance(effect, e.Alert)]
