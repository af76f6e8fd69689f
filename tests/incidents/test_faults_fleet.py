"""Redis loses some of the fleet's keys, as it does under `maxmemory`."""

import contextlib

import pytest

from tests.daemon.fleet.test_caps import CAP, LIMIT, agree_on, spend
from tests.support.fleet import Fleet
from tests.support.released import as_released

pytestmark = pytest.mark.integration

KEYS = ("meta", "machines", "pools", "changes", "expiries")
SPENT = 50_000


@pytest.fixture
def fleet():
    with Fleet() as fleet:
        yield fleet


def key(name):
    return f"skilld:{{default}}:v1:{name}"


@pytest.mark.parametrize("lost", [*KEYS, "pools changes", " ".join(KEYS)])
def test_the_cap_holds_for_a_new_machine_whichever_keys_redis_has_lost(fleet, lost):
    gone, witness = fleet.machines(2, CAP)
    assert spend(gone, up_to=SPENT) == SPENT
    gone.stop()
    agree_on([witness], SPENT)
    redis = fleet.redis.client()
    assert redis.delete(*map(key, lost.split())) == len(lost.split())
    assert LIMIT - 2000 <= SPENT + spend(fleet.machine(CAP)) <= LIMIT
    assert redis.zcard(key("expiries")) == redis.hlen(key("pools"))


@pytest.mark.parametrize("released", ["first", "last"])
def test_the_cap_holds_beside_a_released_daemon_when_the_pools_are_evicted(fleet, released):
    def machine(place):
        with as_released() if place == released else contextlib.nullcontext():
            return fleet.machine(CAP)

    first = machine("first")
    spent = spend(first, up_to=SPENT)
    second = machine("second")
    agree_on([first, second], spent)
    assert fleet.redis.client().delete(key("pools")) == 1
    spent += spend(first, up_to=1000)
    last = machine("last")
    spent += spend(last)
    assert LIMIT - 3000 <= spent <= LIMIT
    agree_on([first, second, last], spent)
