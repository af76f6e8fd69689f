"""The live view, headless, on the real daemon."""

import asyncio
import re
import signal
import time
from contextlib import asynccontextmanager

from skilld.cli.top.app import Top
from skilld.cli.top.panes import Lens
from tests.cli.live.test_commands import HOSTILE, admit, live
from tests.cli.top.picture import busy_day
from tests.support.daemon import PATIENCE_SECONDS


class Operator:
    def __init__(self, pilot):
        self.pilot = pilot

    @property
    def screen(self):
        # Textual offers no public way to read the screen as text.
        strips = self.pilot.app.screen._compositor.render_strips()
        return "\n".join(strip.text for strip in strips)

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def see(self, pattern, is_there=True):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while bool(re.search(pattern, self.screen)) != is_there:
            assert time.monotonic() < deadline, f"{pattern}\n{self.screen}"
            await asyncio.sleep(0.02)


@asynccontextmanager
async def watching(sandbox, size):
    app = Top(str(sandbox.socket), Lens(), interval_ms=250)
    async with app.run_test(size=size, notifications=True) as pilot:
        operator = Operator(pilot)
        await operator.see(r"today \S+ \S+ tok")
        yield operator


def watch(sandbox, size=(80, 24)):
    """Runs the decorated steps at once. Textual needs asyncio, and async tests here get trio."""

    async def session(steps):
        async with watching(sandbox, size) as operator:
            await steps(operator)

    return lambda steps: asyncio.run(session(steps))


def by_skill(wire):
    return {run["skill"]: run for run in live(wire).values()}


def test_every_pane_is_in_reach_at_80_by_24_without_colour(sandbox, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    busy_day(sandbox)

    @watch(sandbox)
    async def _(top):
        await top.see(r"> 10 plan-shifts +office +running +30↑70 ■\S{4} +\d+% +[\d,]+ +\$0.07")
        await top.see(r"1 +19 storyboard +\S+ slot +release-notes #12")
        for key, pattern in {
            "3": r">….*/docs/CHANGELOG.md +release-notes #12 +docs +1",
            "tab": r"storyboard +studio +budget_exceeded",
            "5": r">paper-digest +4 +78,500 +\$3.41",
            "6": r"unattended +day +cost +\$5.00 +\$3.69 +\$0.00 +\$1.31",
            "?": "kill the run and everything under it",
        }.items():
            await top.press(key)
            await top.see(pattern)
        await top.press("escape", "z")
        await top.see("plan-shifts", is_there=False)
        await top.press("escape")
        await top.pilot.resize_terminal(130, 36)
        await top.see(r"(?s)TOOLS.*BLOCKER.*HOLDER.*OUTCOME.*RESERVED")
        await top.press("q")
        assert top.pilot.app.return_code == 0


def test_sort_and_filter_choose_the_rows(sandbox):
    busy_day(sandbox)

    @watch(sandbox)
    async def _(top):
        await top.press("s")
        await top.see(r"(?s)by cost.*> 14 .*13 paper-digest.*15 incident-triage.*12 release-notes")
        await top.press("S")
        await top.see(r"> 17 approve-leave")
        # While the filter is typed, letters are not commands.
        await top.press("t", "/", *"k-")
        await top.see(r"Runs\(1\)[^$]*link-check")
        await top.press("escape", "/", *"log", "enter")
        await top.see(r"Runs\(3\)")
        await top.see(r"└ log-search")
        await top.press("escape")
        await top.see(r"Runs\(10\)")


def test_keys_steer_the_selected_run(sandbox):
    wire = busy_day(sandbox)

    @watch(sandbox)
    async def _(top):
        await top.press("down", "e")
        await top.see("no limits of its own")
        await top.press("down", "r", "x", "enter")
        await top.see("not a priority")
        await top.press("backspace", "0", "enter")
        await top.see(r"release-notes +docs +\w+ +0↑30 ")
        await top.press("e", *"2k", "enter")
        await top.see(r"release-notes .* 69%")
        assert by_skill(wire)["release-notes"]["limits"] == {"tokens": 10_000}

        await top.press("up", "k")
        await top.see("and the 1 run under it")
        await top.press("n")
        assert not any(run["stopped"] for run in live(wire).values())
        await top.press("k", "y")
        await top.see(r"release-notes +docs +stopping")
        assert sum(run["stopped"] for run in live(wire).values()) == 2


def test_the_cursor_and_the_story_follow_their_run_across_a_crash(sandbox):
    wire = sandbox.serve("slots = 2")
    first, _, third = (admit(wire, skill) for skill in ("first", "second", "third"))

    @watch(sandbox)
    async def _(top):
        await top.press("down", "down", "enter")
        await top.see(r"(?s)third \(run \S+\) has not started.*number 1 in line.*Behind +second")
        sandbox.stop(signal.SIGKILL)
        await top.see("Out of date")
        wire = sandbox.serve()
        wire.call("finish", run=first)
        await top.see(r"(?s)> +3 third +default +running.*is running")
        assert "Out of date" not in top.screen

        # The run ends while the question is open, and its neighbour must not pay for that.
        await top.press("k")
        wire.call("finish", run=third, outcome="error")
        await top.press("y")
        await top.see(r"(?s)ended with an error.*already ended")
        assert not by_skill(wire)["second"]["stopped"]


def test_a_hostile_name_is_text_in_every_pane_and_dialog(sandbox):
    wire = sandbox.serve("[skills.'*']\nbudget = {max_tokens = 9}")
    admit(wire, HOSTILE)
    shown = re.escape(r'=1+1 \x1b[31m[bold red]"x"[/] [/oops]')

    @watch(sandbox, size=(200, 40))
    async def _(top):
        await top.see(rf"(?s)> +1 +{shown}.*Today.*=1\+1 \\x1b")
        for keys, pattern in [
            (["w"], f"Why.*\n.*{shown}"),
            (["w", "r"], f"Renice.*\n.*\n.*{shown}"),
            (["escape", "e"], f"Extend.*\n.*\n.*{shown}"),
            (["escape", "k"], f"Stop {shown}"),
            (["y"], f"Stopped {shown}"),
            (["/", *"[/"], r"Runs\(1\)(?s:.*)/ \[/"),
        ]:
            await top.press(*keys)
            await top.see(pattern)
            assert top.screen.replace("\n", "").isprintable()


def test_the_last_of_5000_runs_is_one_key_away(sandbox):
    wire = sandbox.serve("slots = 8")
    for _ in range(25):
        for request in [wire.send("admit", skill=f"skill-{number}") for number in range(200)]:
            wire.result(request)

    @watch(sandbox)
    async def _(top):
        await top.press("end")
        await top.see(r">5000 skill-199 +default +queued")
        await top.press("2", "end")
        await top.see(r">4,992 +5000 +skill-199 .* slot +skill-7 #8")
