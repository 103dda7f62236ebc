"""The controller's passes, over simulated nodes."""

import threading
from dataclasses import replace

import pytest

from fleetmem.checks.verdict import Check, Status
from fleetmem.controller.state.grants import Grants
from fleetmem.controller.transport.link import NoNodeError
from fleetmem.daemon.state.state import BaselineReset, Pause, record_rollout
from fleetmem.daemon.view import ProfilesSeen
from fleetmem.errors import CouldNotTellError
from fleetmem.hermes.memory_files import Budget
from fleetmem.protocol.events import CapHit, RunnerExited, Usage, WriteParked
from fleetmem.protocol.report import NodeState, Obstacle, Outage
from fleetmem.secrets.resolver import SecretMissingError, VaultUnavailableError
from fleetmem.web.metrics import render_metrics
from fleetmem.web.pages import fleet
from tests.support.console import text_of
from tests.support.simulation import KEY

HOUR = 3600
UNTIL_THREE = 14 * HOUR  # from the simulation's start, in Berlin


def cap_hit(recovered=True, owner="fleetmem"):
    return CapHit(agent="ops", stage="reconcile", cap=16000, recovered=recovered, owner=owner)


def test_a_healthy_fleet_is_digested_each_night_in_silence_across_restarts(simulate):
    sim = simulate("atlas", "pi")
    for _ in range(6):
        assert sim.passes(6, every=2 * HOUR) == []
        sim.restart()
    assert [node.digests for node in sim.nodes.values()] == [3, 3]
    assert [node.deep_looks for node in sim.nodes.values()] == [3, 3]


def test_five_hosts_that_lose_one_gateway_make_one_message_and_one_when_it_is_back(simulate):
    sim, told = simulate("a", "b", "c", "d", "e"), []
    for node in sim.nodes.values():  # each notices at its own next write
        node.change(
            "meter",
            outage=Outage(model="llm", base_url="http://127.0.0.1:9/v1", since=sim.now, reason="refused"),
        )
        node.change("journal", queued=9, oldest_queued_at=sim.now)
        told += sim.passes(1)
    sim.restart()
    told += sim.passes(2, every=HOUR)
    assert sim.alert("gateway_down").finding.affects == ("a", "b", "c", "d", "e")
    for node in sim.nodes.values():
        del node.facts["meter"]
        told += sim.passes(1)
    for left in (7, 5, 3, 1):
        for node in sim.nodes.values():
            node.change("journal", queued=left)
        told += sim.passes(1, every=600)
    assert told == ["firing: gateway_down on a, b", "resolved: gateway_down on e"]


def test_a_broken_inventory_leaves_the_last_good_one_in_force(simulate):
    sim = simulate()
    sim.inventory_file.write_text("hosts:\n\tatlas: {}")
    assert sim.passes() == ["firing: inventory_invalid on the fleet"]
    assert "inventory.yaml:2" in sim.alert("inventory_invalid").finding.evidence
    sim.passes(1, every=UNTIL_THREE)
    assert sim.nodes["atlas"].digests == 1
    sim.write_inventory()
    assert sim.passes() == ["resolved: inventory_invalid on the fleet"]


def test_an_override_for_no_host_is_a_broken_policy(simulate):
    sim = simulate()
    (sim.folder / "policies/alerts.yaml").write_text("overrides:\n  atlsa: {overdue: 1h}")
    sim.passes()
    assert "alerts.yaml:2: overrides.atlsa" in sim.alert("inventory_invalid").finding.evidence


def test_an_edit_that_is_not_applied_is_pending_and_no_drift(simulate):
    sim = simulate()
    sim.keys["sidecar"]["mode"] = "pro"
    sim.keys["sidecar"]["llm"]["api_key"] = "vault:secret/other#key"
    sim.write_inventory()
    assert sim.passes() == []
    assert "mode" in " ".join(sim.daemon.fleet_view.hosts[0].pending)
    assert list(sim.nodes["atlas"].secrets) == [KEY]


def test_drift_is_not_resolved_by_losing_sight_of_the_host(simulate):
    sim = simulate()
    node = sim.nodes["atlas"]
    node.change("runner", mode="pro")
    assert sim.passes() == ["firing: drift on atlas"]
    node.unreachable = "ssh: no route to host"
    assert sim.passes(3, every=24 * HOUR) == ["firing: host_down on atlas", "reminder: host_down on atlas"]
    node.unreachable, node.running = None, False
    assert sim.passes() == ["resolved: host_down on atlas", "firing: sidecar_down on atlas"]


def test_a_host_that_was_stopped_is_left_alone_also_when_it_is_then_switched_off(simulate):
    sim = simulate()
    node = sim.nodes["atlas"]
    node.running, node.downed = False, True
    assert sim.passes(1, every=UNTIL_THREE) + sim.passes() == []
    node.unreachable = "ssh: no route to host"
    sim.restart()
    assert sim.passes() == []
    assert (node.digests, node.secrets) == (0, {})


def test_a_host_before_its_first_apply_is_left_alone_and_one_that_lost_its_files_is_not(simulate):
    sim = simulate("new", "old")
    new, old = sim.nodes.values()
    new.running, new.wiped = False, True
    assert sim.passes() == []
    old.running, old.wiped, new.unreachable = False, True, "ssh: timed out"
    assert sim.passes() == ["firing: sidecar_down on old"]
    record_rollout(sim.state_folder, "new", sim.now, sim.now, "changed", [])
    assert sim.passes() == ["firing: host_down on new"]


def test_every_event_is_fetched_before_a_host_is_evaluated(simulate, monkeypatch):
    monkeypatch.setattr("fleetmem.daemon.observe.host._EVENTS_AT_ONCE", 50)
    sim = simulate()
    sim.nodes["atlas"].writes(*[20] * 40, *[2] * 70, *[20] * 5)
    sim.nodes["atlas"].happens(cap_hit())
    assert sim.passes(1) == ["firing: token_cap_hit on atlas"]


def test_failed_checks_of_a_profile_are_alerts_and_not_seeing_them_resolves_none(simulate, monkeypatch):
    def failing(*_):
        texts = {"expected": "e", "actual": "a", "evidence": "v", "fix": "f"}
        found = {"profile": Status.FAIL, "archive": Status.FAIL, "saved": Status.FAIL, "budget": Status.WARN}
        return ProfilesSeen(
            [Check(host="atlas", agent="ops", check=n, status=found[n], **texts) for n in found]
        )

    def unreadable(*_):
        raise CouldNotTellError("a record is damaged")

    sim = simulate()
    monkeypatch.setattr("fleetmem.daemon.observe.host.declares_profiles", lambda *_: True)
    monkeypatch.setattr("fleetmem.daemon.observe.host.check_profiles", failing)
    assert sim.passes() == [
        *["firing: drift on atlas/ops"] * 2,
        "firing: nothing_saved on atlas/ops",
        "firing: memory_nearly_full on atlas/ops",
    ]
    monkeypatch.setattr("fleetmem.daemon.observe.host.check_profiles", unreadable)
    assert sim.passes() == ["firing: drift on atlas"]


def test_profiles_are_looked_after_while_their_node_is_dead(simulate, monkeypatch):
    sim, asked = simulate(), []
    sim.nodes["atlas"].running = False
    monkeypatch.setattr("fleetmem.daemon.observe.host.declares_profiles", lambda *_: True)
    monkeypatch.setattr(
        "fleetmem.daemon.observe.host.check_profiles", lambda *_: asked.append(1) or ProfilesSeen()
    )
    assert sim.passes() == ["firing: sidecar_down on atlas"]
    assert asked


def test_the_page_and_the_metrics_show_how_full_the_memory_files_are(simulate, monkeypatch):
    seen = ProfilesSeen(
        budgets=[Budget("ops", "MEMORY.md", 1870, 2200), Budget("ops", "USER.md", None, 1375)]
    )
    sim = simulate()
    monkeypatch.setattr("fleetmem.daemon.observe.host.declares_profiles", lambda *_: True)
    monkeypatch.setattr("fleetmem.daemon.observe.host.check_profiles", lambda *_: seen)
    sim.passes(1)
    page, metrics = text_of(sim, fleet.host, host="atlas"), render_metrics(sim.daemon.fleet_view).decode()
    assert "85% (1,870/2,200)" in page and "USER.md" in page and "ops: unknown" in page
    assert 'agent="ops",file="MEMORY.md",host="atlas"} 0.85' in metrics and 'file="USER.md"' not in metrics


def test_a_node_that_ends_in_mid_pass_is_no_dead_host_and_loses_no_event(simulate, monkeypatch):
    sim = simulate()
    node = sim.nodes["atlas"]
    node.happens(cap_hit())

    def call(request, answer=node.call):
        if request.op == "windows":
            raise NoNodeError("no node runs there")
        return answer(request)

    monkeypatch.setattr(node, "call", call)
    assert sim.passes() == ["firing: sidecar_down on atlas"]
    monkeypatch.undo()
    assert sim.passes() == ["firing: token_cap_hit on atlas", "resolved: sidecar_down on atlas"]


def test_a_host_that_hangs_delays_nobody_and_one_that_talks_nonsense_ends_nothing(simulate):
    sim = simulate("hung", "odd", "well", alerts={"interval": "1s"})
    release, late = threading.Event(), threading.Event()
    sim.daemon.on_late_answer = late.set
    sim.nodes["hung"].before_answering = release.wait
    sim.nodes["odd"].facts["journal"] = "nonsense"
    sim.nodes["well"].happens(cap_hit())
    told = []
    for _ in range(100):
        if len(told := told + sim.passes(1)) == 2:
            break
    assert sorted(told) == ["firing: host_down on odd", "firing: token_cap_hit on well"]
    assert sim.daemon.fleet_view.unseen == ("hung",)
    release.set()
    assert late.wait(60)


def test_a_rotated_key_arrives_with_the_next_pass_and_is_in_no_alert(simulate):
    sim = simulate()
    node = sim.nodes["atlas"]
    sim.passes(1)
    sim.vault[KEY] = "sk-the-second-key"
    node.change(
        "meter",
        outage=Outage(
            model="llm", base_url="http://gw", since=sim.now, reason="401: sk-the-second-key is wrong"
        ),
    )
    sim.passes()
    assert node.secrets == {KEY: "sk-the-second-key"}
    assert sim.alert("gateway_down").finding.evidence.endswith("401: [secret] is wrong")


def test_a_sealed_vault_is_one_alert_that_mutes_the_hosts_waiting_for_it(simulate):
    sim = simulate("atlas", "pi")
    sim.vault_error = VaultUnavailableError("Vault is sealed.")
    assert sim.passes() == ["firing: vault_down on atlas, pi"]
    sim.nodes["pi"].facts = {
        "state": NodeState.WAITING_FOR_SECRETS,
        "missing_secrets": (KEY,),
        "runner": None,
    }
    assert sim.passes() == ["firing: vault_down on atlas, pi"]  # now critical
    assert sim.alert("secrets_missing").muted_by == "vault_down"
    sim.vault_error, sim.nodes["pi"].facts, sim.nodes["atlas"].unreachable = None, {}, "ssh: timed out"
    assert sorted(sim.passes()) == ["firing: host_down on atlas", "resolved: vault_down on atlas, pi"]


def test_a_secret_that_has_gone_is_told_before_the_reboot_that_would_need_it(simulate):
    sim = simulate()
    sim.vault_error = SecretMissingError({KEY: "the key is null."})
    assert sim.passes() == ["firing: secrets_missing on atlas"]
    assert KEY in sim.alert("secrets_missing").finding.evidence


@pytest.mark.parametrize(
    ("owner", "words"), [("gateway", "the gateway's cap"), ("model", "the model's own limit")]
)
def test_a_cap_hit_fires_in_the_first_pass_however_long_ago_and_says_whose_cap_it_was(simulate, owner, words):
    sim = simulate()
    sim.nodes["atlas"].happens(cap_hit(recovered=False, owner=owner))
    sim.nodes["atlas"].happens(cap_hit())
    assert sim.passes(1, every=7 * HOUR) == ["firing: token_cap_hit on atlas"]
    assert words in sim.alert("token_cap_hit").finding.summary
    sim.restart()
    assert sim.passes(1, every=5 * HOUR) == []
    assert sim.passes(2, every=HOUR) == ["resolved: token_cap_hit on atlas"]


def test_a_new_host_is_compared_with_its_peers_until_the_operator_accepts_its_speed(simulate):
    sim = simulate("new", "old")
    sim.nodes["new"].writes(*[2] * 5)
    sim.nodes["old"].writes(*[20] * 20)
    assert sim.passes(1) == ["firing: writes_too_fast on new"]
    sim.state.baseline_resets.put(BaselineReset(at=sim.now), "new")
    sim.nodes["new"].writes(*[2] * 30)
    assert sim.passes() == ["resolved: writes_too_fast on new"]
    sim.restart()
    sim.nodes["new"].writes(*[2] * 5)
    assert sim.passes() == []
    sim.nodes["new"].writes(*[0.1] * 5)
    assert sim.passes() == ["firing: writes_too_fast on new"]


def test_a_model_changed_by_apply_starts_a_new_baseline(simulate):
    sim = simulate()
    node = sim.nodes["atlas"]
    node.writes(*[20] * 20, *[2] * 5)
    assert sim.passes(1) == ["firing: writes_too_fast on atlas"]
    sidecar = node.spec.sidecar
    quicker = sidecar.model_copy(update={"llm": sidecar.llm.model_copy(update={"model": "quick"})})
    node.spec = node.spec.model_copy(update={"sidecar": quicker})
    assert sim.passes() == ["resolved: writes_too_fast on atlas"]
    node.writes(*[2] * 30)
    assert sim.passes() == []


def blocked(node):
    node.facts = {
        "state": NodeState.BLOCKED,
        "obstacle": Obstacle(check="sidecar", message="no"),
        "runner": None,
    }


def parked(node):
    node.happens(WriteParked(agent="ops", write_id="w", reason="the gateway's cap"))
    node.change("journal", parked=1)


FAULTS = [
    ("sidecar_down", blocked),
    ("sidecar_down", lambda node: setattr(node, "running", False)),
    ("sidecar_down", lambda node: node.facts.update(state=NodeState.STARTING, runner=None)),
    ("sidecar_down", lambda node: node.facts.update(runner=None, runner_error="no answer in 8 s")),
    ("sidecar_down", lambda node: [node.happens(RunnerExited(reason="killed")) for _ in range(3)]),
    ("write_parked", parked),
    ("writes_backlog", lambda node: node.change("journal", queued=4, oldest_queued_at=node.clock() - 900)),
    ("writes_backlog", lambda node: node.change("journal", refusing="the journal is full")),
    ("recall_failing", lambda node: node.change("searches", total=3, degraded=3)),
    ("disk_low", lambda node: node.change("disk", free=10**8)),
]


@pytest.mark.parametrize(("name", "fault"), FAULTS)
def test_a_fault_raises_its_own_alert_and_no_other_and_resolves(simulate, name, fault):
    sim = simulate()
    node = sim.nodes["atlas"]
    sim.passes(1)
    fault(node)
    assert sim.passes(4, every=100) == [f"firing: {name} on atlas"]
    node.facts, node.running = {}, True
    assert sim.passes(2, every=HOUR) == [f"resolved: {name} on atlas"]


def test_one_death_of_the_runner_and_the_searches_that_met_it_are_no_news(simulate):
    sim = simulate()
    node = sim.nodes["atlas"]
    node.happens(RunnerExited(reason="killed"))
    node.facts = {"state": NodeState.STARTING, "runner": None}
    told = sim.passes()
    node.facts = {}
    node.change("searches", total=9, degraded=9)
    assert told + sim.passes() == []


def test_a_failed_digest_is_one_alert_and_holds_no_other_host_up(simulate):
    sim = simulate("atlas", "gone", "pi")
    sim.nodes["atlas"].digest_error = "pid 7 (kuzu) holds the lock"
    sim.nodes["gone"].unreachable = "ssh: timed out"
    sim.passes()
    assert sim.passes(1, every=UNTIL_THREE) + sim.passes(1) == ["firing: digest_failed on atlas"]
    assert "pid 7 (kuzu)" in sim.alert("digest_failed").finding.evidence
    sim.nodes["gone"].unreachable = None
    sim.passes(1, every=2 * HOUR)
    assert [node.digests for node in sim.nodes.values()] == [1, 1, 1]
    assert sim.passes(2, every=6 * HOUR) == ["resolved: host_down on gone"]
    assert sim.alert("digest_overdue").muted_by == "digest_failed"


def test_a_night_that_was_missed_for_good_is_overdue(simulate):
    sim = simulate()
    assert sim.passes(1, every=UNTIL_THREE + 8 * HOUR) + sim.passes(1) == ["firing: digest_overdue on atlas"]
    assert sim.alert("backup_overdue").muted_by == "digest_overdue"


def test_a_controller_that_lost_its_state_does_not_digest_twice(simulate):
    sim = simulate()
    sim.passes(1, every=UNTIL_THREE + 10)
    sim.state.digest_turns.remove("atlas")
    sim.passes()
    assert sim.nodes["atlas"].digests == 1


def test_a_group_or_host_keeps_its_own_schedule(simulate):
    sim = simulate("atlas", "pi", digest={"timezone": "UTC", "overrides": {"pi": {"schedule": "13:00"}}})
    sim.passes(1, every=HOUR)
    assert [node.digests for node in sim.nodes.values()] == [0, 1]


def test_a_paused_host_is_watched_and_not_touched(simulate):
    sim = simulate()
    node = sim.nodes["atlas"]
    sim.state.pauses.put(Pause(until=sim.now + UNTIL_THREE + HOUR, reason="new disk"), "atlas")
    node.change("disk", free=0)
    assert sim.passes(1, every=UNTIL_THREE) + sim.passes() == ["firing: disk_low on atlas"]
    assert (node.digests, node.secrets) == (0, {})
    sim.passes(1, every=HOUR)
    assert (node.digests, list(node.secrets)) == (1, [KEY])


def test_the_budget_is_the_whole_fleets_and_starts_again_at_midnight(simulate):
    sim = simulate("atlas", "pi", alerts={"daily_budget": 1})
    spend = Usage(hour=sim.now, agent="ops", stage="extract", output_tokens=9, cost=0.6)
    sim.nodes["atlas"].usage.append(spend)
    assert sim.passes() == []
    sim.nodes["pi"].usage.append(spend)
    assert sim.passes(1) == ["firing: cost_over_budget on the fleet"]
    assert sim.passes(1, every=11 * HOUR) + sim.passes(1) == ["resolved: cost_over_budget on the fleet"]


def test_a_budget_without_a_price_is_not_kept_in_silence(simulate):
    sim = simulate(alerts={"host_daily_budget": 1})
    sim.nodes["atlas"].usage.append(Usage(hour=sim.now, agent="ops", stage="extract", output_tokens=9))
    assert sim.passes(1) == ["firing: cost_over_budget on atlas"]
    assert "no price" in sim.alert("cost_over_budget").finding.summary


def test_a_host_that_leaves_the_inventory_takes_its_alerts_and_its_state_along(simulate):
    sim = simulate("atlas", "pi")
    sim.nodes["pi"].unreachable = "ssh: timed out"
    sim.passes()
    sim.retire("pi")
    assert sim.passes() == ["resolved: host_down on pi"]
    assert sim.state.histories.names() == ["atlas"]


def test_a_host_gets_only_the_secrets_that_the_inventory_gives_it_or_gave_it_at_its_last_apply(simulate):
    sim = simulate()
    node, other = sim.nodes["atlas"], "env:VAULT_TOKEN"
    sim.vault[other] = "the-controllers-own-token"
    llm = node.spec.sidecar.llm.model_copy(update={"api_key": other})
    node.spec = node.spec.model_copy(update={"sidecar": node.spec.sidecar.model_copy(update={"llm": llm})})

    assert sim.passes() == ["firing: secrets_missing on atlas"]
    assert other not in node.secrets and "does not give it" in sim.alert("secrets_missing").finding.evidence

    inventory = sim.daemon.inventory
    Grants(inventory, sim.state_folder).record([replace(inventory.hosts["atlas"], spec=node.spec)], ())
    assert sim.passes() == ["resolved: secrets_missing on atlas"] and other in node.secrets
