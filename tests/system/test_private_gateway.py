"""A gateway behind a proxy and a private authority, which wants a header, before models with odd habits."""

import json

import aiohttp
import pytest

from fleetmem.demo.gateway import ScriptedGateway
from fleetmem.node.meter.endpoint import Endpoint, Reply
from fleetmem.protocol.spec import SidecarSpec
from tests.support import faults
from tests.support.fleet import KEY, LocalFleet
from tests.support.private_network import private_authority, running_proxy
from tests.support.tools import NEWEST_IN_CI

PASSWORD, VIRTUAL_KEY = "proxy5ecret", "vk-5ecret"


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    ca_file, tls = private_authority(folder)
    with (
        running_proxy(folder, "sam", PASSWORD) as (proxy, log),
        ScriptedGateway(keys=[KEY], tls=tls) as gateway,
    ):
        yield gateway, ca_file, proxy, log


@pytest.fixture(scope="module", params=NEWEST_IN_CI)
def applied(request, network, tmp_path_factory):
    gateway, ca_file, proxy, _ = network
    with LocalFleet(
        tmp_path_factory.mktemp("fleet"), gateway, request.param, {"atlas": ["ops"]}, "pro"
    ) as fleet:
        fleet.env |= {"VK": VIRTUAL_KEY, "PROXY": f"http://sam:{PASSWORD}@{proxy}"}
        (fleet.folder / "ca.pem").write_text(ca_file.read_text())
        sidecar = fleet.inventory["sidecar"]
        sidecar["llm"] |= {"headers": {"x-bf-vk": "env:VK"}, "proxy": "env:PROXY", "ca_file": "ca.pem"}
        sidecar["llm"]["thinking"] = {"write": False, "style": "reasoning_effort"}
        sidecar["env"] = {
            f"MEMORY_{m}_EXTRA_HEADERS": json.dumps({"X-Title": "Büro"}) for m in ("LLM", "EMBEDDER")
        }
        gateway.forget_calls()
        fleet.run("apply")
        yield fleet


@pytest.fixture
def fleet(applied):
    yield applied
    applied.gateway.heal()


def test_every_call_goes_through_the_proxy_with_its_headers_and_no_secret_is_kept_or_shown(fleet, network):
    fleet.gateway.forget_calls()
    fleet.agent("ops").store("The garden gate is red.")
    assert "red" in fleet.agent("ops").recall("garden gate")
    calls = fleet.gateway.calls
    sent = {(call.headers["x-bf-vk"], call.headers["X-Title"].encode("latin-1").decode()) for call in calls}
    assert sent == {(VIRTUAL_KEY, "Büro")} and not any(
        "Proxy-Authorization" in call.headers for call in calls
    )
    assert {call.body["reasoning_effort"] for call in fleet.gateway.calls_to("extract")} == {"none"}
    assert f"CONNECT 127.0.0.1:{fleet.gateway.port}" in network[3].read_text()

    fleet.env["VK"] = "rotated-5ecret"
    assert fleet.checks()["secrets"]["actual"] == "an older value"
    fleet.run("apply")
    fleet.agent("ops").store("The garden shed is small.")
    assert fleet.gateway.calls[-1].headers["x-bf-vk"] == "rotated-5ecret"
    kept = [file for file in fleet.folder.rglob("*") if file.is_file() and b"5ecret" in file.read_bytes()]
    assert not kept and "5ecret" not in "".join(fleet.outputs)


def test_an_answer_after_a_thought_is_stored(fleet):
    fleet.gateway.inject(faults.Surrounds('<thought>The shape is {"memory": [...]}.</thought>'))
    fleet.agent("ops").store("The kettle is blue.")
    assert "The kettle is blue." in fleet.agent("ops").facts()


@pytest.mark.parametrize(
    ("thing", "half"), [("bicycle", "\\ud83d"), ("lantern", "\ud83d")], ids=["escaped", "bare"]
)
def test_a_fact_with_half_an_emoji_is_stored(fleet, thing, half):
    fleet.gateway.inject(faults.Rewrites(f"{thing} is green.", f"{thing} is green {half}."))
    fleet.agent("ops").store(f"The {thing} is green.")
    assert f"The {thing} is green \ufffd." in fleet.agent("ops").facts()


def test_the_embedders_length_limit_is_found_once(fleet):
    fleet.gateway.inject(faults.RejectsLongTexts(500))
    refusals = []
    for word in ("alpha", "gamma"):
        fleet.gateway.forget_calls()
        assert not fleet.agent("ops").search(f"{word} " * 300).get("degraded")
        refusals.append(sum(call.status == 400 for call in fleet.gateway.calls))
    assert refusals[0] > 1 and refusals[1] == 0


def test_apply_says_that_it_is_the_balance(fleet):
    fleet.gateway.inject(faults.LowBalance(1000))
    fleet.inventory["sidecar"]["llm"]["timeout"] = "20m"
    said = fleet.run("apply", expect=1).text
    del fleet.inventory["sidecar"]["llm"]["timeout"]
    assert "balance is too low" in said and "Add credit" in said


async def call(url, **keys):
    model = {"model": "m", "base_url": url, "api_key": "env:KEY", "dims": 8, **keys}
    spec = SidecarSpec(version="2.0.6", mode="pro", llm=model, embedder=model)
    async with aiohttp.ClientSession() as session:
        endpoint = Endpoint(session, spec, "embedder", {"env:KEY": KEY}.get)
        return await endpoint.send({"model": "m", "input": ["tea"]})


async def test_a_certificate_is_trusted_only_from_the_ca_file_or_the_system(network, tmp_path, monkeypatch):
    gateway, ca_file, *_ = network
    other = private_authority(tmp_path, "other")[0].read_text()
    by_name = gateway.url.replace("127.0.0.1", "localhost")
    for url, pem, why in (
        (gateway.url, None, "issuer"),
        (gateway.url, other, "issuer"),
        (by_name, ca_file.read_text(), "mismatch"),
    ):
        failure = await call(url, ca_pem=pem)
        assert why in failure.reason and "sidecar.embedder.ca_file" in failure.fix
    assert isinstance(await call(gateway.url, ca_pem=ca_file.read_text()), Reply)
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
    assert isinstance(await call(gateway.url, ca_pem=other), Reply)


async def test_a_proxy_that_refuses_or_is_down_is_named_and_never_gone_around(network):
    secure, ca_file, proxy, _ = network
    with ScriptedGateway() as gone:
        pass
    with ScriptedGateway() as plain:
        for gateway in (secure, plain):
            gateway.forget_calls()
            for url in (
                f"http://{proxy}",
                f"http://sam:wrong5ecret@{proxy}",
                f"http://127.0.0.1:{gone.port}",
            ):
                failure = await call(gateway.url, proxy=url, ca_pem=ca_file.read_text())
                assert "proxy" in failure.fix and "5ecret" not in repr(failure), failure
            assert not gateway.calls
        assert isinstance(await call(plain.url, proxy=f"http://sam:{PASSWORD}@{proxy}"), Reply)
