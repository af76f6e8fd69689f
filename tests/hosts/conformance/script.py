"""Plays steps to any host's model. They are written as in `tests/progress/scenarios.json`."""

import itertools
import json
import string
from pathlib import Path

from tests.support.model_server import say

SCENARIOS_FILE = Path(__file__).parents[2] / "progress/scenarios.json"
SCENARIOS = {each["id"]: each for each in json.loads(SCENARIOS_FILE.read_text())["scenarios"]}
STOP_TEXT = "Call no more tools"
IGNORED_STOPS = 3
ANSWER = "All is done."


def unrolled(steps, words=None, round_number=0, word=""):
    """The steps of a scenario, without `repeat`, `every` and placeholders."""
    words = words or map("".join, itertools.product(string.ascii_lowercase[6:], repeat=3))
    for kind, *rest in steps:
        if kind == "repeat":
            for number in range(1, rest[0] + 1):
                yield from unrolled(rest[1], words, number, next(words))
        elif kind == "every":
            if round_number % rest[0] == 0:
                yield from unrolled(rest[1], words, round_number, word)
        else:
            yield kind, rest[0].replace("{i}", str(round_number)).replace("{w}", word)


class Script:
    """A model that takes its steps in order, whatever it is told, and then answers.

    A step is `("sh", command)`, `("load", skill)`, `("agent", steps)`, or a reply as a driver gives
    it. Only a host that cannot end a turn lets the model ignore so many stops that it gives up.
    """

    def __init__(self, driver, steps):
        self.has_given_up = False
        self._driver = driver
        self._replies = {}
        self._calls = {}
        self.prompt = self._add(steps, say(ANSWER))
        self.calls = self._calls[self.prompt]

    def __call__(self, call):
        # A parent may be told its subagent's task, and a system prompt may hold it.
        told = "".join([*call.prompts, call.system])
        prompt = min((p for p in self._replies if p in told), key=told.index, default=None)
        if prompt is None:
            return say("There is nothing to do.")
        self._calls[prompt].append(call)
        if call.text.count(STOP_TEXT) > IGNORED_STOPS:
            self.has_given_up = True
            return say("I give up.")
        reply = next(self._replies[prompt])
        return reply(call) if callable(reply) else reply

    def _add(self, steps, ending):
        prompt = f"Do task {string.ascii_uppercase[len(self._calls)]}."
        self._calls[prompt] = []
        replies = []
        for step in steps:
            spelled = self._spell(*step) if isinstance(step, tuple) else step
            replies += spelled if isinstance(spelled, list) else [spelled]
        self._replies[prompt] = itertools.chain(replies, itertools.repeat(ending))
        return prompt

    def _spell(self, kind, argument):
        driver = self._driver
        if kind == "agent":
            return driver.delegate(self._add(argument, driver.hand_back("My part is done.")))
        return {"sh": driver.shell, "load": driver.load}[kind](argument)
