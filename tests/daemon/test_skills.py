import threading

import pytest
import trio

from skilld.catalog.library import Library
from skilld.config import Config
from skilld.daemon import skills
from skilld.daemon.server import Options, serve
from tests.support.daemon import write_skill


@pytest.fixture
def disk_answers(monkeypatch):
    """No look at the disk ends before this is set."""
    answers, look = threading.Event(), Library.look

    def slow(*arguments):
        answers.wait()
        return look(*arguments)

    monkeypatch.setattr(Library, "look", slow)
    yield answers
    answers.set()


async def test_after_a_quiet_spell_only_a_skills_admission_waits_for_the_disk(
    sandbox, nursery, monkeypatch, disk_answers, mock_clock
):
    monkeypatch.setattr(skills, "PATIENCE_SECONDS", float("inf"))
    options = Options(sandbox.socket, sandbox.state, Config(), (str(sandbox.library),))
    await nursery.start(serve, options)
    sandbox.skill("draft", "priority: 90")
    mock_clock.jump(2 * skills.STALE_SECONDS)

    def agent():
        wire = sandbox.connect()
        assert wire.call("admit", skill=None)["verdict"] == "go"
        admitted = wire.send("admit", skill="draft")
        disk_answers.set()
        return wire.call("finish", run=wire.result(admitted)["run"])["priority"]

    assert await trio.to_thread.run_sync(agent) == 90


async def test_others_are_served_while_a_project_is_first_read(
    sandbox, nursery, monkeypatch, disk_answers
):
    monkeypatch.setattr(skills, "PATIENCE_SECONDS", 0)
    await nursery.start(serve, Options(sandbox.socket, sandbox.state, Config()))
    write_skill(sandbox.folder / ".agents/skills", "draft", "priority: 90")

    def agents():
        newcomer, other = sandbox.connect(), sandbox.connect()
        admitted = newcomer.send("admit", skill="draft", workdir=str(sandbox.folder))
        behind = newcomer.send("hello")
        assert other.call("admit", skill="elsewhere")["verdict"] == "go"
        disk_answers.set()
        first, second = newcomer.read(), newcomer.read()
        assert (first["id"], second["id"]) == (admitted, behind)
        return other.call("finish", run=first["result"]["run"])["priority"]

    assert await trio.to_thread.run_sync(agents) == 90
