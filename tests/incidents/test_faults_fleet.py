"""Redis loses some of the fleet's keys, as it does under `maxmemory`."""

import pytest

from tests.daemon.fleet.test_caps import CAP, LIMIT, agree_on, spend
from tests.support.fleet import Fleet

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
