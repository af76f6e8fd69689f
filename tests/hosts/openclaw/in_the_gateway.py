"""What only OpenClaw does. These tests join its conformance class, to share that one's gateway."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

from tests.hosts.conformance.bench import Bench
from tests.hosts.conformance.script import ANSWER, Script
from tests.hosts.conformance.suite import NOBODY_GIVES_UP, note
from tests.hosts.conformance.test_hermes import HermesDriver
from tests.support.claude_code import ClaudeCode
from tests.support.daemon import write_skill
from tests.support.model_server import Gate, Reply, billed, say, steps, use
from tests.support.openclaw import BY_CLAUDE_CODE, OTHER_AGENT, PATIENCE_SECONDS

ONE_DOLLAR = """
[prices.mock]
input = 0
output = 100
[[caps]]
name = "all"
per = "month"
max_cost_usd = 1
"""


def await_run(bench, **fields):
    return bench.host.openclaw.until(lambda: bench.live_runs(**fields))[0]


def answer_of(chat, keys=None):
    return chat.communicate(keys, PATIENCE_SECONDS)[0]


def whose(lines):
    return {(line["profile"], line["origin"], line.get("job")) for line in lines}


class InTheGateway:
    def test_with_one_slot_a_person_in_one_agent_preempts_a_cron_job_in_another(self, bench):
        host, openclaw = bench.host, bench.host.openclaw
        bench.serve(NOBODY_GIVES_UP.format(1))
        job_call = Gate(host.shell(f"echo job >> {host.workdir}/done.log"))
        person_call = Gate(host.shell(note("person")[1]))
        job, person = steps(job_call, say("Digest sent.")), steps(person_call, say(ANSWER))
        bench.model.script = lambda call: (job if "Nightly" in call.text else person)(call)

        finish_job = openclaw.start_job("digest", "Nightly", OTHER_AGENT)
        job_call.wait()
        chat = openclaw.chat("Urgent")
        await_run(bench, profile="main", state="queued")
        job_call.open()
        person_call.wait()
        await_run(bench, profile=OTHER_AGENT, state="suspended")
        person_call.open()

        assert ANSWER in answer_of(chat)
        assert [run["status"] for run in finish_job()] == ["ok"]
        assert bench.lines_in("done.log") == ["person", "job"]
        ledger = bench.settled_ledger()
        assert [(x["outcome"], x.get("preemptions")) for x in ledger] == [("ok", None), ("ok", 1)]
        assert whose(ledger) == {("main", "interactive", None), (OTHER_AGENT, "cron", "digest")}
        lanes = {line["conversation"] for line in ledger}
        assert whose(x for x in bench.imported() if x["conversation"] in lanes) == whose(ledger)

    def test_its_job_and_one_of_hermes_take_turns_at_a_lock_and_share_a_dollar(self, bench):
        host, openclaw = bench.host, bench.host.openclaw
        hermes = Bench(bench.sandbox, bench.model, HermesDriver(bench.sandbox, bench.model))
        hermes.skill("swap-shift", f"writes_to: [{host.workdir}/roster.json]")
        hermes.skilld("attach")
        bench.serve(NOBODY_GIVES_UP.format(2) + ONE_DOLLAR)

        def sixty_cents(driver):
            return replace(driver.shell(note(driver.name)[1]), output_tokens=6000)

        holding = Gate(sixty_cents(hermes.host))
        first = Script(hermes.host, [("load", "swap-shift"), holding])
        second = Script(host, [("load", "swap-shift"), note("in"), sixty_cents(host), note("over")])
        bench.model.script = lambda call: (second if "exec" in call.tools else first)(call)
        try:
            hermes_job = openclaw.threads.submit(hermes.host.run_job, "rota", first.prompt)
            holding.wait()
            finish_job = openclaw.start_job("swaps", second.prompt)
            waiting = await_run(bench, host="openclaw", reason="lock")
            assert waiting["blocker"] == await_run(bench, host="hermes", skill="swap-shift")["run"]
            holding.open()
            hermes_job.result()
            finish_job()
        finally:
            hermes.host.close()

        ledger = bench.settled_ledger()
        ends = [(x["host"], x["job"], x.get("reason")) for x in ledger if x["skill"]]
        assert ends == [("hermes", "rota", None), ("openclaw", "swaps", "cap_exceeded")]
        assert bench.lines_in("done.log") == ["hermes", "in"]
        for name in ("hermes", "openclaw"):
            assert 0.6 < sum(x.get("cost_usd") or 0 for x in ledger if x["host"] == name) < 0.7

    def test_a_subagents_report_and_a_heartbeat_are_not_a_person(self, bench):
        host, openclaw = bench.host, bench.host.openclaw
        bench.serve()
        parent = steps(host.delegate("Count the chairs.", reports=True), say(ANSWER))
        bench.model.script = lambda call: parent(call) if "Seat us" in call.prompt else say("Nine.")
        openclaw.say("Seat us.").result()
        openclaw.until(lambda: len(bench.sandbox.ledger()) >= 3)
        openclaw.start_job("stretch", "Stand up.", by_heartbeat=True)()

        ledger = bench.settled_ledger()
        assert whose(ledger) == {
            ("main", "interactive", None),
            ("main", "background", None),
            ("main", "background", "heartbeat"),
        }
        talks = {line["conversation"] for line in ledger}
        imported = [line for line in bench.imported() if line["conversation"] in talks]
        assert (whose(imported), billed(imported)) == (whose(ledger), billed(ledger))

    def test_a_person_who_stops_a_queued_turn_takes_it_out_of_the_queue(self, bench):
        bench.serve(NOBODY_GIVES_UP.format(1))
        bench.daemon.call("admit", skill="a", tied=True)
        script = bench.script()
        chat = bench.host.openclaw.chat(script.prompt)
        await_run(bench, state="queued")
        assert "aborted" in answer_of(chat, "stop\n")

        (line,) = bench.host.openclaw.until(bench.sandbox.ledger)
        assert (line["outcome"], script.calls) == ("cancelled", [])

    def test_a_turn_that_is_retried_is_one_run_and_a_compressed_reply_is_imported(self, bench):
        bench.serve()
        replies = [say("Long. " * 1000, output_tokens=2000), Reply("Busy.", status=429)]
        bench.model.script = lambda _: replies.pop()
        assert "Long." in bench.host.start("Go.")()

        (line,) = bench.settled_ledger()
        assert (line["outcome"], line["output_tokens"]) == ("ok", 2000)
        file = bench.host.openclaw.root / "agents/main/agent/openclaw-agent.sqlite"
        query = "SELECT event_json FROM transcript_events WHERE session_id = ?"
        with closing(sqlite3.connect(f"file:{file}?mode=ro", uri=True)) as sql:
            texts = [text for (text,) in sql.execute(query, line["conversation"].split(":")[1:])]
        assert None in texts
        assert not [text for text in texts if text and "Long. Long." in text]
        imported = [x for x in bench.imported() if x["conversation"] == line["conversation"]]
        assert billed(imported) == billed([line])

    def test_the_catalog_is_the_index_that_the_model_gets_and_a_named_skill_shows(self, bench):
        openclaw = bench.host.openclaw
        own = openclaw.root / OTHER_AGENT
        write_skill(own / "skills/by/topic", "notes", description="The agent's own.")
        for above in ("1/2/3/4/5", "1/2/3/4/5/6"):
            write_skill(own / "skills" / above, f"below-{above[-1]}")
        write_skill(own / ".agents/skills", "filing")
        write_skill(own / "skills", "by-hand", "disable-model-invocation: true")
        write_skill(own / "skills/filing-too", "within")
        write_skill(own / "skills", "filing-too")
        write_skill(bench.sandbox.home / ".agents/skills", "everyones")
        bench.serve()
        bench.model.script = steps(say(ANSWER))
        openclaw.say("Use $sonnet_writer.", OTHER_AGENT).result()

        offered = set(re.findall("<location>(.*)</location>", bench.model.calls[0].system))
        offered = {re.sub("^~", str(bench.sandbox.home), path) for path in offered}
        listed = bench.sandbox.cli("skills", "--json", "--profile", OTHER_AGENT, env=openclaw.env)
        paths = {row["path"] for row in json.loads(listed.stdout)}
        assert paths == offered | {f"{own}/skills/by-hand/SKILL.md"}
        assert f"{own}/skills/by/topic/notes/SKILL.md" in offered
        assert [path for path in offered if "node_modules" in path]

    def test_the_chat_command_shows_the_status_only_when_that_is_on_and_doctor_agrees(self, bench):
        openclaw = bench.host.openclaw
        bench.serve(ONE_DOLLAR)
        assert "This command is off" in answer_of(openclaw.chat("/skilld"))
        bench.sandbox.config.write_text(f"chat_status = true\n{ONE_DOLLAR}")
        bench.daemon.call("reload")
        shown = json.loads(answer_of(openclaw.chat("/skilld pause")))["message"]["content"]
        assert shown[0]["text"].split() == bench.daemon.call("chat_status")["text"].split()
        assert (bench.model.calls, bench.daemon.call("status").get("pauses", [])) == ([], [])

        told = bench.sandbox.cli("doctor", "--json", env=openclaw.env)
        (report,) = (h for h in json.loads(told.stdout)["hosts"] if h["host"] == "openclaw")
        assert (report["version_was_run"], report["profiles"][0]["condition"]) == (True, "current")

    def test_a_turn_handed_to_claude_code_is_billed_once_and_in_full_if_that_is_attached(
        self, bench
    ):
        openclaw, claude = bench.host.openclaw, ClaudeCode(bench.sandbox, bench.model)
        (openclaw.bin / "claude").unlink(missing_ok=True)
        (openclaw.bin / "claude").symlink_to(claude.binary)
        # OpenClaw keeps its own such variables from the program.
        claude.settings(env={k: v for k, v in claude.env.items() if k.startswith(("ANT", "CLAU"))})
        greet, retired = (
            steps(use("Bash", command="echo hello"), say(ANSWER)),
            Reply("The model mock does not exist.", status=404),
        )
        bench.model.script = lambda call: greet(call) if call.api == "messages" else retired

        bench.serve()
        assert ANSWER in openclaw.say("Greet.", **{"x-openclaw-model": BY_CLAUDE_CODE}).result()
        read_from_cache = bench.model.calls[-1].usage["cache_read_tokens"]
        openclaw.until(lambda: billed(bench.sandbox.ledger())["cache_read_tokens"])
        assert billed(bench.sandbox.ledger())["cache_read_tokens"] == read_from_cache
        assert "a program that is not attached" in openclaw.log.read_text()
        bench.clear()

        claude.attach()
        bench.serve(NOBODY_GIVES_UP.format(1))
        assert ANSWER in openclaw.say("Greet.", OTHER_AGENT).result()
        ledger = bench.settled_ledger()
        (outer,) = (line for line in ledger if line["host"] == "openclaw")
        inner, *_ = (line for line in ledger if line["host"] == "claude-code")
        assert (inner["parent"], inner["tool_calls"], outer["tool_calls"]) == (outer["run"], 1, 0)
        assert outer["conversation"] not in [line["conversation"] for line in bench.imported()]
        shutil.rmtree(claude.root)
