"""Agents that work in turns, over a link that loses, repeats and delays their requests."""

from msgspec import structs

from skilld.kernel import events as e
from skilld.kernel.turns import events as t
from skilld.kernel.turns.state import Place, Skill
from skilld.model import Spend

# Well within the time for which the kernel remembers a closed turn.
MAX_STALE_MS = 500_000


class Agent:
    """What an adapter keeps: the statement, and the reports that nobody has acknowledged."""

    def __init__(self, name, place, parent):
        self.statement = t.Statement(name, place, parent=parent and parent.statement)
        self.reports = []
        self.asked = None
        self.has_ended = False


class Agents:
    def __init__(self, history):
        self.history, self.random, self.chance = history, history.random, history.chance
        self.agents = []
        self.sent = []
        self.keys = 0

    def actions(self, weight, faults):
        weights = {
            self.begin: 5,
            self.ask_model: 9,
            self.ask_tool: 6,
            self.load: 8,
            self.work: 8,
            self.poll: 2,
            self.end: 3,
            self.spool: faults / 2,
            self.deliver_late: 2 * faults,
        }
        self.loss = 0.05 * faults
        return {action: share * weight for action, share in weights.items()}

    def begin(self):
        history, kind = self.history, self.random.random()
        parent = self.random.choice(self.agents) if self.agents and kind < 0.35 else None
        place = Place(
            lane=history.sometimes(0.4, "one", "chat"),
            host="host",
            job=history.sometimes(0.2, "job"),
            origin=history.sometimes(0.7, "interactive", "cron", "background"),
            caller=history.some_run() if 0.35 <= kind < 0.45 else None,
            detached=self.chance(0.2),
            fork=self.chance(0.1),
        )
        self.agents = [*self.agents[-4:], Agent(self.key(), place, parent)]
        for _ in range(self.random.choice((0, 0, 1, 2))):
            self.report(self.agents[-1], t.Loaded(self.skill(pasted_tokens=20)))
        self.ask_model(self.agents[-1])

    def ask_model(self, agent=None):
        agent, tokens = agent or self.some(), self.random.choice((0, 60, 140))
        reserve = {"tokens": tokens, "billed_tokens": tokens}
        agent.asked, model = self.key(), self.history.sometimes(0.4, "large")
        return self.ask(
            agent, t.AskModel, key=agent.asked, reserve=reserve, provider="acme", model=model
        )

    def ask_tool(self):
        agent, key = self.some(), self.key()
        if self.ask(agent, t.AskTool, key=key, tool="shell") is None:
            self.report(agent, t.CalledTool("shell"), key)

    def load(self):
        agent, key, skill = self.some(), self.key(), self.skill()
        tool = self.history.sometimes(0.5, "view")
        for _ in range(self.random.choice((1, 1, 2, 6))):
            answer = self.ask(agent, t.AskTool, key=key, tool=tool, load=skill)
            if answer is None:
                self.report(agent, t.Loaded(skill), key)
            elif answer.verdict != "wait":
                key, skill = self.key(), self.skill(among="AB")

    def work(self):
        agent, amount = self.some(), self.random.choice((0, 25, 100, 170))
        # Only turns use this meter, so the audit can tell what has become of their reports.
        call = e.Call(Spend(input_tokens=amount, cache_read_tokens=1, output_tokens=7), False, True)
        digest = self.random.choice("xxy")
        choices = (
            t.Used(call, self.history.sometimes(0.7, agent.asked)),
            t.Used(call, agent.asked),
            t.Returned(e.Result(digest, digest, failed=self.chance(0.5))),
            t.Done(),
        )
        self.report(agent, self.random.choice(choices))

    def poll(self):
        agent = self.some()
        if self.chance(0.3):
            learnt = {self.random.choice(("detached", "fork")): True}
            self.restate(agent, place=structs.replace(agent.statement.place, **learnt))
        approval = self.history.sometimes(0.3, True, False)
        self.ask(agent, t.PollTurn, idle=self.chance(0.5), approval=approval)

    def end(self, agent=None):
        agent = agent or self.some()
        self.exchange(agent, t.EndTurn, wall_ms=1000)
        agent.has_ended = True

    def spool(self):
        agent = self.some()
        event = t.EndTurn(turn=agent.statement, reports=tuple(agent.reports), outcome=None)
        self.sent.append((self.history.machine.now_ms, event))

    def deliver_late(self):
        """A request that was sent before, and that may or may not have arrived then."""
        now_ms = self.history.machine.now_ms
        self.sent = [(at_ms, event) for at_ms, event in self.sent if now_ms - at_ms < MAX_STALE_MS]
        if self.sent:
            self.history.reached["stale"] += 1
            self.history.send(self.random.choice(self.sent)[1])

    def wind_down(self):
        """With no faults, each agent goes on or is told why not, and can then end its turn."""
        self.loss = 0
        for agent in self.agents:
            if not agent.has_ended and self.chance(0.5):
                assert self.ask_model(agent).verdict != "over", "an agent cannot get back in"
            self.end(agent)
            assert agent.statement.id not in self.history.machine.board.turns, "a turn never ends"

    def ask(self, agent, kind, **fields):
        if agent.has_ended:
            self.next_round(agent)
        answer = self.exchange(agent, kind, **fields)
        if answer is not None and answer.verdict == "over":
            self.next_round(agent)
            answer = self.exchange(agent, kind, **fields)
        return answer

    def exchange(self, agent, kind, **fields):
        """Returns the answer, or `None` if the request or its answer was lost."""
        event = kind(turn=agent.statement, reports=tuple(agent.reports), **fields)
        self.sent.append((self.history.machine.now_ms, event))
        answer = None if self.chance(self.loss) else self.history.send(event)
        if answer is None or self.chance(self.loss):
            return None
        self.history.reached[answer.verdict] += 1
        if not answer.unheard:
            agent.reports = []
            skills = [self.skill(each.name, 0 if each.pasted else None) for each in answer.skills]
            self.restate(agent, skills=tuple(skills))
        return answer

    def next_round(self, agent):
        agent.has_ended = False
        self.restate(agent, round=agent.statement.round + 1)
        self.history.reached["rounds"] += 1

    def restate(self, agent, **changes):
        agent.statement = structs.replace(agent.statement, **changes)

    def report(self, agent, report, key=None):
        report.key = key or self.key()
        agent.reports.append(report)

    def some(self):
        if not self.agents:
            self.begin()
        at_work = [agent for agent in self.agents if not agent.has_ended]
        return self.random.choice(at_work if at_work and self.chance(0.9) else self.agents)

    def skill(self, name=None, pasted_tokens=None, among="ABCDEF"):
        name = name or self.random.choice(among)
        return Skill(name, self.history.skills[name], pasted_tokens=pasted_tokens)

    def key(self):
        self.keys += 1
        return f"t{self.keys}"
