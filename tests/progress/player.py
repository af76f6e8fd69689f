"""Plays a scenario as a model and its host would. `scenarios.json` describes the steps."""

import contextlib
import json
import subprocess
from itertools import count, product
from pathlib import Path
from string import ascii_lowercase

from skilld.client.hashes import tool_hashes

SCENARIOS = json.loads(Path(__file__).with_name("scenarios.json").read_text())["scenarios"]
USAGE = {"input_tokens": 100, "output_tokens": 10}


class Halted(Exception):
    """The turn was stopped, or the scenario has had all the model calls that it may."""


class Shell:
    """One for a whole scenario, since a process for each command would take most of the time."""

    def __init__(self, folder):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(["sh"], cwd=folder, text=True, **pipes)

    def run(self, command):
        """Its output, and whether it failed."""
        print(f"sleep() {{ :; }}; {command}\necho status $?", file=self.process.stdin, flush=True)
        output = ""
        while not (line := self.process.stdout.readline()).startswith("status "):
            output += line
        return output, line != "status 0\n"

    def close(self):
        self.process.communicate()


class Player:
    """`begin(lane, parent)` gives a turn: the client's, or one that speaks the run methods."""

    def __init__(self, scenario, begin, shell):
        self.scenario, self.begin, self.shell = scenario, begin, shell
        self.model_calls = 0
        self.refusals = []
        self.warnings = []
        self.lanes = count()
        self.words = map("".join, product(ascii_lowercase, repeat=3))

    def play(self):
        """Returns whether the scenario got to its end."""
        self.turn = self.begin(self.scenario["id"], None)
        for skill in self.scenario.get("pasted", ()):
            self.turn.paste(skill)
        try:
            self.steps(self.turn, self.scenario["steps"], {"w": "last"})
            self.call_model(self.turn)
        except Halted:
            return False
        finally:
            self.turn.end()
        return True

    def steps(self, turn, steps, names):
        is_main = turn is self.turn
        for kind, *given in steps:
            turn = self.turn if is_main else turn
            given = [part.format(**names) if isinstance(part, str) else part for part in given]
            getattr(self, kind)(turn, names, *given)

    def repeat(self, turn, names, times, steps):
        is_main = turn is self.turn
        for number in range(1, times + 1):
            self.steps(self.turn if is_main else turn, steps, {"i": number, "w": next(self.words)})

    def every(self, turn, names, nth, steps):
        if names["i"] % nth == 0:
            self.steps(turn, steps, names)

    def sh(self, turn, _, command, options=None):
        self.call_tool(turn, "shell")
        output, failed = self.shell.run(command)
        duration_ms = (options or {}).get("takes_s", 0) * 1000
        turn.after_tool("shell", command, output, failed=failed, duration_ms=duration_ms)

    def read(self, turn, _, file):
        self.call_tool(turn, "read")
        turn.after_tool("read", file, "Unchanged notes.")

    def script_calls(self, turn, _, times, command):
        self.call_tool(turn, "script")
        for _ in range(times):
            self.heed(turn.before_tool("shell"))
            turn.after_tool("shell", command, self.shell.run(command)[0])
        turn.after_tool("script", command, "Done.")

    def load(self, turn, names, skill, argument=None, fork=None):
        self.call_tool(turn, "skill", load=skill)
        if fork is not None:
            self.delegate(turn, fork, names)
            turn.skill_done()
            turn.after_tool("skill", [skill, argument], "Done.")

    def skill_done(self, turn, _):
        self.call_model(turn)
        turn.skill_done()

    def agent(self, turn, names, goal, steps):
        self.call_tool(turn, "agent")
        turn.after_tool("agent", goal, self.delegate(turn, steps, names))

    def recurse(self, turn, names, goal):
        self.agent(turn, names, goal, [["recurse", goal]])

    def reply(self, turn, _):
        self.call_model(turn)
        if self.scenario["continued_by"] != "stop_hook":
            turn.end()
            self.turn = self.begin(self.scenario["id"], None)

    def compact(self, turn, _):
        """The host's own affair: the daemon sees only the loads that follow."""

    def delegate(self, turn, steps, names):
        subagent = self.begin(f"{self.scenario['id']}/{next(self.lanes)}", turn)
        with contextlib.suppress(Halted):
            self.steps(subagent, steps, names)
            self.call_model(subagent)
        subagent.end()
        return "Here is my report."

    def call_model(self, turn):
        if self.model_calls > self.scenario.get("within_model_calls", 1000):
            raise Halted
        decision = turn.before_model()
        if decision.verdict != "stop":
            self.model_calls += 1
            turn.after_model(USAGE)
        self.warnings += [decision.text] * bool(decision.verdict == "go" and decision.text)
        self.heed(decision)

    def call_tool(self, turn, tool, **load):
        self.call_model(turn)
        self.heed(turn.before_tool(tool, **load))

    def heed(self, decision):
        if decision.verdict != "go":
            self.refusals.append(decision.reason)
        if decision.verdict in ("stop", "wrap_up"):
            raise Halted


class Answer:
    def __init__(self, verdict, reason=None, warning="", **_):
        self.verdict, self.reason, self.text = verdict, reason, warning


class Runs:
    """A turn as a program keeps it that has only `admit`, `checkpoint`, `charge` and `finish`."""

    def __init__(self, wire, lane, parent):
        self.call = wire.call
        self.stack = [
            self.call("admit", skill=None, lane=lane, parent=parent and parent.top)["run"]
        ]

    @property
    def top(self):
        return self.stack[-1]

    def paste(self, skill):
        self.push(skill, pasted_tokens=0)

    def before_model(self):
        return Answer(**self.call("checkpoint", run=self.top, reserve=0))

    def after_model(self, usage):
        self.call("charge", run=self.top, usage=usage)

    def before_tool(self, tool, load=None):
        answer = Answer(**self.call("checkpoint", run=self.top, tool=tool))
        return self.push(load, load=True) if load and answer.verdict == "go" else answer

    def after_tool(self, tool, arguments, result, **details):
        hashes = tool_hashes(tool, arguments, result)
        del hashes["arguments"]
        self.call("charge", run=self.top, **hashes, **details)

    def push(self, skill, **how):
        answer = self.call("admit", skill=skill, parent=self.top, follows=True, **how)
        if answer["verdict"] == "go" and not answer.get("read"):
            self.stack.append(answer["run"])
        if "load" in how:
            self.after_tool("skill", skill, "Its body.")
        return Answer(**{**answer, "verdict": answer["verdict"].replace("stop", "refuse")})

    def skill_done(self):
        self.call("finish", run=self.stack.pop())

    def end(self):
        while self.stack:
            self.skill_done()
