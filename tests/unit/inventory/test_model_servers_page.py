"""The inventories of docs/models.md can be used as they stand."""

import re
import shutil
from pathlib import Path

import pytest
import requests

from fleetmem.inventory.load import load_inventory

PAGE = (Path(__file__).parents[3] / "docs/models.md").read_text()
INVENTORIES = dict(re.findall(r"^## ([^\n]+)\n\n```yaml\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))


def test_each_server_has_one_inventory():
    assert list(INVENTORIES) == ["Ollama", "LiteLLM", "Bifrost", "OpenRouter", "Azure OpenAI"]
    assert PAGE.count("```yaml") == len(INVENTORIES)


@pytest.mark.parametrize("server", INVENTORIES)
def test_the_inventory_loads_and_both_models_are_at_that_server(server, tmp_path):
    (tmp_path / "inventory.yaml").write_text(INVENTORIES[server])
    shutil.copy(requests.certs.where(), tmp_path / "gateway-ca.pem")

    sidecar = load_inventory(tmp_path / "inventory.yaml").hosts["atlas"].spec.sidecar

    assert f"base_url: {sidecar.llm.base_url}" in INVENTORIES[server]
    assert (sidecar.embedder.base_url, sidecar.embedder.headers) == (
        sidecar.llm.base_url,
        sidecar.llm.headers,
    )
