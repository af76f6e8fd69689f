"""The requests of agents' turns. They take any connection, so they overtake one another."""

import os
from dataclasses import dataclass, field

from tests.driver.configs import MODELS, ORIGINS, some
from tests.driver.machine import Request
from tests.driver.moves import (
    LANES,
    NAMES,
    move,
    new_key,
    some_place,
    some_run,
    some_spend,
    some_wait,
)

OUTCOMES = ("ok", "error", "cancelled")


@dataclass(eq=False)
class Turn:
    statement: dict
    unheard: list[dict] = field(default_factory=list)


@move(10, "turn.model")
def model(machine, dice):
    call = some(dice, model=MODELS, provider=("acme",), context_tokens=(3000,), reserve=(0, 900))
    return _ask(machine, dice, call)


@move(10, "turn.tool")
def tool(machine, dice):
    path = str(machine.sandbox.library / "plain/SKILL.md")
    load = dice.choice(({}, {}, {"load": _skill(dice)}, {"load_path": path}))
    return _ask(machine, dice, some(dice, 0.9, tool=("shell", "view")) | load)


@move(3, "turn.poll")
def poll(machine, dice):
    return _ask(machine, dice, some(dice, 0.3, idle=(True,), approval=(True, False)))


@move(2, "turn.end")
def end(machine, dice):
    turn = dice.choice(machine.turns) if machine.turns else _begin(machine, dice)
    machine.turns.remove(turn)
    machine.ended_turns.append(turn)
    params = {"outcome": dice.choice(OUTCOMES), "wall_ms": dice.randrange(100)}
    return _request(machine, dice, turn, params)


def _ask(machine, dice, params):
    luck = dice.random()
    if luck < 0.02 and machine.ended_turns:
        turn = machine.ended_turns.pop()
        turn.statement["round"] += 1
        machine.turns.append(turn)
    elif luck < 0.15 or not machine.turns:
        turn = _begin(machine, dice)
    else:
        turn = dice.choice(machine.turns)
    if "parent" in turn.statement:
        turn.statement |= some(dice, 0.03, detached=(True,), fork=(True,))
    return _request(machine, dice, turn, params | some_wait(dice) | {"key": new_key(machine)})


def _begin(machine, dice):
    name = new_key(machine)
    stated = {"id": name, "job": name, "round": 0} | some_place(machine, dice)
    stated |= some(dice, 0.2, lane=LANES, origin=ORIGINS, tied=(True,), pid=(os.getpid(),))
    if machine.turns and dice.random() < 0.3:
        parent = dice.choice(machine.turns).statement
        stated |= {"parent": dict(parent), "job": parent["job"]}
        stated |= some(dice, 0.2, detached=(True,), fork=(True,))
    elif machine.live and dice.random() < 0.1:
        stated["caller"] = some_run(machine, dice).id
    machine.books.jobs.add(stated["job"])
    machine.turns.append(Turn(stated))
    return machine.turns[-1]


def _request(machine, dice, turn, params):
    for _ in range(dice.randrange(3)):
        turn.unheard.append(report := {"key": new_key(machine), **_report(dice)})
        machine.books.tokens[turn.statement["job"]] += report.get("tokens", 0)
    sent = list(turn.unheard)

    def then(answer):
        if not answer.get("unheard"):
            turn.unheard = [report for report in turn.unheard if report not in sent]
            turn.statement["skills"] = answer.get("skills", [])
        elif answer["verdict"] == "over" and turn in machine.turns:
            turn.statement["round"] += 1

    return Request({"turn": dict(turn.statement), "reports": sent, **params}, then)


def _report(dice):
    result = {"fingerprint": dice.choice("abc")}
    result |= some(dice, shape="ab", arguments="ab", failed=(True,), duration_ms=(5, 40_000))
    [(kind, fields)] = dice.choices(
        [
            ("usage", some_spend(dice)),
            ("result", result),
            ("tool", {"tool": "shell"}),
            ("load", {"skill": _skill(dice), **some(dice, pasted_tokens=(0,))}),
            ("done", {"outcome": dice.choice(OUTCOMES)}),
        ],
        (5, 3, 1, 1, 1),
    )
    return {"kind": kind, **fields}


def _skill(dice):
    return dice.choice(NAMES) or "plain"
