"""The index and the edits to a request, for forms and faults that are hard to provoke in Hermes."""

import copy
from itertools import count

import pytest

from skilld.hosts.hermes.adapter import prompt_edits
from skilld.hosts.hermes.adapter.index_block import names_in, without
from skilld.hosts.hermes.adapter.plugin import Plugin
from skilld.hosts.hermes.adapter.prompt_edits import Edits, EditStore, marked_messages

BLOCK = """\
  art: Pictures.
    - sketch: First line
second line
    - sketch-pad
  media [names only]: clip, sketch, song
  odd:
    - a: b: Has a colon in its name.
"""
SYSTEM = f"Rules.\n<available_skills>\n{BLOCK}</available_skills>\nEnd."


def test_only_the_dropped_lines_and_emptied_headings_leave_the_index():
    assert without(BLOCK, []) == BLOCK
    assert without(BLOCK, ["sketch", "a: b"]) == (
        "  art: Pictures.\n    - sketch-pad\n  media [names only]: clip, song\n"
    )
    assert without(BLOCK, names_in(BLOCK)) == ""


def test_a_note_stays_with_its_message_as_cache_marks_move_and_the_history_is_untouched():
    mark = {"cache_control": {"type": "ephemeral"}}
    marked = {"role": "user", "content": [{"type": "text", "text": "Go.", **mark}]}
    plain = {"role": "user", "content": "Go."}
    first = {"system": [{"type": "text", "text": SYSTEM, **mark}], "messages": [plain, marked]}
    original = copy.deepcopy(first)
    edits = Edits(["clip"], preamble="Body.", notes={list(marked_messages(first))[1][1]: "Note."})

    sent = edits.applied_to(first)
    later = edits.applied_to({"system": SYSTEM, "messages": [plain, plain, marked]})
    assert first == original
    assert sent["system"] == [{"type": "text", "text": later["system"], **mark}]
    assert later["system"] == SYSTEM.replace("clip, ", "") + "\n\nBody."
    assert sent["messages"][1]["content"] == [{"type": "text", "text": "Go.\n\nNote.", **mark}]
    assert later["messages"] == [plain, {"role": "user", "content": "Go.\n\nNote."}, marked]


def test_stored_edits_are_bounded_and_a_damaged_file_is_forgotten(tmp_path, monkeypatch):
    monkeypatch.setattr(prompt_edits, "MAX_ON_DISK", 10)
    for number in range(30):
        EditStore(str(tmp_path)).keep(str(number), Edits(preamble="é"), may_resume=True)
    files = list((tmp_path / prompt_edits.FOLDER_NAME).iterdir())
    assert len(files) == 10
    assert EditStore(str(tmp_path)).find("29") == Edits(preamble="é")
    for file in files:
        file.write_text('{"v": 1, "edits"')
    assert EditStore(str(tmp_path)).find("29") is None


@pytest.fixture
def send(sandbox, monkeypatch):
    """Opens a turn, and returns the texts that would go to the provider."""
    monkeypatch.setenv("SKILLD_PATIENCE_MS", "20000")
    plugin, turn_ids = Plugin(str(sandbox.socket), str(sandbox.state), lambda: "p"), count(1)

    def send(*said, session="s", **call):
        sent = []
        messages = [{"role": "system", "content": SYSTEM}]
        messages += [{"role": "user", "content": text} for text in said]
        ids = {"session_id": session, "turn_id": str(next(turn_ids))}
        plugin.llm_execution({"messages": messages}, sent.append, **ids, **call)
        return [message["content"] for message in sent[0]["messages"]]

    yield send
    plugin.turns.end_all()


def test_a_conversation_begun_without_the_daemon_keeps_its_system_text(send, sandbox):
    sandbox.skill("clip", "tier: meta", body="Be brief.")
    assert send("One.") == [SYSTEM, "One."]
    sandbox.serve()
    *prefix, message = send("One.", "Two.")
    assert prefix == [SYSTEM, "One."]
    assert "Be brief." in message
    assert send("One.", "Two.", "Three.") == [*prefix, message, "Three."]
    assert "Be brief." in send("One.")[0], "a session that starts over is a new conversation"


def test_a_body_that_was_compressed_away_is_loaded_again_when_it_matches(send, sandbox):
    sandbox.skill("clip", "tier: domain", body="Cut it.", description="Trim a video.")
    sandbox.serve()
    assert "Cut it." in send("Trim the video.")[-1]
    assert "Cut it." not in send("Trim the video.", "Trim a video.")[-1]
    assert "Cut it." in send("Summary.", "More.", "Trim my video.")[-1]


def test_a_model_cannot_type_a_slash_command_through_a_subagent(send, sandbox):
    sandbox.skill("clip", "disable-model-invocation: true", body="Cut it.")
    sandbox.serve()
    assert send("/clip now", platform="subagent")[-1] == "/clip now"
    assert "Cut it." in send("/clip now", session="other", platform="cli")[-1]
