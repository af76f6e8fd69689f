"""The files that the released adapters left mean the same to today's.

They have no declared types, so today's files are written and compared with the samples.
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from skilld.hosts import HOSTS
from skilld.hosts.hermes.adapter.prompt_edits import Edits, EditStore
from skilld.hosts.install import choices
from skilld.hosts.install.hooks_edit import python_command
from skilld.hosts.install.receipt import Receipt
from skilld.hosts.install.setup import Request
from tests.durability.samples import FORMATS
from tests.durability.sampling.later import EMPTY_LIST
from tests.hosts.claude_code.stand_in import StandIn
from tests.released.surface import fields_of
from tests.support.daemon import eventually, write_skill

CLAUDE_CODE, HERMES = FORMATS / "v1-claude-code", FORMATS / "v1-hermes"


def unsampled(path, pattern):
    """The fields of a file that no sample of that name has."""
    sampled = [fields_of(json.loads(each.read_text()), "") for each in FORMATS.glob(f"*/{pattern}")]
    return sorted(fields_of(json.loads(path.read_text()), "").difference(*sampled))


def test_a_receipt_still_lets_detach_undo_all_that_attach_did(sandbox):
    root = sandbox.home / ".claude"
    (root / "skilld").mkdir(parents=True)
    shutil.copy(CLAUDE_CODE / "settings.json", root)
    shutil.copy(CLAUDE_CODE / "receipt.json", root / "skilld")
    assert sandbox.cli("detach", "claude-code").returncode == 0
    assert list(root.iterdir()) == []


def test_a_note_of_an_edit_still_takes_it_back_to_the_byte(sandbox):
    folder = sandbox.home / ".hermes/plugins/skilld"
    folder.mkdir(parents=True)
    shutil.copy(FORMATS / "later-undo/undo.json", folder)
    shutil.copy(FORMATS / "later-undo/config.yaml", folder.parents[1])
    assert sandbox.cli("detach", "hermes").returncode == 0
    assert (folder.parents[1] / "config.yaml").read_text() == EMPTY_LIST


def test_doctor_still_reads_where_a_plugin_looks_for_the_daemon(sandbox):
    (sandbox.home / ".hermes").mkdir()
    sandbox.cli("attach", "hermes")
    shutil.copy(HERMES / "locations.json", sandbox.home / ".hermes/plugins/skilld")
    assert "/sample/skilld.sock" in sandbox.cli("doctor").stdout


def test_a_profile_that_was_left_out_still_is():
    assert choices.read(FORMATS / "later-choices", "hermes") == {
        "/sample/.hermes": "left out",
        "/sample/.hermes/profiles/ops": "attached",
    }


def test_a_conversations_edits_are_still_found(sandbox):
    (path,) = HERMES.glob("hermes-prompts/*")
    edits = EditStore(str(HERMES)).find((HERMES / "conversation").read_text())
    assert asdict(edits).items() >= json.loads(path.read_text())["edits"].items()


def test_usage_that_only_a_sessions_file_knows_of_reaches_the_ledger(sandbox):
    sample = json.loads((CLAUDE_CODE / "session.json").read_text())
    host = StandIn(sandbox, sample["id"])
    (host.root / "skilld/sessions").mkdir(exist_ok=True)
    # The sample's process ids may be anybody's here.
    gone = json.dumps(sample | {"pid": 2**31 - 1, "minder": None})
    (host.root / f"skilld/sessions/{sample['id']}.json").write_text(gone)
    sandbox.serve()
    host.fire("SessionStart", source="resume")

    (line,) = eventually(sandbox.ledger)
    assert (line["skill"], line["tool_calls"], line["output_tokens"]) == ("boss", 1, 20)


def test_usage_that_only_a_turn_s_state_knows_of_reaches_the_ledger(sandbox):
    sample = json.loads((FORMATS / "v2-claude-code/session.v2.json").read_text())
    host = StandIn(sandbox)
    (host.root / "skilld/sessions").mkdir(exist_ok=True)
    gone = json.dumps(sample | {"pid": 2**31 - 1, "watcher": None})
    (host.root / "skilld/sessions/session-1.v2.json").write_text(gone)
    sandbox.serve()
    host.fire("SessionStart", source="resume")

    line = eventually(sandbox.ledger)[0]
    assert (line["skill"], line["tool_calls"], line["output_tokens"]) == ("boss", 1, 20)


@pytest.mark.parametrize("name", ["claude-code", "codex", "gemini-cli"])
def test_a_later_hook_hands_in_each_open_turn_of_a_session_and_keeps_its_skill(sandbox, name):
    host = HOSTS[name]
    host.setup.attach(Request())
    (home,) = host.setup.profiles().values()
    folder = home / host.setup.folder
    (folder / "sessions").mkdir()
    module = f"skilld.hosts.{name.replace('-', '_')}.hook"
    command = python_command(folder, Receipt(python=sys.executable), module)
    env = {**sandbox.env, "CLAUDE_PID": str(os.getpid()), "SKILLD_HOST_PID": str(os.getpid())}
    for moment in ("subagent", "outage", "ended"):
        sample = json.loads((FORMATS / f"later-sessions/{name}/{moment}.json").read_text())
        stored = folder / f"sessions/{moment}.v2.json"
        stored.write_text(json.dumps(sample | {"pid": 2**31 - 1, "watcher": None}))
        event = json.dumps({"hook_event_name": "SessionEnd", "session_id": moment})
        subprocess.run(command, shell=True, input=event, text=True, env=env, check=True)

        states = [lane["turn"] for lane in sample["lanes"].values() if "turn" in lane]
        lines = [json.loads(path.read_text()) for path in sandbox.state.glob("spool/*")]
        assert {line["turn"]["id"]: line["reports"] for line in lines} == {
            state["turn"]["id"]: state["reports"] for state in states if not state["has_ended"]
        }
        assert json.loads(stored.read_text())["lanes"][""]["carried"] == "boss"
        shutil.rmtree(sandbox.state / "spool", ignore_errors=True)


def test_every_field_that_attach_stores_is_in_a_sample(sandbox):
    (sandbox.home / ".hermes").mkdir()
    write_skill(sandbox.home / ".claude/skills", "sketch", "tier: creative")
    sandbox.cli("attach", "hermes")
    sandbox.cli("attach", "claude-code", "--tiers")
    stored = ("skilld/receipt.json", "skilld/undo.json")
    for name in (".hermes/plugins/skilld/locations.json", *(f".claude/{n}" for n in stored)):
        assert unsampled(sandbox.home / name, Path(name).name) == []


def test_every_field_that_a_turn_stores_is_in_a_sample(sandbox):
    EditStore(str(sandbox.state)).keep("chat", Edits(), may_resume=True)
    (edits,) = sandbox.state.glob("hermes-prompts/*")
    assert unsampled(edits, "hermes-prompts/*") == []

    sandbox.serve()
    host = StandIn(sandbox)
    host.fire("UserPromptSubmit", prompt="Go.")
    host.reply("first")
    host.tool(command="true")
    (call,), (session,) = sandbox.state.glob("shell-calls/*"), host.root.glob("skilld/sessions/*")
    found = unsampled(call, "shell-call.json")
    host.fire("PostToolBatch", tool_calls=[])
    # A cursor counts calls by their ids, which are no fields.
    found += [name for name in unsampled(session, "session.v2.json") if ".counted." not in name]
    host.fire("SessionEnd")
    assert found == []
