"""A random request for each method.

To add one, call `plain_move`. If it needs the machine, or its answer goes in the books, write a
`@move` that is named after it.
"""

import os

from tests.driver.checks import Run
from tests.driver.configs import CAPS, MODELS, ORIGINS, PROFILES, some
from tests.driver.machine import Request

INVALID_PARAMS = -32602
UNAVAILABLE = -32002
MAX_LIVE_RUNS = 16
MAX_LIVE_TURNS = 5
# They need not exist. Being absolute, they mean the same under every configuration.
PATHS = ("/driven/a", "/driven/a/x", "/driven/a/y", "/driven/b", "/driven/c", "/driven/d")
WRITES_TO = {"writer-a": [PATHS[0]], "writer-x": [PATHS[1]], "writer-bc": [*PATHS[3:5]]}
SKILLS = {
    **{name: f"writes_to: {paths}" for name, paths in WRITES_TO.items()},
    "plain": "",
    "plain-too": "tier: meta",
    "urgent": "priority: 90\ndepends_on: [plain]",
    "idle": "priority: 5\ntier: creative",
    "thrifty": "budget: {max_tokens: 1500, max_tool_calls: 2}",
    "circular": "depends_on: [circular]",
    "tangled": 'writes_to: [./loop/x, "~nobody-at-all/x", "./*.md"]',
}
NAMES = (*SKILLS, "unknown", "plain", "plain", None, None)
LANES = ("one", "two", "three")

# Each method's weight, and the function that makes its request from a machine and the dice.
MOVES = {}


def move(weight, method=None):
    def register(make):
        MOVES[method or make.__name__.rstrip("_")] = weight, make
        return make

    return register


def plain_move(method, weight=0.5, errors=(), **choices):
    """Each parameter is one of its choices, and is left out where that is `None`."""

    @move(weight, method)
    def make(_, dice):
        chosen = {name: dice.choice(values) for name, values in choices.items()}
        return Request({k: v for k, v in chosen.items() if v is not None}, errors=errors)


def next_request(machine, dice):
    if not machine.live:
        machine.settle()
    if len(machine.turns) > MAX_LIVE_TURNS:
        method = "turn.end"
    elif not machine.live:
        method = "admit"
    elif len(machine.live) > MAX_LIVE_RUNS:
        method = "finish"
    else:
        [method] = dice.choices([*MOVES], [weight for weight, _ in MOVES.values()])
    return method, MOVES[method][1](machine, dice)


def some_run(machine, dice):
    return dice.choice(machine.ended if machine.ended and dice.random() < 0.05 else machine.live)


def new_key(machine):
    return f"key-{next(machine.serials)}"


def some_wait(dice):
    return some(dice, 0.2, wait_ms=(1, 10, 50))


def some_place(machine, dice):
    workdirs = (str(machine.sandbox.home), "/absent")
    return some(dice, 0.2, host=("hermes", "claude-code"), profile=PROFILES, workdir=workdirs)


def some_spend(dice):
    usage = {"input_tokens": dice.randrange(5000), "output_tokens": dice.randrange(500)}
    return {"tokens": dice.randrange(1000)} | some(
        dice, 0.4, usage=(usage,), model=MODELS, provider=("acme",), cost_usd=(0, 0.01)
    )


def _grant(machine, era, run, paths, answer):
    if answer["verdict"] == "go" and era is not None and era == machine.era:
        run.granted.update(paths)


@move(14)
def admit(machine, dice):
    params = {"skill": dice.choice(NAMES), "key": new_key(machine)}
    params |= (
        some_place(machine, dice) | some_wait(dice) | some(dice, 0.2, origin=ORIGINS, lane=LANES)
    )
    params |= some(dice, 0.1, tied=(True,), pid=(os.getpid(),), carried_skill=("plain",))
    if machine.live and dice.random() < 0.4:
        params["parent"] = some_run(machine, dice).id
        params |= some(dice, 0.3, follows=(True,), detached=(True,), load=(True,))
    params |= some(dice, 0.15, pasted_tokens=(0,))
    books, era = machine.books, machine.era

    def then(answer):
        if not answer.get("read"):
            run = books.runs[answer["run"]] = Run(answer["run"], params.get("detached", False))
            machine.live.append(run)
            if "pasted_tokens" in params:
                books.pasted.add(run.id)
            _grant(machine, era, run, WRITES_TO.get(params["skill"], ()), answer)

    return Request(params, then)


@move(1)
def resolve(machine, dice):
    params = some(dice, lane=LANES, parent=(some_run(machine, dice).id,)) | some_place(
        machine, dice
    )
    return Request({"skill": dice.choice(NAMES) or "plain", **params})


@move(22)
def checkpoint(machine, dice):
    call = {"reserve": dice.randrange(1000)}
    call |= some(dice, model=MODELS, provider=("acme",), context_tokens=(3000,))
    params = {"run": some_run(machine, dice).id, "key": new_key(machine), **some_wait(dice)}
    return Request(params | dice.choice((call, call, {"tool": "shell"}, {})))


@move(20)
def charge(machine, dice):
    params = {"run": some_run(machine, dice).id, "key": new_key(machine), **some_spend(dice)}
    params |= some(dice, 0.2, fingerprint="ab")
    if "usage" in params:  # With none, the daemon adds an estimate that the books cannot know.
        params |= some(dice, 0.4, estimated=(True,))
    params |= some(dice, 0.02, retry_after_ms=(1, 100))
    return Request(params, lambda _: machine.books.tokens.update({params["run"]: params["tokens"]}))


@move(3)
def renew(machine, dice):
    params = some(dice, 0.3, approval=(True, False), pid=(os.getpid(),)) | some_wait(dice)
    return Request({"run": some_run(machine, dice).id, **params})


@move(6)
def acquire(machine, dice):
    run, paths = some_run(machine, dice), dice.sample(PATHS, dice.randint(1, 2))
    era, releases = machine.era, run.releases

    def then(answer):
        if run.releases == releases:
            _grant(machine, era, run, paths, answer)

    return Request({"run": run.id, "paths": paths, **some_wait(dice)}, then)


@move(3)
def release(machine, dice):
    run, paths = some_run(machine, dice), dice.sample(PATHS, 3)
    run.granted.difference_update(paths)
    run.releases += 1
    # Repeated, it could free what a later `acquire` was given.
    return Request({"run": run.id, "paths": paths, **some_wait(dice)}, repeat=False)


@move(8)
def finish(machine, dice):
    run, books = machine.live.pop(dice.randrange(len(machine.live))), machine.books
    machine.ended.append(run)

    def then(record):
        is_deferred = record.get("reason") == "deferred"
        (books.may_have_a_line if is_deferred else books.owed_a_line).add(run.id)

    params = some(dice, 0.3, outcome=("ok", "error", "cancelled"), partial=("half \N{SNOWMAN}",))
    return Request({"run": run.id, **params}, then)


@move(1)
def record(machine, dice):
    """Its lane is its key, by which its line is found."""
    key, calls = new_key(machine), [some_spend(dice) for _ in range(dice.randrange(3))]
    machine.books.owed_a_line.add(key)
    machine.books.tokens[key] = sum(call["tokens"] for call in calls)
    params = {"key": key, "lane": key, "skill": dice.choice(NAMES), "wall_ms": 1, "calls": calls}
    params |= some(dice, run=(some_run(machine, dice).id,))
    return Request(params | some(dice, profile=PROFILES, origin=ORIGINS, tool_calls=(2,)))


@move(0.5)
def import_(machine, dice):
    key = new_key(machine)
    line = dict.fromkeys(("skill", "tier", "budget_field", "parent", "cost_usd"))
    line |= dict.fromkeys(("priority", "tokens", "tool_calls", "wall_ms", "wait_ms", "v"), 1)
    line |= {"run": key, "outcome": "ok", "profile": "default", "origin": "cron"}
    line |= {"source": "import", "t": dice.choice(("2001-02-03T04:05:06Z", "2999-01-01T00:00:00Z"))}
    machine.books.may_have_a_line.add(key)
    return Request(
        {"records": [line]}, lambda _: machine.books.owed_a_line.add(key), (UNAVAILABLE,), False
    )


@move(0.5)
def plan(machine, dice):
    params = some(dice, transport=("cli",), tools=(["shell"],), prompt=("/plain go", "do work"))
    return Request({"lane": dice.choice(LANES), **params, **some_place(machine, dice)})


@move(0.5)
def activate(machine, dice):
    params = some(dice, explicit=(True,), loaded=([], ["plain"])) | some_place(machine, dice)
    return Request({"lane": dice.choice(LANES), "skill": dice.choice(NAMES) or "plain", **params})


@move(3)
def status(machine, dice):
    granted = [(run, path) for run in machine.live for path in run.granted]
    return Request({}, lambda result: machine.books.check_locks(result, granted))


@move(1)
def explain(machine, dice):
    return Request({"run": some_run(machine, dice).id})


@move(1)
def kill(machine, dice):
    return Request({"run": some_run(machine, dice).id})


@move(1)
def renice(machine, dice):
    return Request({"run": some_run(machine, dice).id, "priority": dice.randint(0, 100)})


@move(1)
def extend(machine, dice):
    more = some(dice, tokens=(0, 10**12), tool_calls=(5,), wall_seconds=(0.01,), cost_usd=(1,))
    return Request({"run": some_run(machine, dice).id, **more})


@move(2)
def adjust_cap(machine, dice):
    params = some(dice, 0.4, each=PROFILES, reset=(True,), tokens=(50_000,))
    return Request({"name": dice.choice(CAPS), **params}, errors=(INVALID_PARAMS,))


plain_move("pause", 0.2, origin=("background",), profile=(None, *PROFILES))
plain_move("resume", 2, origin=(None, "background"))


@move(0.5)
def quota(machine, dice):
    reading = {"used_percent": dice.choice((10, 90)), "resets_in_ms": dice.choice((0, 50))}
    return Request({"provider": "acme", "window": "5h", **reading})


plain_move("reload", 0.05, errors=(-32003,))
plain_move("notify_test")
plain_move("check")
plain_move("glance")
plain_move("chat_status")
plain_move("caps")
plain_move("hello")
plain_move("subscribe", interval_ms=(200, 60_000))
