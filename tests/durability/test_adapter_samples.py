"""The files that the released adapters left mean the same to today's.

They have no declared types, so today's files are written and compared with the samples.
"""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

from skilld.hosts.hermes.adapter.prompt_edits import Edits, EditStore
from skilld.hosts.install import choices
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
