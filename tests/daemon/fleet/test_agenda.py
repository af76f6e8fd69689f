"""An exchange looks at the shares that have changed, however many others there are."""

from skilld.daemon.fleet.agenda import BUSY_SECONDS, Agenda

SHARES = [("team", f"profile-{number}") for number in range(100)]


def test_a_share_is_looked_at_when_it_is_used_or_changed_and_once_more_when_it_falls_idle():
    agenda = Agenda()
    agenda.note_use(SHARES, now=0)
    assert agenda.take(now=0) == dict.fromkeys(SHARES, True)
    agenda.note_use(SHARES[:1], now=1)
    agenda.add([SHARES[1], ("team", "elsewhere")])
    assert agenda.take(now=1) == {SHARES[0]: True, SHARES[1]: True, ("team", "elsewhere"): False}
    assert agenda.take(now=BUSY_SECONDS) == dict.fromkeys(SHARES[1:], False)
    assert agenda.take(now=BUSY_SECONDS) == {}
