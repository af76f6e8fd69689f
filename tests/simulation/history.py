"""One random history. The seed picks the configuration and the faults as well as the requests."""

import random
from collections import Counter

import msgspec
from msgspec import structs

from skilld.config import Config
from skilld.kernel import events as e
from skilld.kernel import views
from skilld.model import Answer, Budget, Manifest, PauseRule, Spend
from tests.simulation.agents import Agents
from tests.simulation.invariants import check_empty
from tests.simulation.machine import Machine

PATHS = ("/a", "/a/x", "/a/y", "/ab", "/b", "/c")
LANES = ("one", "two", "three")
YEAR_MS = 365 * 24 * 3600 * 1000
# Each must be reached somewhere in a few hundred histories, or the simulation proves too little.
RARE_PATHS = (
    *("deadlocks", "overdrafts", "lost", "preemptions", "deferrals", "crashes", "repeats", "reads"),
    *("reserved", "late", "budget_exceeded", "cap_exceeded", "cycle", "loop", "queue_timeout"),
    *("lock_held_too_long", "killed", "provider", "missed_turns"),
    *("refuse", "wrap_up", "over", "rounds", "stale", "spool"),
    *("paused", "held", "quota", "overlap"),
)


class History:
    def __init__(self, seed):
        self.random = random.Random(seed)
        # Each theme leaves out what would end runs before they reach its own rare paths.
        self.theme = self.random.choice(("locks", "slots", "money", "providers", "everything"))
        self.mode = "observe" if self.chance(0.05) else "enforce"
        # With slices this small, requests keep arriving while the kernel is behind.
        self.machine = Machine(self.config(), 1 + seed % 8 // 4 if seed % 4 == 3 else None)
        self.skills = {name: self.manifest() for name in "ABCDEF"}
        self.keyed = []
        self.known = []
        self.reached = Counter()
        self.trace = []
        faults = self.random.choice((0, 1, 1, 3))
        self.actions = {
            self.admit_root: 12,
            self.admit_child: 22,
            self.checkpoint: 6 if self.theme == "locks" else 26,
            self.charge: 8,
            self.acquire: {"locks": 18, "everything": 6}.get(self.theme, 0),
            self.release: 3,
            self.finish: 8,
            self.steer: 2,
            self.wait: 10 if self.theme == "slots" else 4,
            self.repeat: 2 * faults,
            self.lose: faults,
            self.leap: faults / 2,
            self.crash: faults,
            self.reconfigure: faults / 2,
        }
        self.agents = Agents(self)
        self.actions |= self.agents.actions(self.random.choice((0, 0, 1, 4)), faults)

    def play(self):
        steps = self.random.randint(10, 70)
        for action in self.random.choices(list(self.actions), self.actions.values(), k=steps):
            action()
        views.status(self.machine.board)
        self.wind_down()
        lines = self.machine.audit.lines.values()
        self.reached.update(line.reason for line in lines if line.reason)
        self.reached.update(line.source for line in lines)
        return self.reached + self.machine.counts

    def wind_down(self):
        """No faults and no time: only honest finishing may free what others wait for."""
        self.send(e.Resume(PauseRule()))
        self.send(e.Quota("acme", "5h", 0, 0))
        self.machine.catch_up()
        self.agents.wind_down()
        while True:
            self.machine.catch_up()
            if not (live := self.live()):
                break
            able = [run for run in live if run.state == "running"]
            if held := [run for run in live if run.parked == "held"]:
                self.send(e.Kill(held[0].id))
                continue
            assert able, "runs are stuck"
            self.send(e.Finish(self.random.choice(able).id))
        self.machine.advance(YEAR_MS)
        self.machine.catch_up()
        check_empty(self.machine.board)

    def has(self, theme):
        return self.theme in (theme, "everything")

    def chance(self, probability):
        return self.random.random() < probability

    def sometimes(self, probability, *choices):
        return self.random.choice(choices) if self.chance(probability) else None

    def config(self):
        pick = self.random.choice
        cap = {"name": "cap", "per": "day", "max_tokens": pick((150, 300, 600))}
        cap |= pick(({}, {"origin": "cron"}, {"each": "skill"}, {"model": "large"}))
        cap |= pick(({}, {}, {}, {}, {"max_model_calls": 4}, {"action": "warn"}))
        job = {"overlap": pick(("allow", "skip")), "pause_after_failures": pick((1, 9))}
        settings = {
            "mode": self.mode,
            "slots": None if self.theme in ("money", "providers") else pick((None, 1, 1, 2, 3)),
            "lease_seconds": pick((60, 600, 6000)),
            "stop_grace_seconds": pick((0, 30, 300)),
            "max_queue_seconds": pick((100, 1800)),
            "max_lock_hold_seconds": self.sometimes(0.2, 20),
            "max_depth": pick((2, 8)),
            "max_descendants": pick((5, 256, 256)),
            "max_repeats": pick((2, None)),
            "loops": {"max_calls_without_progress": pick((2, 30))},
            "jobs": {"*": job | {"budget": {"max_tokens": 200} if self.has("money") else {}}},
            "origins": {"cron": {"on_budget": pick(("stop", "hold")), "hold_seconds": 40}},
            "quota_reserves": [{"origin": "cron", "above_percent": 70}],
            "caps": [cap] if self.has("money") and self.chance(0.7) else [],
            "provider_limits": self.provider_limits() if self.has("providers") else [],
        }
        return msgspec.convert(settings, Config)

    def provider_limits(self):
        """Always the same names, so that the audit's own log of a limit's calls stays true."""
        return [
            {
                "name": name,
                "model": model,
                "max_in_flight": self.sometimes(0.6, 1, 2),
                "max_requests_per_minute": self.sometimes(0.4, 1, 3),
                "max_tokens_per_minute": self.sometimes(0.3, 100, 300),
            }
            for name, model in (("account", None), ("large", "large"))
        ]

    def manifest(self):
        budget = Budget(
            max_tokens=self.sometimes(0.3, 0, 100, 300),
            max_tool_calls=self.sometimes(0.2, 0, 2),
            max_model_calls=self.sometimes(0.1, 1, 3),
            max_wall_seconds=self.sometimes(0.15, 0, 25),
        )
        manifest = Manifest(
            priority=self.sometimes(0.7, 10, 30, 50, 70, 90),
            budget=budget if self.has("money") else Budget(),
            writes_to=self.paths(self.random.choice((0, 1, 1, 2)) * self.has("locks")),
            depends_on=tuple(self.random.sample("ABCDEF", self.random.choice((0, 0, 2)))),
        )
        return structs.replace(manifest, advisory=manifest.writes_to[1:])

    def paths(self, count):
        return tuple(self.random.sample(PATHS, count))

    def live(self):
        return [run for run in self.machine.board.runs.values() if run.state != "done"]

    def some_run(self):
        """Mostly one that may speak; sometimes any, as a confused or late client would name."""
        running = [run.id for run in self.machine.board.runners]
        return self.random.choice(running if running and self.chance(0.8) else self.known or ["?"])

    def send(self, event):
        self.trace.append(f"{self.machine.now_ms:>9} {event}")
        try:
            answer = self.machine.send(event)
        except e.UnknownRunError:
            self.machine.send(e.Tick())
            return None
        self.trace.append(f"          -> {answer}")
        if isinstance(answer, Answer):
            self.reached["reads"] += answer.read
            if answer.reason in ("reserved", "provider", "paused", "held", "quota"):
                self.reached[answer.reason] += 1
            if getattr(event, "key", None) and answer.verdict != "wait":
                self.keyed.append((self.machine.board.now_ms, event))
        return answer

    def key(self):
        return self.sometimes(0.5, f"k{len(self.trace)}")

    def admit(self, **relations):
        skill = self.sometimes(0.85, *self.skills)
        manifest = self.skills.get(skill, Manifest())
        if answer := self.send(e.Admit(skill, manifest, key=self.key(), **relations)):
            self.known = [*self.known[-11:], answer.run]

    def admit_root(self):
        origin = self.random.choice(("interactive", "cron", "background"))
        self.admit(origin=origin, lane=self.sometimes(0.4, *LANES), job=self.sometimes(0.2, "job"))

    def admit_child(self):
        parent, kind = self.some_run(), self.random.random()
        if kind < 0.25:
            self.admit(parent=parent, follows=True, load=True)
        elif kind < 0.4:
            self.admit(parent=parent, follows=True, pasted_tokens=20)
        else:
            lane = self.sometimes(0.4, *LANES, f"own{len(self.trace)}")
            self.admit(parent=parent, lane=lane, detached=self.chance(0.2))

    def checkpoint(self):
        sizes = [{"tokens": tokens, "billed_tokens": tokens} for tokens in (0, 60, 140)]
        reserve = self.sometimes(0.8 if self.theme in ("providers", "money") else 0.45, *sizes)
        is_tool, model = not reserve and self.chance(0.7), self.sometimes(0.4, "large")
        self.send(e.Checkpoint(self.some_run(), is_tool, reserve, self.key(), "acme", model))

    def charge(self):
        amount = self.random.choice((0, 25, 100, 170))
        call = self.random.choice(
            (
                e.Call(Spend(amount)),
                e.Call(Spend(input_tokens=amount, output_tokens=7), False, True, "m"),
                None,
            )
        )
        result = None if call else e.Result("same", self.sometimes(0.5, "same"))
        self.send(e.Charge(self.some_run(), call, result, self.key(), self.sometimes(0.1, 5000)))

    def acquire(self):
        self.send(e.Acquire(self.some_run(), self.paths(self.random.choice((1, 1, 2)))))

    def release(self):
        self.send(e.Release(self.some_run(), self.paths(3)))

    def finish(self):
        self.send(e.Finish(self.some_run(), partial=self.sometimes(0.3, "so far")))

    def steer(self):
        run = self.some_run()
        choices = (
            e.Kill(run),
            e.Renice(run, self.random.choice((0, 60, 100))),
            e.Extend(run, {"tokens": 50, "wall_ms": 5000}),
            e.Renew(run, self.chance(0.7)),
            self.random.choice((e.Pin(run, 1), e.Pin(run, 1), e.PassOver())),
            self.random.choice((e.Pause, e.Resume))(PauseRule(self.sometimes(0.8, "cron"))),
            e.Quota("acme", "5h", self.random.choice((10, 90, 90)), 20_000),
        )
        self.send(self.random.choice(choices))

    def wait(self):
        self.pass_time(self.random.choice((1, 1000, 12_000, 31_000)))

    def leap(self):
        self.pass_time(self.random.choice((0, 130_000, 2_000_000)))
        self.machine.turn_calendar(self.random.choice((-1, 1, 1, 40)))

    def pass_time(self, ms):
        self.trace.append(f"{ms} ms pass")
        self.machine.advance(ms)
        waiters = self.machine.board.provider_waiters
        self.reached["missed_turns"] += any(run.asking.missed_turn for run in waiters)

    def repeat(self):
        recent = [event for at_ms, event in self.keyed if self.machine.now_ms - at_ms < 600_000]
        if not recent:
            return
        self.machine.advance(0)
        self.machine.catch_up()
        event, spent = self.random.choice(recent), msgspec.json.encode(self.machine.audit.spent)
        before = (self.machine.board.serial, [(run.id, run.state) for run in self.live()])
        was_stopped = isinstance(event, e.Checkpoint) and event.run in self.machine.audit.stopped
        self.send(event)
        after = (self.machine.board.serial, [(run.id, run.state) for run in self.live()])
        is_poll = isinstance(event, e.Checkpoint) and not (event.tool or event.reserve)
        assert before == after or (is_poll and not was_stopped), "a repeat took effect"
        assert spent == msgspec.json.encode(self.machine.audit.spent), "a repeat was counted"
        self.reached["repeats"] += 1

    def lose(self):
        self.send(e.Lose(self.some_run()))

    def crash(self):
        self.trace.append("crash")
        self.reached["crashes"] += 1
        self.machine.crash()
        # The clock went back to the last commit, which no client can tell.
        self.keyed = [(min(at_ms, self.machine.now_ms), event) for at_ms, event in self.keyed]
        self.agents.sent = [(min(at, self.machine.now_ms), event) for at, event in self.agents.sent]

    def reconfigure(self):
        self.send(e.Configure(self.config()))
        self.machine.advance(0)


def play(seed):
    """The rare paths that the history reached. A failure carries its seed and its last steps."""
    history = History(seed)
    try:
        return history.play()
    except Exception as error:
        error.add_note("\n".join([*history.trace[-40:], f"Seed {seed}."]))
        raise
