"""What the release stored means the same to today's code."""

import contextlib
import importlib.metadata
import json
import os
import shutil
import sqlite3
import subprocess
import time

import msgspec
import pytest

from tests.durability.samples import FORMATS, in_this_month, reading_of
from tests.durability.sampling.states import dump
from tests.history.transcripts import PRICES, Transcript
from tests.released.surface import fields_of
from tests.support.daemon import eventually
from tests.support.fleet import Fleet
from tests.support.model_server import billed

STATES = sorted(path.parent for path in FORMATS.glob("*/reading.jsonl"))


@pytest.mark.parametrize("sample", STATES, ids=lambda sample: sample.name)
def test_a_state_folder_reads_as_it_did_to_the_code_that_wrote_it(sandbox, sample):
    then = dict(map(json.loads, (sample / "reading.jsonl").read_text().splitlines()))
    now = reading_of(sandbox, sample)
    for name, fields in then.items():
        assert {field: now[name].get(field) for field in fields} == fields, name


def test_a_price_cache_gives_each_kind_of_token_its_rate(sandbox):
    (sample,) = FORMATS.glob("v1-prices/prices-*.json")
    sandbox.state.mkdir(mode=0o700)
    cache = sandbox.state / f"prices-v2-{importlib.metadata.version('genai-prices')}.json"
    shutil.copy(sample, cache)
    wire = sandbox.serve()
    usage = {
        "input_tokens": 1,
        "cache_read_input_tokens": 10,
        "cache_creation_input_tokens": 100,
        "output_tokens": 1000,
    }
    run = wire.call("admit", skill="a")["run"]
    wire.call("charge", run=run, usage=usage, model="claude-sonnet-4-5", provider="anthropic")

    per_million = 1 * 3 + 10 * 0.3 + 100 * 3.75 + 1000 * 15
    assert wire.call("finish", run=run)["cost_usd"] == pytest.approx(per_million / 1e6)
    assert cache.read_bytes() == sample.read_bytes(), "it was built again, and not read"


def test_an_import_database_still_knows_a_copied_call(sandbox):
    shutil.copytree(FORMATS / "v1-import", sandbox.state)
    project = sandbox.home / ".claude/projects/-work"
    project.mkdir(parents=True)
    shutil.move(sandbox.state / "tail.jsonl", project)
    sandbox.config.write_text(PRICES)
    assert sandbox.cli("import", "claude-code").returncode == 0
    assert billed(sandbox.ledger())["output_tokens"] == 2 + 4 + 16


def test_every_column_of_the_import_database_is_in_a_sample(sandbox):
    def columns(paths):
        query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
        for path in paths:
            with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as sql:
                yield from sql.execute(query)

    Transcript().prompt().reply().save(sandbox.home)
    sandbox.config.write_text(PRICES)
    sandbox.cli("import", "claude-code")
    written = set(columns(sandbox.state.glob("*.sqlite")))
    assert written
    assert written <= set(columns(FORMATS.glob("*/*.sqlite")))


def test_a_baseline_still_accepts_its_findings(sandbox):
    sample = FORMATS / "v1-audit"
    done = sandbox.cli("audit", sample / "skills", "--baseline", sample / "baseline.json", "--json")
    accepted = json.loads((sample / "baseline.json").read_text())["accepted"]
    assert (done.returncode, json.loads(done.stdout)["accepted"]) == (0, len(accepted))


@pytest.mark.parametrize("sample", ["v1-claude-code", "later-turns"])
def test_a_shell_call_still_makes_its_command_a_child(sandbox, sample):
    """The sample announces the command `sh copier`."""
    parent = sandbox.serve().call("admit", skill="boss")["run"]
    call = json.loads((FORMATS / sample / "shell-call.json").read_text())
    (sandbox.state / "shell-calls").mkdir()
    announcement = json.dumps(call | {"pid": os.getpid(), "run": parent})
    (sandbox.state / "shell-calls/call").write_text(announcement)
    (sandbox.home / "copier").write_text("skilld run boss -- true; exit")
    subprocess.run(["sh", "copier"], env=sandbox.env, cwd=sandbox.home, check=True)
    assert [(line["skill"], line["parent"]) for line in sandbox.ledger()] == [(None, parent)]


@pytest.mark.integration
def test_a_new_machine_finds_the_fleets_totals_in_redis_and_stores_nothing_unsampled():
    saved = json.loads(in_this_month((FORMATS / "v1-fleet/redis.json").read_text()))
    limits = (FORMATS / "v1-fleet/skilld.toml").read_text().partition("[fleet]")[0]
    with Fleet() as fleet:
        restore(fleet.redis, saved)
        wire = fleet.machine(limits).connect()
        eventually(lambda: wire.call("caps")["caps"][0]["spent"]["tokens"])
        (cap,) = wire.call("caps")["caps"]
        written = redis_fields(dump(fleet.redis))

    assert (cap["spent"]["tokens"], cap["limits"]["tokens"]) == (700, 103_000)
    samples = (json.loads(path.read_text()) for path in FORMATS.glob("*/redis.json"))
    assert written <= set().union(*map(redis_fields, samples))


def restore(redis, saved):
    client, age_ms = redis.client(), time.time() * 1000 - saved["saved_at_ms"]
    for key, content in saved["keys"].items():
        match content:
            case {"string": value}:
                client.set(key, bytes.fromhex(value))
            case {"hash": values}:
                client.hset(key, mapping={k: bytes.fromhex(v) for k, v in values.items()})
            case {"zset": scores}:
                shift_ms = age_ms if key.endswith(":expiries") else 0
                client.zadd(key, {member: score + shift_ms for member, score in scores.items()})


def redis_fields(saved):
    """Each key, and the fields of its values. A pool's are by position, and checked by type."""
    fields = set(saved["keys"])
    for key, content in saved["keys"].items():
        values = [content["string"]] if "string" in content else content.get("hash", {}).values()
        for value in () if key.endswith(":pools") else values:
            fields |= fields_of(msgspec.msgpack.decode(bytes.fromhex(value)), key)
    return fields
