"""Imports the files that real runs of both hosts leave, and compares with what the model billed."""

from contextlib import closing

import pytest

from tests.support.claude_code import ClaudeCode
from tests.support.hermes import Hermes
from tests.support.model_server import ModelServer, billed, say, steps, together, use
from tests.support.released import as_released

pytestmark = pytest.mark.integration

DELEGATION = {"description": "Help", "prompt": "SUBTASK", "run_in_background": False}


def claude_script(call):
    if "SUBTASK" in call.prompt:
        return steps(use("Skill", skill="beta"), say("Helped."))(call)
    if "FORKED" in call.prompt:
        return steps(use("Bash", command="true"), say("Forked."))(call)
    return steps(
        use("Skill", skill="alpha"),
        together(use("Bash", command="echo 1"), use("Bash", command="echo 2")),
        use("Agent", subagent_type="helper", **DELEGATION),
        use("Skill", skill="fork"),
        use("Skill", skill="unknown"),
        say("Done."),
    )(call)


def hermes_script(call):
    if "SUBTASK" in call.prompt:
        return steps(use("skill_view", name="beta"), say("Helped."))(call)
    return steps(
        use("skill_view", name="alpha"), use("delegate_task", goal="SUBTASK"), say("Done.")
    )(call)


@pytest.fixture
def claude(sandbox):
    with ModelServer(claude_script) as model, closing(ClaudeCode(sandbox, model)) as claude:
        claude.skill("alpha")
        claude.skill("beta")
        claude.skill("fork", "context: fork", body="FORKED")
        claude.skill("given")
        claude.agent("helper", "skills: [given]")
        yield claude, model


@pytest.fixture
def hermes(sandbox):
    with ModelServer(hermes_script) as model, closing(Hermes(sandbox, model)) as hermes:
        hermes.skill("alpha")
        hermes.skill("beta")
        yield hermes, model


def import_twice(sandbox, host):
    for _ in range(2):
        done = sandbox.cli("import", host)
        assert done.returncode == 0, done.stderr
    assert "Nothing new" in done.stdout
    return sandbox.ledger()


def skills(ledger):
    return sorted(line["skill"] for line in ledger if line["skill"])


def test_claude_codes_files_give_what_the_model_billed(sandbox, claude):
    claude, model = claude
    claude.ask("Hello")
    claude.ask("/beta", "--continue")
    claude.ask("/fork")
    found = skills(import_twice(sandbox, "claude-code"))
    assert found == ["alpha", "beta", "beta", "fork", "fork", "given"]
    claude.ask("Again", "--continue", "--fork-session")
    claude.ask("/compact", "--continue")
    ledger = import_twice(sandbox, "claude-code")
    assert billed(ledger) == model.reported()
    assert sum(line.get("model_calls", 0) for line in ledger) == len(model.calls)


def test_hermes_database_gives_what_the_model_billed(sandbox, hermes):
    hermes, model = hermes
    hermes.ask("Hello")
    assert skills(import_twice(sandbox, "hermes")) == ["alpha", "beta"]
    hermes.run(*hermes.cron_job("Work", "alpha", "beta"))
    ledger = import_twice(sandbox, "hermes")
    assert billed(ledger) == model.reported()
    assert skills(line for line in ledger if line["origin"] == "cron") == ["alpha", "beta"]


def test_claude_code_turns_that_the_released_adapter_governed_count_once(sandbox, claude):
    claude, model = claude
    claude.ask("Hello")
    with as_released():
        sandbox.serve(discover=True)
        claude.attach()
    claude.ask("/beta", "--continue")
    claude.ask("/compact", "--continue")
    ledger = import_twice(sandbox, "claude-code")
    assert billed(ledger) == model.reported()
    assert {line.get("source", "live") for line in ledger} >= {"live", "import"}


def test_hermes_turns_that_the_released_adapter_governed_count_once(sandbox, hermes):
    hermes, model = hermes
    hermes.run("chat", "-Q", "-q", "Hello")
    with as_released():
        sandbox.serve(discover=True)
        hermes.attach()
    hermes.run("chat", "-Q", "-q", "More", "--continue")
    ledger = import_twice(sandbox, "hermes")
    assert billed(ledger) == model.reported()
    assert {line.get("source", "live") for line in ledger} >= {"live", "import"}
