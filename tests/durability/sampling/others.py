"""The price cache, the import database and an audit's baseline."""

import json
import shutil

from tests.history.transcripts import PRICES, Transcript
from tests.released.surface import fields_of
from tests.support.daemon import eventually, write_skill


def prices(sandbox, folder):
    """Cut down to one well-known model, and the first to show each field."""
    wire = sandbox.serve()
    wire.call("charge", run=wire.call("admit", skill="a")["run"], tokens=1, model="gpt-4o")
    (path,) = eventually(lambda: list(sandbox.state.glob("prices-*.json")))
    table, seen = json.loads(path.read_text()), set()

    def is_news(value, path):
        fields = fields_of(value, path) - seen
        seen.update(fields)
        return fields

    for name, provider in list(table["providers"].items()):
        provider["models"] = [
            model
            for model in provider["models"]
            if is_news(model, "model") or (name == "anthropic" and "sonnet-4-5" in str(model))
        ]
        if not (is_news(provider, "provider") or provider["models"]):
            del table["providers"][name]
    (folder / path.name).write_text(json.dumps(table) + "\n")


def imported(sandbox, folder):
    """With a copy of the conversation's last call, followed by a call of 16 output tokens."""
    sandbox.config.write_text(PRICES)
    talk = Transcript().prompt().reply(2).reply(4)
    talk.save(sandbox.home)
    assert sandbox.cli("import", "claude-code").returncode == 0
    for name in ("import-v1.sqlite", "accounting.jsonl"):
        shutil.copy(sandbox.state / name, folder)
    tail = talk.copy("tail")
    del tail.rows[:-1]
    (folder / "tail.jsonl").write_bytes(tail.reply(16).encoded())


def audit(sandbox, folder):
    write_skill(folder / "skills", "wordy", description="Goes on and on. " * 5 + "Use when bored.")
    sandbox.cli("audit", folder / "skills", "--write-baseline", folder / "baseline.json")
