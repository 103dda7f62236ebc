"""`adopt` carries over how the gateway is reached, and no secret."""

import json

from fleetmem.audit.adoption import adopt
from fleetmem.host.audit.settings import disclose
from fleetmem.inventory.load import load_inventory
from tests.support.surveys import survey


def adopted(folder, **variables):
    usual = survey().sidecars[0].variables.values | {"OPENAI_API_KEY": "key-5ecret"}
    text = adopt(survey(variables=disclose(usual | variables)), None, whole_host=False).to_yaml()
    assert "5ecret" not in text
    (folder / "inventory.yaml").write_text(text)
    return load_inventory(folder / "inventory.yaml").hosts["atlas"].spec.sidecar, text


def test_extra_headers_become_headers_with_a_reference_for_each_value_that_may_be_secret(tmp_path):
    sidecar, text = adopted(
        tmp_path,
        MEMORY_LLM_EXTRA_HEADERS=json.dumps({"x-bf-vk": "5ecret", "X-Title": "homelab"}),
        MEMORY_EMBEDDER_EXTRA_HEADERS=json.dumps({"x-bf-vk": "other 5ecret"}),
    )
    assert sidecar.llm.headers == {"x-bf-vk": "env:LLM_X_BF_VK", "X-Title": "homelab"}
    assert sidecar.embedder.headers["x-bf-vk"] == "env:EMBEDDER_X_BF_VK"
    assert "were not copied" in text and "HEADERS is left out" not in text


def test_an_authorization_header_takes_the_keys_place_only_at_its_own_gateway(tmp_path):
    headers = {"MEMORY_LLM_EXTRA_HEADERS": json.dumps({"Authorization": "Basic 5ecret"})}
    assert adopted(tmp_path, **headers)[0].secret_references == ["env:LLM_AUTHORIZATION"]
    apart, _ = adopted(tmp_path, MEMORY_EMBEDDER_BASE_URL="https://other.example/v1", **headers)
    assert apart.embedder.secret_references == {"env:GATEWAY_KEY"}


def test_a_longer_timeout_is_kept_and_a_proxy_or_an_authority_is_pointed_out(tmp_path):
    network = {"https_proxy": "http://sam:5ecret@proxy.example", "SSL_CERT_FILE": "/etc/ca.pem"}
    sidecar, text = adopted(tmp_path, MEMORY_LLM_TIMEOUT="1500", **network)
    assert sidecar.llm.timeout == 1500 and "llm.proxy" in text and "llm.ca_file" in text
