"""Coverage-guided fuzzing: `python -m tests.fuzz TARGET -max_total_time=300`. Needs atheris.

The targets are protocol, manifest, configuration and ledger. Other flags go to libFuzzer.
"""

import contextlib
import json
import os
import sys
import threading
from pathlib import Path

import atheris
import msgspec
import trio

with atheris.instrument_imports(include=["skilld"]):
    from skilld.catalog.skill import parse_skill
    from skilld.config import SkillSection
    from skilld.config.file import parse_config
    from skilld.daemon.server import Options, serve
    from skilld.errors import UsageError
    from skilld.ledger import reader

from tests.fuzz.test_protocol import CONFIG, replies_to
from tests.support.daemon import eventually, scratch_sandbox

MANIFEST = b"""---
name: draft
description: "Drafts: posts."
priority: 80
budget: {max_tokens: 8k, max_wall_seconds: 1.5}
writes_to:
  - &notes notes/
metadata:
  skilld.tier: creative
  skilld: {depends_on: [*notes]}
---
Body
"""
LEDGER = (Path(__file__).parents[1] / "durability/formats/v1/accounting.jsonl").read_bytes()
CONVERSATION = [
    ("admit", {"skill": "a", "parent": "RUN", "follows": True, "load": True, "key": "k"}),
    ("checkpoint", {"run": "RUN", "reserve": 5, "model": "m", "tool": "t"}),
    ("charge", {"run": "RUN", "usage": {"prompt_tokens": 9}, "cost_usd": 0.1, "key": "k"}),
    ("acquire", {"run": "RUN", "paths": ["./x/*"]}),
    ("record", {"key": "k", "t": "2026-01-01T00:00:00Z", "calls": [{"tokens": 1}]}),
    ("plan", {"lane": "l", "tools": ["Bash"], "prompt": "/draft a post"}),
    ("activate", {"lane": "l", "skill": "draft", "explicit": True}),
    ("finish", {"run": "RUN", "partial": "so far"}),
]


def manifest(data):
    policy = parse_skill("/skills/folder/SKILL.md", data).manifest
    msgspec.json.decode(msgspec.json.encode(policy), type=SkillSection)


def configuration(data):
    with contextlib.suppress(UsageError):
        parse_config(data, "skilld.toml")


def ledger(data):
    assert reader.decode(LEDGER + data + b"\n" + LEDGER, reader.Skipped())[-1].skill == "ended"


def protocol_on(sandbox):
    """The daemon runs in a thread of this process, where its coverage can be seen."""
    config = parse_config(CONFIG.encode(), "skilld.toml")
    sandbox.skill("draft")
    options = Options(sandbox.socket, sandbox.state, config, (str(sandbox.library),))
    threading.Thread(target=trio.run, args=(serve, options), daemon=True).start()
    eventually(sandbox.socket.exists)

    def protocol(data):
        with contextlib.closing(sandbox.connect()) as wire:
            sandbox.wires.clear()
            run = wire.call("admit", skill=None, tied=True)["run"]
            replies_to(wire, data.replace(b"RUN", run.encode()))

    return protocol


def main():
    name, flags = sys.argv[1], sys.argv[2:]
    requests = [{"jsonrpc": "2.0", "id": 1, "method": m, "params": p} for m, p in CONVERSATION]
    with scratch_sandbox() as sandbox:
        os.environ.update(sandbox.env)
        target, seed = {
            "manifest": (manifest, MANIFEST),
            "configuration": (configuration, CONFIG.encode()),
            "ledger": (ledger, LEDGER),
            "protocol": (None, "\n".join(map(json.dumps, requests)).encode()),
        }[name]
        corpus = sandbox.folder / "corpus"
        corpus.mkdir()
        (corpus / "seed").write_bytes(seed)
        atheris.Setup([sys.argv[0], str(corpus), *flags], target or protocol_on(sandbox))
        atheris.Fuzz()


main()
