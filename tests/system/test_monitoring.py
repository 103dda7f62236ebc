"""The metrics and rules in real promtool, over simulated nodes."""

import json
import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from fleetmem.protocol.report import SearchFacts
from fleetmem.web.metrics import FAMILIES
from fleetmem.web.server import serve_console
from tests.support.monitoring import fetch, promtool
from tests.support.simulation import sicken

RULES = Path(__file__).parents[2] / "docs/prometheus/fleetmem.rules.yaml"


def test_promtool_passes_the_metrics_and_they_hold_all_that_the_rules_ask_for(after_a_week):
    fleet = after_a_week
    fleet.nodes["atlas"].facts["searches"] = SearchFacts(total=5, seconds=1.5, within={0.1: 1, 1.0: 4})
    fleet.nodes["pi"].unreachable = "ssh: timed out"
    sicken(fleet)
    with serve_console(fleet.daemon, 0) as url:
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
