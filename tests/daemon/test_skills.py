import threading

import trio

from skilld.catalog.library import Library
from skilld.config import Config
from skilld.daemon import skills
from skilld.daemon.server import Options, serve


async def test_after_a_quiet_spell_only_a_skills_admission_waits_for_the_disk(
    sandbox, nursery, monkeypatch
):
    disk_answers, refreshed = threading.Event(), Library.refreshed

    def slow(library, config):
        disk_answers.wait()
        return refreshed(library, config)

    monkeypatch.setattr(Library, "refreshed", slow)
    monkeypatch.setattr(skills, "REFRESH_SECONDS", 0)
    monkeypatch.setattr(skills, "STALE_SECONDS", 0)
    monkeypatch.setattr(skills, "PATIENCE_SECONDS", float("inf"))
    options = Options(sandbox.socket, sandbox.state, Config(), (str(sandbox.library),))
    await nursery.start(serve, options)
    sandbox.skill("draft", "priority: 90")

    def agent():
        wire = sandbox.connect()
        try:
            assert wire.call("admit", skill=None)["verdict"] == "go"
            admitted = wire.send("admit", skill="draft")
        finally:
            disk_answers.set()
        return wire.call("finish", run=wire.result(admitted)["run"])["priority"]

    assert await trio.to_thread.run_sync(agent) == 90
