"""The servers under test, each in a process of its own."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import msgspec

from skilld.model import Budget
from tests.benchmarks.peers import echo
from tests.support.daemon import scratch_sandbox

BUDGET = Budget(max_tokens=100_000, max_tool_calls=100, max_wall_seconds=600)
DESCRIPTION = "Drafts, checks and files the weekly papers. Use it when asked for any of them. " * 2
BODY = "## Step\n\nRead the inputs, do the work with care, and say what was changed.\n\n" * 100


@contextlib.contextmanager
def stocked(scale):
    """Has `skill-0`, `skill-1` and so on, each with three budgets, a tenth with dependencies."""
    budget = json.dumps(msgspec.to_builtins(BUDGET))
    with scratch_sandbox() as sandbox:
        for number in range(scale.skills):
            depends = f"\ndepends_on: [skill-{number - 1}, bash]" if number % 10 == 9 else ""
            frontmatter = f"tags: [papers, weekly]\nbudget: {budget}{depends}"
            sandbox.skill(f"skill-{number}", frontmatter, body=BODY, description=DESCRIPTION)
        yield sandbox


@contextlib.contextmanager
def daemon(scale, config=""):
    """`skilld serve` with its defaults: journal, ledger and metrics all on."""
    with stocked(scale) as sandbox:
        wait_for_prices(sandbox.serve(config, metrics=True))
        yield sandbox


@contextlib.contextmanager
def echo_server(folder, style):
    path = Path(folder, f"{style}.sock")
    with child([sys.executable, echo.__file__, path, style], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline(), "the echo server did not start"
        yield path


@contextlib.contextmanager
def child(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_prices(wire):
    """A new state folder's rates are built by a process that would compete with the rounds."""
    run = wire.call("admit", skill=None)["run"]
    wire.call("charge", run=run, model="gpt-4o", usage={"input_tokens": 1, "output_tokens": 1})
    assert wire.call("finish", run=run)["cost_usd"]
