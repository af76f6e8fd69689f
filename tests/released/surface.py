"""Reads the public names of whichever skilld the sandbox runs, from outside it.

`python -m tests.released.surface` writes the release's to `surface.json`.
"""

import grp
import json
import os
import re
import signal
import subprocess
from pathlib import Path
from string import Template

from tests.support.daemon import RpcError, eventually, scratch_sandbox
from tests.support.metrics import scraped
from tests.support.released import as_released, released_bin

RELEASED = Path(__file__).with_name("surface.json")

CALL = {
    "tokens": 5,
    "usage": {"input_tokens": 3, "output_tokens": 2},
    "model": "house",
    "provider": "own",
    "cost_usd": 0.1,
    "estimated": True,
    "fingerprint": "f",
    "retry_after_ms": 1,
    "key": "call",
}
PLACE = {"profile": "default", "lane": "lane", "workdir": "/work"}
AMOUNTS = {"tokens": 1, "billed_tokens": 1, "cost_usd": 1}
# Each released method with all its parameters. `run` and `parent` are given a new run's id.
REQUESTS = {
    "hello": {},
    "admit": {
        **PLACE,
        **dict.fromkeys(("follows", "detached", "tied", "load"), False),
        "skill": "child",
        "origin": "interactive",
        "parent": None,
        "pid": os.getpid(),
        "pasted_tokens": 1,
        "carried_skill": "plain",
        "key": "admit",
        "wait_ms": 0,
    },
    "checkpoint": {
        "run": None,
        "tool": "read",
        "reserve": 1,
        "model": "house",
        "provider": "own",
        "context_tokens": 1,
        "key": "checkpoint",
        "wait_ms": 0,
    },
    "charge": {"run": None, **CALL},
    "renew": {"run": None, "approval": True, "pid": os.getpid(), "wait_ms": 0},
    "acquire": {"run": None, "paths": ["index"], "wait_ms": 0},
    "release": {"run": None, "paths": ["index"], "wait_ms": 0},
    "finish": {"run": None, "outcome": "ok", "partial": "Half.", "key": "finish"},
    "record": {
        "key": "record",
        "skill": "plain",
        "profile": "default",
        "origin": "cron",
        "lane": "lane",
        "t": "2026-01-31T09:30:00Z",
        "wall_ms": 1,
        "tool_calls": 1,
        "calls": [{"run": "gone", **CALL}],
        "v": 1,
    },
    "plan": {
        **PLACE,
        "loaded": [],
        "transport": "cli",
        "tools": [],
        "prompt": "Go",
        "wait_ms": 4000,
    },
    "activate": {**PLACE, "loaded": [], "skill": "plain", "explicit": True, "wait_ms": 4000},
    "status": {},
    "explain": {"run": None},
    "kill": {"run": None},
    "renice": {"run": None, "priority": 10},
    "extend": {"run": None, **AMOUNTS, "tool_calls": 1, "model_calls": 1, "wall_seconds": 1},
    "caps": {},
    "adjust_cap": {"name": "all", "each": "plain", "reset": False, **AMOUNTS},
    "import": {"records": []},
    "subscribe": {"interval_ms": 60_000},
}
LIST_CLIENT_NAMES = """
import inspect, skilld.client as client
for name in client.__all__:
    print(name)
    for member, value in inspect.getmembers(getattr(client, name)):
        if member == "__init__" or not (member.startswith("_") or hasattr(Exception, member)):
            print(f"{name}.{member}")
            for parameter in inspect.signature(value).parameters if callable(value) else ():
                print(f"{name}.{member}({parameter})")
"""
# What only skilld itself passes or reads.
NOT_PUBLIC = r".*\((self|link|args|kwargs|options|params|answer)\)|.*\.exit_status"


def every_key(sandbox):
    template = Template(Path(__file__).with_name("every_key.toml").read_text())
    sandbox.env["MADE_UP_PASSWORD"] = "made-up"
    return template.substitute(group=grp.getgrgid(os.getgid()).gr_name, folder=sandbox.folder)


def commands(sandbox):
    """Such as `report`, and `report --by`."""
    names = set()
    for command in re.findall(r"^  (\w+)  ", sandbox.cli("--help").stdout, re.M):
        options = re.findall(r"^  (-.*?)(?:  |$)", sandbox.cli(command, "--help").stdout, re.M)
        flags = re.findall(r"(?<!\S)--?[a-zA-Z][\w-]*", " ".join(options))
        names |= {command, *(f"{command} {flag}" for flag in flags)}
    return names


def client_names(python):
    """Such as `Client`, `Run.charge`, and `Run.charge(usage)`."""
    listed = subprocess.check_output([python, "-P", "-c", LIST_CLIENT_NAMES], text=True)
    return {name for name in listed.split() if not re.fullmatch(NOT_PUBLIC, name)}


def replies(sandbox):
    """Makes every request. Returns the replies' fields, such as `status.runs.lane`."""
    sandbox.skill("plain")
    wire = sandbox.serve(every_key(sandbox), metrics=True)
    names = set()
    for method, params in REQUESTS.items():
        run = wire.call("admit", skill="plain")["run"]
        ids = {name: run for name in ("run", "parent") if name in params}
        try:
            names |= fields_of(wire.call(method, **params | ids), method)
        except RpcError as error:
            raise AssertionError(f"`{method}` was refused: {error}") from None
    # These name profiles, which are no fields.
    return {name for name in names if not name.startswith("status.heard.")}


def metrics(sandbox):
    """Such as `skilld_runs_total`, and `skilld_runs_total{tier}`. Follows `replies`."""
    wire = sandbox.connect()
    holder, waiter = (wire.call("admit", skill="tiny")["run"] for _ in range(2))
    wire.call("charge", run=holder, tokens=2, model="unknown")
    for run in (holder, waiter):
        wire.call("finish", run=run)
    samples = scraped(sandbox).all
    sandbox.config.write_text(every_key(sandbox).replace('"enforce"', '"observe"'))
    sandbox.process.send_signal(signal.SIGHUP)
    eventually(lambda: wire.call("hello")["mode"] == "observe")
    observed = wire.call("admit", skill="tiny")["run"]
    wire.call("charge", run=observed, tokens=2)
    wire.call("finish", run=observed)
    wire.send("no_such_method")
    wire.call("hello")

    samples = [s for s in (*samples, *scraped(sandbox).all) if s.name.startswith("skilld_")]
    labelled = {f"{sample.name}{{{label}}}" for sample in samples for label in sample.labels}
    return {sample.name for sample in samples} | labelled


def fields_of(value, path):
    """The dotted path of everything in a JSON value."""
    if isinstance(value, list):
        return {path}.union(*(fields_of(item, path) for item in value))
    if isinstance(value, dict):
        return {path}.union(*(fields_of(item, f"{path}.{key}") for key, item in value.items()))
    return {path}


if __name__ == "__main__":
    with as_released(), scratch_sandbox() as sandbox:
        surface = {
            "commands": commands(sandbox),
            "client": client_names(released_bin() / "python"),
            "replies": replies(sandbox),
            "metrics": metrics(sandbox),
        }
    RELEASED.write_text(json.dumps(surface, indent=1, default=sorted) + "\n")
