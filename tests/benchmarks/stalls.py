"""How long an agent's request can be held up by the daemon's other work."""

import contextlib
import fcntl
import os
import pty
import socket
import struct
import subprocess
import termios
import time
from functools import partial

from skilld.daemon.metrics.labels import MAX_MODEL_SETS, MAX_PROFILES, MAX_SKILL_SETS, OTHER
from skilld.daemon.skills import STALE_SECONDS
from skilld.ledger.journal import JOURNAL_NAME
from tests.benchmarks import crowds
from tests.benchmarks.footprint import restart_seconds
from tests.benchmarks.measure import Figure, compare, paired, percentile, seconds_of
from tests.benchmarks.probe import PAUSE_SECONDS, STALL
from tests.benchmarks.servers import child, daemon
from tests.benchmarks.traffic import DETAILED, Caller, check_ledger
from tests.support.daemon import SKILLD, eventually

CAP_FOR_EACH_SKILL = '[[caps]]\nname = "each"\neach = "skill"\nper = "month"\nmax_cost_usd = 100\n'
# A compaction shows on the disk a little after it starts, and a little before it ends.
MARGIN_SECONDS = 0.25


def rescan(scale):
    """The first admission after a quiet spell waits while the skills are looked at again."""
    with daemon(scale) as sandbox, Caller(sandbox.socket) as caller:
        first, second = [], []
        for _ in range(scale.slow_rounds):
            time.sleep(STALE_SECONDS)
            first.append(caller.one_run()[0])
            second.append(caller.one_run()[0])
        check_ledger(sandbox, [caller])
    measure = f"`admit` after a quiet second, {scale.skills} skills"
    yield compare(measure, "ms", first, "the next one", second)


def scrape(scale):
    with daemon(scale, CAP_FOR_EACH_SKILL) as sandbox, Caller(sandbox.socket) as caller:
        _use_up_labels(sandbox)
        seconds = [seconds_of(sandbox.scrape)]

        def scraped():
            started = time.perf_counter()
            with socket.create_connection(("127.0.0.1", sandbox.metrics_port)) as scraper:
                scraper.sendall(b"GET /metrics HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n")
                scraper.setblocking(False)
                trips = _probe(caller, lambda: _drain(scraper.fileno()) != 0)
            seconds.append(time.perf_counter() - started)
            return trips

        results = paired(
            scale.rounds // 2 + 1, during=scraped, quiet=lambda: _probe(caller, _for(seconds[-1]))
        )
        check_ledger(sandbox, [caller])
    yield from _tails(
        "a scrape at the label limit", results["during"], "no scrape", results["quiet"]
    )


def top(scale):
    """`top` keeps drawing through both daemons' rounds, so both share the cores with it."""
    config = crowds.settings(scale.live_runs)
    with daemon(scale, config) as watched, daemon(scale, config) as unwatched:
        for sandbox in (watched, unwatched):
            crowds.crowd(sandbox, scale.live_runs)
        with _open_top(watched) as screen, Caller(watched.socket) as one:

            def play(caller):
                # This daemon was quiet during the other's round; `rescan` measures that wait.
                caller.one_run()
                has_time = _for(scale.idle_seconds / 10)
                return _probe(caller, lambda: _drain(screen) != 0 and has_time())

            with Caller(unwatched.socket) as other:
                results = paired(scale.slow_rounds, on=partial(play, one), off=partial(play, other))
    yield from _tails(
        f"`top` on {scale.live_runs:,} runs", results["on"], "no `top`", results["off"]
    )


def ps(scale):
    with daemon(scale, crowds.settings(scale.live_runs)) as sandbox:
        crowds.crowd(sandbox, scale.live_runs)
        with Caller(sandbox.socket) as caller:

            def listed():
                with child([*SKILLD, "ps"], env=sandbox.env, stdout=subprocess.DEVNULL) as process:
                    trips = _probe(caller, lambda: process.poll() is None)
                assert process.returncode == 0
                return trips

            results = paired(
                scale.slow_rounds,
                during=listed,
                quiet=lambda: _probe(caller, _for(scale.idle_seconds / 10)),
            )
    yield from _tails(
        f"`ps` on {scale.live_runs:,} runs", results["during"], "no `ps`", results["quiet"]
    )


def compaction(scale):
    """Steady traffic fills the tables, and then brings on one compaction after another."""
    config = "lease_seconds = 3600\n[ledger]\nrotate_megabytes = 100000\n"
    with daemon(scale, config) as sandbox:
        crowds.crowd(sandbox, scale.live_runs)
        with Caller(sandbox.socket, DETAILED) as caller:
            with contextlib.closing(caller.batches(24)) as batches:
                while caller.runs < scale.ended_runs:
                    next(batches)
            with contextlib.closing(caller.batches(2)) as batches:
                journal = sandbox.state / JOURNAL_NAME
                during, between = zip(
                    *(_through_compaction(batches, journal) for _ in range(scale.slowest_rounds)),
                    strict=True,
                )
        check_ledger(sandbox, [caller])
        measure = "Longest round trip during compaction, tables full"
        yield Figure(measure, "ms", max(during), "between compactions", max(between), (), STALL)
        yield Figure("Restart after a kill, tables full", "ms", restart_seconds(sandbox))


def _through_compaction(batches, journal):
    """The longest round trip around the next compaction, and the longest before it."""
    draft, inode = journal.with_suffix(".draft"), journal.stat().st_ino
    trips, began, ended = [], None, None
    while ended is None or time.perf_counter() < ended + MARGIN_SECONDS:
        sent = time.perf_counter()
        next(batches)
        trips.append((now := time.perf_counter(), now - sent))
        if ended is None and journal.stat().st_ino != inode:
            ended = now
        if began is None and (ended or draft.exists()):
            began = sent - MARGIN_SECONDS
    return (
        max(seconds for at, seconds in trips if at >= began),
        max((seconds for at, seconds in trips if at < began), default=0),
    )


def _tails(what, ours, baseline, theirs):
    p99s = [[percentile(trips, 99) for trips in rounds] for rounds in (ours, theirs)]
    yield compare(f"p99 round trip during {what}", "ms", p99s[0], baseline, p99s[1])
    longest = [max(map(max, rounds)) for rounds in (ours, theirs)]
    yield Figure("The longest of any round", "ms", longest[0], baseline, longest[1], (), STALL)


def _probe(caller, goes_on):
    """The round trips of one run after another, with a pause in which other work can start."""
    trips = caller.one_run()
    while goes_on():
        time.sleep(PAUSE_SECONDS)
        trips += caller.one_run()
    return trips


def _for(seconds):
    deadline = time.perf_counter() + seconds
    return lambda: time.perf_counter() < deadline


def _drain(fd):
    """How much there was to read: None for nothing yet, and 0 at the end."""
    try:
        return len(os.read(fd, 1 << 20))
    except BlockingIOError:
        return None


def _use_up_labels(sandbox):
    wire, usage = sandbox.connect(), {"input_tokens": 100, "output_tokens": 10}
    for number in range(MAX_SKILL_SETS + MAX_MODEL_SETS):
        profile = f"profile-{number % (MAX_PROFILES + 1)}"
        run = wire.call("admit", skill=f"skill-{number}", profile=profile)["run"]
        wire.call("charge", run=run, usage=usage, model=f"model-{number}", cost_usd=0.01)
        wire.call("finish", run=run)
    page = sandbox.scrape()
    assert all(f'{label}="{OTHER}"' in page for label in ("skill", "model", "profile"))


@contextlib.contextmanager
def _open_top(sandbox):
    """The real `skilld top` on a terminal, once it has drawn the crowd. Yields the screen's end."""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    environment, drawn = {**sandbox.env, "TERM": "xterm-256color"}, bytearray()
    os.set_blocking(screen, False)

    def shows_crowd():
        with contextlib.suppress(BlockingIOError):
            drawn.extend(os.read(screen, 1 << 20))
        return b"crowd" in drawn

    try:
        with child([*SKILLD, "top"], env=environment, start_new_session=True, **streams) as process:
            eventually(shows_crowd)
            yield screen
            assert process.poll() is None, "top ended early"
    finally:
        os.close(screen)
        os.close(terminal)
