"""The keys that say how a gateway is reached, and how much may be spent there."""

import re
from pathlib import Path

import certifi
import pytest

from fleetmem.checks.differences import differences
from fleetmem.controller.state.grants import named_for
from fleetmem.inventory.load import warnings_for
from fleetmem.inventory.starter import starter_inventory
from fleetmem.protocol.spec import REFERENCE_PREFIXES, HostSpec
from fleetmem.secrets.reference import Source

PEM = re.search(r"(?s)-----BEGIN.*?END CERTIFICATE-----\n", Path(certifi.where()).read_text())[0]
PRICE = "price: {input: 1, output: 2}"
REACHED = (
    "headers: {x-vk: 'vault:s/g#vk', X-Title: lab}",
    "proxy: env:PROXY",
    "ca_file: ca.pem",
    "timeout: 20m",
)


def llm(*lines):
    return "env:KEY\n", "env:KEY\n" + "".join(f"    {line}\n" for line in lines)


@pytest.fixture(autouse=True)
def ca_file(tmp_path):
    (tmp_path / "ca.pem").write_text(PEM)
    return tmp_path / "ca.pem"


def connection(model):
    return model.headers, model.proxy, model.ca_pem, model.timeout


def test_the_embedder_is_reached_like_the_llm_only_at_the_llms_url(files):
    other = "  pi: {ssh: pi, sidecar: {embedder: {base_url: 'https://other.example/v1'}}}\n"
    inventory = files.load(other, llm(*REACHED))
    atlas, pi = (host.spec.sidecar for host in inventory.hosts.values())
    whole = ({"x-vk": "vault:s/g#vk", "X-Title": "lab"}, "env:PROXY", PEM, 1200)
    assert connection(atlas.llm) == connection(atlas.embedder) == connection(pi.llm) == whole
    assert connection(pi.embedder) == ({}, None, None, None)
    assert named_for(inventory, inventory.hosts["atlas"]) == {"env:KEY", "env:PROXY", "vault:s/g#vk"}


def test_a_host_or_the_embedder_replaces_or_drops_what_it_inherits(files):
    own = "{llm: {headers: {x-title: pi}, ca_file: null}, embedder: {headers: {X-VK: null}, proxy: none}}"
    pi = files.load(f"  pi: {{ssh: pi, sidecar: {own}}}\n", llm(*REACHED)).hosts["pi"].spec.sidecar
    assert connection(pi.llm) == ({"x-vk": "vault:s/g#vk", "x-title": "pi"}, "env:PROXY", None, 1200)
    assert connection(pi.embedder) == ({"x-title": "pi"}, None, None, 1200)


def test_the_node_knows_a_reference_as_the_controller_does():
    assert set(REFERENCE_PREFIXES) == {f"{source}:" for source in Source}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("headers: {cf-aig-authorization: Basic 5ecret}", "literal secret"),
        ("headers: {api-key: 5ecret}", "literal secret"),
        ("headers: {x-bf-vk: sk-bf-5ecret-abcdef}", "literal secret"),
        ("headers: {x-bf-vk:5ecret}", "not a header's name"),
        ("headers: {Helicone-Auth: Bearer env:KEY}", "the whole value"),
        ("headers: {x-vk: vualt:s/g#k}", "vault:MOUNT"),
        ("headers: {x-vk: vault:s/g}", "names no key"),
        ('headers: {x-vk: "5ecret\\r\\nX: y"}', "line break"),
        ('headers: {"a\\nb": c}', "not a header's name"),
        ("headers: {Content-Length: 1}", "sets this header itself"),
        ("headers: {X-A: b, x-a: c}", "twice"),
        ("headers: {Proxy-Authorization: env:P}", "through `proxy`"),
        ("proxy: http://sam:5ecret@proxy.example:3128", "literal secret"),
        ("proxy: socks5://proxy.example:1080", "HTTP proxy"),
        ("proxy: proxy.example:3128", "like http://"),
        ("ca_file: gone.pem", "gone.pem: No such file"),
        ("ca_file: .", "not a file"),
        ("ca_file: inventory.yaml", "not a PEM file"),
        ("timeout: 600", "like 30s"),
        ("thinking: {style: ollama}", "reasoning_effort"),
    ],
)
def test_a_bad_value_is_refused_at_its_line_and_no_secret_is_repeated(files, line, words):
    problem = files.problem(change=llm(line))
    assert (
        problem.startswith("inventory.yaml:10: sidecar.llm.") and words in problem and "5ecret" not in problem
    )


def test_an_authorization_header_does_not_replace_a_key_in_silence(files):
    assert "api_key: none" in files.problem(change=llm("headers: {authorization: env:BASIC}"))


def test_only_the_certificates_of_a_ca_file_leave_the_controller_however_it_was_saved(files, ca_file):
    key = "-----BEGIN PRIVATE KEY-----\n5ecret\n-----END PRIVATE KEY-----\n"
    ca_file.write_bytes(f"\ufeff# Bürö\n{key}{PEM}".replace("\n", " \r\n").encode())
    assert files.load(change=llm("ca_file: ca.pem")).hosts["atlas"].spec.sidecar.llm.ca_pem == PEM
    for damaged in (PEM + PEM[:300], PEM[:100] + PEM[200:]):
        ca_file.write_text(damaged)
        assert "damaged" in files.problem(change=llm("ca_file: ca.pem"))


def test_a_plan_shows_the_keys_as_typed_and_nothing_for_a_host_that_was_applied_before_they_existed(files):
    plain = files.load().hosts["atlas"].spec
    assert not differences(HostSpec.model_validate(plain.model_dump(exclude_defaults=True)), plain)
    shown = [
        str(change) for change in differences(plain, files.load(change=llm(*REACHED)).hosts["atlas"].spec)
    ]
    assert {"+ sidecar.llm.headers.x-vk: vault:s/g#vk", "+ sidecar.llm.timeout: 20m"} < set(shown)
    assert any(re.fullmatch(r"\+ sidecar.llm.ca_file: certificates \w{12}", line) for line in shown)


@pytest.mark.parametrize(
    "path",
    [
        "/openai/deployments/big/chat/completions?api-version=2024-10-21",
        "?api-version=1",
        "/openai/deployments/big",
    ],
)
def test_azures_dated_url_is_refused_with_the_one_that_works(files, path):
    assert "/openai/v1" in files.problem(change=("gateway.example/v1", f"r.openai.azure.com{path}"))


@pytest.mark.parametrize(
    "headers", ['{"x-vk": "env:VK"}', '{"x-vk": 1}', '{"a b": "c"}', '{"a": "b\\nc: d"}']
)
def test_extra_headers_that_could_not_be_sent_as_meant_are_refused(files, headers):
    env = f"  pi: {{ssh: pi, sidecar: {{env: {{MEMORY_LLM_EXTRA_HEADERS: '{headers}'}}}}}}\n"
    assert "header" in files.problem(env).partition("EXTRA_HEADERS")[2]


def test_a_variable_that_cannot_reach_the_meter_is_warned_of(files):
    inventory = files.load("  pi: {ssh: pi, sidecar: {env: {SSL_CERT_FILE: /etc/ca.pem}}}\n")
    assert "sidecar.env.SSL_CERT_FILE: has no effect. Use sidecar.llm.ca_file." in warnings_for(inventory)


def test_only_a_host_with_a_limit_is_told_the_zone_of_its_digests(files):
    more = "  pi: {ssh: pi, spend_limit: 2.00}\n  free: {ssh: free}\nagents:\n  ops: {host: atlas, spend_limit: 0.5}\n"
    digest = "timezone: Europe/Oslo\noverrides: {pi: {timezone: Asia/Tokyo}}\n"
    specs = [host.spec for host in files.load(more, llm(PRICE), digest=digest).hosts.values()]
    assert [(s.spend_limit, s.timezone) for s in specs] == [
        (None, "Europe/Oslo"),
        (2, "Asia/Tokyo"),
        (None, None),
    ]
    assert specs[0].agents[0].spend_limit == 0.5


@pytest.mark.parametrize(
    ("more", "lines", "words"),
    [
        ("  pi: {ssh: pi, spend_limit: 2}\n", (), "Add sidecar.llm.price"),
        ("agents: {ops: {host: atlas, spend_limit: 1}}\n", (), "Add sidecar.llm.price"),
        ("  pi: {ssh: pi, spend_limit: 2, sidecar: {mode: lite}}\n", (PRICE,), "Add sidecar.embedder.price"),
        ("  pi: {ssh: pi, spend_limit: 2, managed: false}\n", (PRICE,), "enforce"),
        ("  pi: {ssh: pi, spend_limit: 0}\n", (PRICE,), "more than 0"),
        ("  pi: {ssh: pi, spend_limit: $2}\n", (PRICE,), "no unit"),
    ],
)
def test_a_limit_that_could_not_be_enforced_is_refused(files, more, lines, words):
    problem = files.problem(more, llm(*lines))
    assert ".spend_limit: " in problem and words in problem


def test_the_keys_that_the_starter_shows_as_comments_work_once_uncommented(files, tmp_path):
    (tmp_path / "gateway-ca.pem").write_text(PEM)
    spec = (
        files.load_bytes(starter_inventory("sam").replace("\n    # ", "\n    ").encode()).hosts["here"].spec
    )
    assert all(connection(spec.sidecar.embedder)) and spec.sidecar.embedder.price.input == 0.01
    assert spec.spend_limit and spec.agents[0].spend_limit and spec.timezone
