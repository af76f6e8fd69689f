import random

from skilld.kernel.timers import Timers


def test_timers_fire_once_and_in_order_while_replaced_ones_are_swept():
    chance, timers, expected = random.Random(0), Timers(), {}
    for now_ms in range(5000):
        run = f"r{chance.randrange(300)}"
        expected[run] = now_ms + chance.choice((1, 50, 10**6))
        timers.set(run, "lease", expected[run])
        due = sorted((at_ms, run, "lease") for run, at_ms in expected.items() if at_ms <= now_ms)
        assert timers.next_ms <= min(expected.values())
        assert [timers.pop_due(now_ms) for _ in range(len(due) + 1)] == [*due, None]
        for _, fired, _ in due:
            del expected[fired]
    assert len(timers._heap) + len(timers._unswept) < 1000
