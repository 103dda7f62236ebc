import pytest

from fleetmem.inventory.load import load_inventory
from fleetmem.inventory.problems import InvalidFilesError

FLEET = """\
version: 1
user: sam
sidecar:
  version: 2.0.6
  mode: ultra
  llm:
    model: big
    base_url: https://gateway.example/v1
    api_key: env:KEY
  embedder: {model: wide, dims: 4096}
hosts:
  atlas: {ssh: sam@atlas.example}
"""


class Files:
    """A twelve-line inventory that ends among its hosts, to add lines to or make one change in."""

    text = FLEET

    def __init__(self, folder):
        self.path = folder / "inventory.yaml"

    def load(self, more="", change=("", ""), **policies):
        assert change[0] in FLEET
        for name, text in policies.items():
            (self.path.parent / "policies").mkdir(exist_ok=True)
            (self.path.parent / f"policies/{name}.yaml").write_text(text)
        return self.load_bytes((FLEET.replace(*change, 1) + more).encode())

    def load_bytes(self, content):
        self.path.write_bytes(content)
        return load_inventory(self.path)

    def problems(self, *args, **kwargs):
        with pytest.raises(InvalidFilesError) as caught:
            self.load(*args, **kwargs)
        return str(caught.value).replace(f"{self.path.parent}/", "").splitlines()

    def problem(self, *args, **kwargs):
        (only,) = self.problems(*args, **kwargs)
        return only


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)
