from hypothesis import given, settings
from hypothesis import strategies as st

from fleetmem.alerts.finding import REFUSED, BlindSpot, Finding, Silence
from fleetmem.alerts.lifecycle import Alert, NoticeKind, NotificationPolicy, advance, recheck_at
from fleetmem.checks.alert_names import AlertName as Name
from fleetmem.checks.alert_names import Severity

POLICY = NotificationPolicy(debounce=10, remind=3600)


def finding(name=Name.DRIFT, host="atlas", severity=Severity.CRITICAL, **more):
    return Finding(name=name, host=host, severity=severity, summary="s", evidence="e", fix="f", **more)


def silence(name=None, hosts=(), until=1e9):
    return Silence(id="abc", name=name, hosts=hosts, until=until, reason="")


class Life:
    """Passes the alerts through JSON at every step, as a restart of the controller would."""

    def __init__(self):
        self.alerts = []

    def notices(self, now, *findings, blind=(), silences=()):
        stored = [Alert.model_validate_json(alert.model_dump_json()) for alert in self.alerts]
        self.alerts, notices = advance(stored, findings, blind, silences, POLICY, now)
        return notices

    def at(self, now, *findings, **more):
        return [f"{n.kind} {n.alert.finding.name}" for n in self.notices(now, *findings, **more)]


def test_an_alert_is_announced_once_reminded_of_and_resolved():
    life, drift = Life(), finding()
    assert life.at(0, drift) == []
    assert recheck_at(life.alerts, POLICY, 0) == 10
    assert life.at(10, drift) == ["firing drift"]
    assert life.at(3609, drift) == []
    assert life.at(3610, drift) == ["reminder drift"]
    assert life.at(3640) == []
    assert life.at(3650) == ["resolved drift"]
    assert life.alerts == []


def test_a_blip_either_way_says_nothing():
    life, drift = Life(), finding()
    assert life.at(0, drift) + life.at(10) + life.at(20, drift) == []
    assert life.at(30, drift) == ["firing drift"]
    assert life.at(40) + life.at(50, drift) + life.at(60, drift) == []


def test_a_recorded_fact_needs_no_second_look():
    assert Life().at(0, finding(Name.TOKEN_CAP_HIT, certain=True)) == ["firing token_cap_hit"]


def test_a_look_that_hung_for_the_whole_debounce_counts_as_two():
    assert Life().at(20, finding(Name.HOST_DOWN, began=0)) == ["firing host_down"]


def test_getting_worse_is_news_once():
    life = Life()
    mild, grave = (finding(severity=severity, certain=True) for severity in Severity)
    told = [life.at(now, found) for now, found in enumerate((mild, grave, mild, grave))]
    assert told == [["firing drift"], ["firing drift"], [], []]


def test_what_cannot_be_seen_is_not_resolved():
    life = Life()
    life.at(0, finding(certain=True))
    assert (
        life.at(100, blind=[BlindSpot("atlas")]) + life.at(200, blind=[BlindSpot("atlas", Name.DRIFT)]) == []
    )
    assert life.at(300, blind=[BlindSpot("pi")]) + life.at(310) == ["resolved drift"]


def test_a_cause_mutes_its_effects_on_its_own_hosts_until_it_is_gone():
    life, gateway = Life(), finding(Name.GATEWAY_DOWN, None, affects=("atlas",), certain=True)
    backlog, elsewhere = (finding(Name.WRITES_BACKLOG, host, certain=True) for host in ("atlas", "pi"))
    told = life.notices(0, gateway, backlog, elsewhere)
    assert [notice.alert.finding for notice in told] == [gateway, elsewhere]
    assert life.at(30, backlog, elsewhere) == []
    assert life.at(40, backlog, elsewhere) == ["resolved gateway_down", "firing writes_backlog"]


def test_writes_that_are_being_lost_are_not_muted_by_the_outage_behind_it():
    gateway = finding(Name.GATEWAY_DOWN, None, affects=("atlas",), certain=True)
    assert "firing writes_backlog" in Life().at(
        0, gateway, finding(Name.WRITES_BACKLOG, subject=REFUSED, certain=True)
    )


def test_an_announced_alert_that_clears_while_muted_still_gets_its_resolve():
    life, backlog = Life(), finding(Name.WRITES_BACKLOG, certain=True)
    cause, quiet = finding(Name.SIDECAR_DOWN), [silence()]
    assert life.at(0, backlog) == ["firing writes_backlog"]
    assert life.at(5000, backlog, cause, silences=quiet) + life.at(5030, cause, silences=quiet) == []
    assert life.at(5060, cause, silences=quiet) == ["resolved writes_backlog"]


def test_what_a_silence_kept_back_is_sent_when_it_ends():
    life, drift, quiet = Life(), finding(certain=True), [silence(Name.DRIFT, ("atlas",), until=100)]
    assert life.at(0, drift, silences=quiet) == []
    assert life.at(100, drift, silences=quiet) == ["firing drift"]


def test_silencing_one_host_does_not_hide_a_fault_that_others_share():
    gateway = finding(Name.GATEWAY_DOWN, None, affects=("atlas", "pi"), certain=True)
    assert Life().at(0, gateway, silences=[silence(hosts=("atlas",))]) == ["firing gateway_down"]


def test_a_clock_set_back_does_not_hold_an_alert_up():
    life = Life()
    life.at(1e6, finding())
    assert life.at(0, finding()) + life.at(10, finding()) == ["firing drift"]


POOL = [
    finding(Name.HOST_DOWN),
    finding(Name.SIDECAR_DOWN),
    finding(Name.WRITES_BACKLOG, severity=Severity.WARNING),
    finding(Name.WRITES_BACKLOG, severity=Severity.WARNING, excuse="a window"),
    finding(Name.TOKEN_CAP_HIT, "pi", certain=True),
]
STEP = st.tuples(
    st.sampled_from([1, 10, 4000]), st.lists(st.sampled_from(POOL), max_size=3), st.booleans(), st.booleans()
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(STEP, max_size=15))
def test_whatever_happens_each_announcement_gets_exactly_one_resolve(steps):
    life, now, open_alerts = Life(), 0, set()
    for wait, findings, blind, silenced in [*steps, (10, [], False, False), (10, [], False, False)]:
        now += wait
        more = {"blind": [BlindSpot("atlas")] * blind, "silences": [silence()] * silenced}
        for notice in life.notices(now, *findings, **more):
            key = notice.alert.finding.key
            assert (key in open_alerts) == (notice.kind is not NoticeKind.FIRING)
            if notice.kind is NoticeKind.RESOLVED:
                assert key not in {found.key for found in findings}
                open_alerts.remove(key)
            else:
                assert not silenced
                open_alerts.add(key)
    assert open_alerts == set()
    assert life.alerts == []
