"""A real Prometheus scrapes two daemons under load, and every panel's query is run on it."""

import contextlib
import json
import math
import re
import time
from collections import Counter
from types import SimpleNamespace

import pytest
import yaml

from tests.grafana.files import DASHBOARDS, GRAFANA, PANELS, each_panel
from tests.support.daemon import RpcError, scratch_sandbox
from tests.support.fleet import fleet_table
from tests.support.installs import ROOT
from tests.support.prometheus import Prometheus, promtool
from tests.support.redis import RedisServer

pytestmark = pytest.mark.integration

CONFIG = """
slots = 2
[prices.house]
input = 3
output = 15
cache_read = 0.3
[[caps]]
name = "monthly"
per = "month"
each = "profile"
max_cost_usd = 50.0
max_tokens = 10_000_000
max_billed_tokens = 100_000_000
[[provider_limits]]
name = "account"
max_in_flight = 1
"""
USAGE = {"input_tokens": 900, "cache_read_input_tokens": 8000, "output_tokens": 200}
ODD_NAME = '=once "only" <b>\\'
VARIABLES = {
    "$__range": "1h",
    "$__rate_interval": "1m",
    "$instance": ".*",
    "$profile": ".*",
    "$tier": ".*",
}
# The load breaks nothing, so these have series but may be all 0.
QUIET = re.compile("problems|overdrafts|deferrals|lost|write_errors|dropped|notify|held_req|dead")


def start(sandbox, redis):
    sandbox.skill("draft", "tier: creative\npriority: 10\nbudget: {max_tokens: 100}")
    sandbox.skill("deploy", "tier: engineering\npriority: 90\nwrites_to: [release]")
    return sandbox.serve(CONFIG + fleet_table(redis), metrics=True)


def work(wire):
    """A preemption, a wait for a lock, a budget stop, an unpriced call and a client's mistake."""
    wire.call("plan", lane="chat", profile="studio", tools=["bash"])
    job = {"job": "nightly", "host": "hermes"}
    drafts = [wire.call("admit", skill="draft", profile="studio", **job)["run"] for _ in range(2)]
    deploys = [wire.call("admit", skill="deploy", origin="cron")["run"] for _ in range(2)]
    for run in (*reversed(drafts), *deploys):
        wire.call("checkpoint", run=run, tool="bash")
    for run in (*deploys, *drafts):
        wire.call("charge", run=run, usage=USAGE, model="house")
        wire.call("finish", run=run)
    bare = wire.call("admit", skill=None)["run"]
    wire.call("charge", run=bare, usage=USAGE, model="nobody-knows")
    wire.call("finish", run=bare, outcome="error")
    with contextlib.suppress(RpcError):
        wire.call("finish", run="nobody")


@pytest.fixture(scope="module")
def watched():
    with contextlib.ExitStack() as stack:
        boxes = [stack.enter_context(scratch_sandbox()) for _ in range(2)]
        redis = stack.enter_context(RedisServer(boxes[0].folder))
        wires = [start(box, redis) for box in boxes]
        prometheus = Prometheus(boxes[0].folder, [box.metrics_port for box in boxes])
        stack.callback(prometheus.close)
        prometheus.await_scrapes(2)
        for _ in range(4):
            for wire in wires * 10:
                work(wire)
            prometheus.await_scrapes(1)
        once = wires[0].call("admit", skill=ODD_NAME)["run"]
        wires[0].call("charge", run=once, tokens=77, cost_usd=1.25)
        wires[0].call("finish", run=once)
        prometheus.await_scrapes(2)
        for _ in range(2):
            wires[1].call("admit", skill="deploy")
            wires[0].call("checkpoint", run=wires[0].call("admit", skill=None)["run"], reserve=0)
        prometheus.await_scrapes(2)
        yield SimpleNamespace(boxes=boxes, prometheus=prometheus, ended=time.time())


def filled(query, **chosen):
    for variable, value in (VARIABLES | {f"${k}": v for k, v in chosen.items()}).items():
        query = query.replace(variable, value)
    return query


def results(watched, target):
    """Each series' labels and its values."""
    query, prometheus = filled(target["expr"]), watched.prometheus
    if target["instant"]:
        found = prometheus.query(query, time=watched.ended)
    else:
        span = {"start": watched.ended - 30, "end": watched.ended, "step": "1"}
        found = prometheus.api("query_range", query=query, **span)["result"]
    return [(s["metric"], [float(v) for _, v in s.get("values") or [s["value"]]]) for s in found]


def query_of(title):
    return next(panel for panel in PANELS if panel["title"] == title)["targets"][0]["expr"]


@pytest.mark.parametrize(**each_panel)
def test_every_query_has_data_with_the_labels_that_it_shows(watched, panel):
    for target in panel["targets"]:
        series = results(watched, target)
        assert series, target["expr"]
        shown = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        shown = {"skill"} if panel["type"] == "table" else shown
        assert {label for labels, _ in series for label in labels} == shown, target["expr"]
        values = [value for _, values in series for value in values if math.isfinite(value)]
        assert values, target["expr"]
        assert max(values) > 0 or QUIET.search(target["expr"]), target["expr"]


def test_the_variables_offer_what_was_seen(watched):
    offered = {}
    for variable in DASHBOARDS["cost-centres"]["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        match = {"match[]": filled(series)}
        offered[label] = set(watched.prometheus.api(f"label/{label}/values", **match))
    assert offered == {
        "instance": set(watched.prometheus.targets),
        "profile": {"default", "studio"},
        "tier": {"creative", "domain", "engineering", "none"},
    }


def reported_usd(box):
    rows = json.loads(box.cli("report", "--json").stdout)["rows"]
    return {row["skill"]: row["cost_usd"] for row in rows if row["cost_usd"]}


def panel_usd(watched, at, **chosen):
    found = watched.prometheus.query(filled(query_of("Dearest skills"), **chosen), time=at)
    return {series["metric"]["skill"]: float(series["value"][1]) for series in found}


def test_the_cost_panel_agrees_with_the_report_and_shows_a_single_run(watched):
    """`increase()` extrapolates past the last scrape, so it is exact only at a scrape's time."""
    by_instance = []
    for box, instance in zip(watched.boxes, watched.prometheus.targets, strict=True):
        [last] = watched.prometheus.query(f'timestamp(up{{instance="{instance}"}})')
        by_instance.append(panel_usd(watched, last["value"][1], instance=instance))
        assert by_instance[-1] == pytest.approx(reported_usd(box), rel=1e-3)
    assert by_instance[0][ODD_NAME] == pytest.approx(1.25, rel=1e-3)


def test_the_cost_panel_sums_over_instances_and_follows_the_profile(watched):
    now = watched.ended
    parts = [Counter(panel_usd(watched, now, instance=one)) for one in watched.prometheus.targets]
    assert panel_usd(watched, now) == pytest.approx(parts[0] + parts[1])
    assert list(panel_usd(watched, now, profile="studio")) == ["draft"]
    assert list(panel_usd(watched, now, tier="engineering")) == ["deploy"]


def test_the_page_passes_promtool(watched):
    page = watched.boxes[0].scrape()
    assert "skilld_cap_used_ratio" in page
    promtool("check", "metrics", text=page)


def test_the_manual_and_the_alerts_name_the_metrics_that_exist(watched):
    served = set(re.findall(r"# TYPE (skilld_\w+)", watched.boxes[0].scrape()))
    manual = set(re.findall(r"`(skilld_\w+)`", (ROOT / "docs/watching.md").read_text()))
    assert served <= manual
    groups = yaml.safe_load((GRAFANA / "alerts/rules.yaml").read_text())["groups"]
    queries = " ".join(rule["expr"] for group in groups for rule in group["rules"])
    assert set(re.findall(r"skilld_\w+", queries)) <= served
