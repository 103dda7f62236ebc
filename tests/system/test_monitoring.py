"""The status page in real Chromium, and the metrics and rules in real promtool, over simulated nodes."""

import http.client
import json
import random
import re
import time
from contextlib import closing
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from fleetmem.daemon.state.state import Pause
from fleetmem.errors import FleetmemError
from fleetmem.protocol.events import CapHit, Usage
from fleetmem.protocol.report import SearchFacts
from fleetmem.web.metrics import FAMILIES
from fleetmem.web.server import serve_page
from tests.support.monitoring import fetch, promtool
from tests.support.waiting import wait_until

RULES = Path(__file__).parents[2] / "docs/prometheus/fleetmem.rules.yaml"
MARKUP = '"><img src=x onerror="window.ran=1"></title></svg><script>window.ran=1</script>`<b>'


@pytest.fixture
def fleet(simulate):
    """Three hosts after a healthy week that ends now."""
    rng, step = random.Random(0), 2 * 3600
    sim = simulate("atlas", "nas", "pi", start=time.time() - 84 * step, alerts={"interval": "2s"})
    for _ in range(84):
        for node in sim.nodes.values():
            node.writes(rng.uniform(13, 30))
            node.memories += rng.randrange(9)
            node.change("journal", queued=rng.choice([0, 0, 0, 0, 1, 1, 3]))
            spent = {"input_tokens": 9000, "output_tokens": 4000, "cost": rng.uniform(0.002, 0.03)}
            node.usage.append(
                Usage(hour=sim.now // 3600 * 3600 + step, agent="ops", stage="extract", **spent)
            )
        assert sim.passes(1, every=step) == []
    return sim


def sicken(sim):
    sim.nodes["atlas"].writes(2.1, 1.6, 2.4, 1.9, 2.8, 1.4)
    sim.nodes["nas"].change("runner", mode="pro")
    sim.nodes["nas"].happens(
        CapHit(agent="ops-nas", stage="reconcile", cap=16000, recovered=True, owner="fleetmem")
    )
    sim.passes(2, every=1)


@pytest.mark.parametrize(("width", "dark"), [(1200, False), (360, True)])
def test_the_page_shows_a_healthy_fleet_and_then_by_itself_a_sick_one(fleet, browser, tmp_path, width, dark):
    with serve_page(fleet.daemon, 0) as url:
        fleet.catch_up()
        browser.open(url, width, dark)
        for words in ("All is well", "too fast < 5.", "ops-atlas", "Cost per day"):
            assert words in browser.text()
        assert browser.value("document.querySelectorAll('.timeline rect.pass').length") >= 3 * 6
        browser.screenshot(tmp_path / "healthy.png")

        sicken(fleet)
        wait_until(lambda: "3 alerts firing" in browser.text(), "the page to refresh itself")
        assert "fleetmem alerts rebaseline atlas" in browser.text()
        assert browser.value("document.querySelectorAll('.writes circle.fail').length") == 6
        assert browser.value("document.querySelector('#checks td.fail').title") == "fail: pro"
        browser.screenshot(tmp_path / "sick.png")
        assert browser.value("document.documentElement.scrollWidth") <= width
        background = browser.value("getComputedStyle(document.body).backgroundColor")
        assert (int(re.search(r"\d+", background)[0]) < 128) == dark
        loaded = browser.value("performance.getEntriesByType('resource').map(entry => entry.name)")
        assert loaded and all(name.startswith(url) for name in loaded)


def test_the_page_says_so_when_the_controller_has_gone(simulate, browser):
    sim = simulate(start=time.time(), alerts={"interval": "1s"})
    with serve_page(sim.daemon, 0) as url:
        sim.catch_up()
        browser.open(url)
        assert "out of date" not in browser.text()
    wait_until(lambda: "out of date" in browser.text(), "the warning")


def test_markup_in_a_name_or_an_error_stays_text(simulate, browser):
    sim = simulate("atlas", "pi", start=time.time() - 86400)
    atlas = sim.nodes["atlas"]
    agent = atlas.spec.agents[0].model_copy(update={"name": MARKUP})
    atlas.spec = atlas.spec.model_copy(update={"agents": (agent,)})
    atlas.change("runner", llm_model=MARKUP)
    sim.now += 86000
    atlas.digest_error = sim.nodes["pi"].unreachable = MARKUP
    atlas.digest()
    sim.state.pauses.put(Pause(until=sim.now + 3600, reason=MARKUP), "pi")
    sim.passes()
    sim.catch_up()
    with serve_page(sim.daemon, 0) as url:
        browser.open(url)
        assert browser.text().count(MARKUP) >= 6
        assert browser.value("[document.images.length, document.scripts.length, window.ran]") == [0, 1, None]
        promtool("check", "metrics", input=fetch(url + "metrics"))


def test_the_server_only_reads_and_only_answers_to_its_own_name(simulate):
    sim = simulate()
    with serve_page(sim.daemon, 0) as url:
        port = int(url.rstrip("/").rpartition(":")[2])

        def status(method, path, **headers):
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                connection.request(method, path, headers=headers)
                return connection.getresponse().status

        assert "Taking the first look" in fetch(url)
        assert status("POST", "/") == 501
        assert status("GET", "/server.py") == 404
        assert status("GET", "/", Host="localhost.example") == 403
        with pytest.raises(FleetmemError, match=f"port {port}.*--port"), serve_page(sim.daemon, port):
            pass


def test_promtool_passes_the_metrics_and_they_hold_all_that_the_rules_ask_for(fleet):
    fleet.nodes["atlas"].facts["searches"] = SearchFacts(total=5, seconds=1.5, within={0.1: 1, 1.0: 4})
    fleet.nodes["pi"].unreachable = "ssh: timed out"
    sicken(fleet)
    with serve_page(fleet.daemon, 0) as url:
        text = fetch(url + "metrics")
    promtool("check", "metrics", input=text)
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    series = {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for sample in samples
    }
    assert len(series) == len(samples)  # promtool lets duplicates pass
    assert series["fleetmem_write_duration_seconds_count", "atlas", "reconciled"] == 90
    assert series["fleetmem_recall_duration_seconds_bucket", "atlas", "+Inf"] == 5
    assert series["fleetmem_cap_hits_total", "nas", "true"] == 1
    assert series["fleetmem_checks", "mode", "nas", "fail"] == 1
    assert series["fleetmem_tokens_total", "ops", "atlas", "output", "extract"] == 83 * 4000
    assert series["fleetmem_host_state", "pi", "unreachable"] == 1
    assert ("fleetmem_queued_writes", "pi") not in series
    assert set(re.findall(r"fleetmem_\w+", RULES.read_text())) <= {sample.name for sample in samples}


# For each rule: a series, its values each minute when all is well and when it is not, and what else it reads.
SICK = {
    "ControllerDown": ('up{job="fleetmem"}', "1x99", "0x99", {}),
    "ControllerStalled": (
        "last_pass_timestamp_seconds",
        "0+60x99",
        "0x99",
        {"watch_interval_seconds": "30x99"},
    ),
    "MessagesUndelivered": ("undelivered_messages", "0x99", "1x99", {}),
    "HostDown": ('host_state{host="a",state="unreachable"}', "0x99", "1x99", {}),
    "SidecarDown": ('host_state{host="a",state="blocked"}', "0x99", "1x99", {}),
    "GatewayDown": ('gateway_up{host="a"}', "1x99", "0x99", {}),
    "Drift": ('checks{host="a",check="mode",status="fail"}', "0x99", "1x99", {}),
    "ExtractionDoubtful": ('checks{host="a",check="extraction",status="warn"}', "0x99", "1x99", {}),
    "CannotCheck": (
        'checks{host="a",check="service",status="unknown"}',
        "0x40 1x59",
        "1x99",
        {'host_state{host="a",state="serving"}': "1x99"},
    ),
    "DeepLookOverdue": ('last_deep_look_timestamp_seconds{host="a"}', "0x99", "-200000x99", {}),
    "SpendLimitReached": ('spend_limit_reached{host="a"}', "0x99", "1x99", {}),
    "WritesTooFast": ('writes_too_fast{host="a"}', "0x99", "1x99", {}),
    "TokenCapHit": ('cap_hits_total{host="a",recovered="true"}', "4x99", "0x80 1x19", {}),
    "WritesBacklog": ("queued_writes", "200-1x99", "5+1x99", {"oldest_queued_write_age_seconds": "2000x99"}),
    "WriteParked": ('parked_writes{host="a"}', "0x99", "1x99", {}),
    "RecallFailing": ('recall_degraded_total{host="a"}', "0x80 1x19", "0+1x99", {}),
    "DigestOverdue": ('last_good_digest_timestamp_seconds{host="a"}', "0x99", "-200000x99", {}),
    "BackupOverdue": ('last_snapshot_timestamp_seconds{host="a"}', "0x99", "-200000x99", {}),
    "DiskLow": ('disk_free_bytes{host="a"}', "9000000000x99", "1000x99", {}),
}


def test_every_metric_is_documented():
    docs = RULES.parents[1]
    assert [name for name in FAMILIES if f"`{name}" not in (docs / "monitoring.md").read_text()] == []


def test_each_prometheus_rule_fires_on_its_fault_and_not_without_it(tmp_path):
    groups = YAML(typ="safe").load(RULES)["groups"]
    assert {rule["alert"] for group in groups for rule in group["rules"]} == {
        f"Fleetmem{name}" for name in SICK
    }
    cases = []
    for name, (series, well, sick, others) in SICK.items():
        for values, expected in ((well, []), (sick, [{"labels": "{}", "value": 1}])):
            given = {series: values, **others}
            inputs = [
                {"series": s if s.startswith("up") else f"fleetmem_{s}", "values": v}
                for s, v in given.items()
            ]
            firing = f'count(ALERTS{{alertname="Fleetmem{name}", alertstate="firing"}})'
            check = {"expr": firing, "eval_time": "90m", "exp_samples": expected}
            cases.append({"interval": "1m", "input_series": inputs, "promql_expr_test": [check]})
    (tmp_path / "cases.yaml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": cases}))
    promtool("check", "rules", RULES)
    promtool("test", "rules", tmp_path / "cases.yaml")
