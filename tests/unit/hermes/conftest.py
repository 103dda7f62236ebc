import json
from dataclasses import asdict
from pathlib import Path

import pytest

from fleetmem.hermes.checks import check_isolation, check_profile, check_secrets
from fleetmem.hermes.comparison import compare_profiles
from fleetmem.hermes.plan import plan_profile
from fleetmem.hermes.survey import ProfileSurvey, keys_for, question
from fleetmem.hermes.wanted import wanted_profiles
from fleetmem.host.hermes import edit, install, survey
from fleetmem.host.hermes import keys as hermes_keys
from fleetmem.inventory.load import load_inventory

INVENTORY = """\
version: 1
user: sam
sidecar:
  version: 2.0.6
  mode: ultra
  llm: {model: big, base_url: "https://gateway.example/v1", api_key: env:KEY}
  embedder: {model: wide, dims: 64}
hosts: {here: {}}
agents:
  ops: {host: here, profile: assistant}
profiles:
  assistant:
    model: {name: big, base_url: "https://gateway.example/v1", api_key: env:KEY}
"""
SECRETS = {"env:KEY": 'sk-injected \\ "$x`\nline'}


class Desk:
    """The real host functions on a scratch home, with only the search for Hermes stood in for."""

    def __init__(self, folder):
        self.folder, self.home, self.root = folder, folder / ".hermes/profiles/ops", str(folder / "root")
        self.hermes = {}  # what the search for Hermes finds
        self.more = ""  # further keys of the profile
        self.agent = ""  # and of the agent, each after a comma
        self.secrets = SECRETS | {"env:TOKEN": "the-first-token-0123456789"}

    def load(self):
        text = INVENTORY.replace("profile: assistant", f"profile: assistant{self.agent}") + self.more
        (self.folder / "inventory.yaml").write_text(text)
        return load_inventory(self.folder / "inventory.yaml")

    def see(self):
        inventory = self.load()
        (spec,) = wanted_profiles(inventory, inventory.hosts["here"])
        found = survey.survey(self.root, {"ops": question(spec, self.secrets)})
        return compare_profiles("here", [spec], ProfileSurvey.model_validate(json.loads(json.dumps(found))))[
            0
        ]

    def plan(self, **options):
        return plan_profile(self.see(), **options)

    def apply(self, plan=None):
        plan = plan or self.plan()
        assert not plan.refusals
        edits, keys = list(map(asdict, plan.edits)), keys_for(plan.comparison.spec, self.secrets)
        record = plan.record.model_dump(mode="json")
        edit.carry_out(self.root, "ops", str(self.home), edits, plan.links, plan.scrub, keys, record, None)

    def faults(self):
        seen = self.see()
        checks = (check(seen) for check in (check_profile, check_isolation, check_secrets))
        return {check.check: check for check in checks if check.status != "pass"}

    def append(self, name, text):
        file = self.home / name
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a") as opened:
            opened.write(text)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    for folder in ("plugin", "runtime"):
        (tmp_path / folder).mkdir()
    (tmp_path / "plugin/__init__.py").touch()
    packages = dict.fromkeys(("hy_memory_hermes", "mcp"), str(tmp_path / "plugin"))
    monkeypatch.setenv("HOME", str(tmp_path))
    desk = Desk(tmp_path)
    desk.hermes = {"python": "python", "packages": packages, "version": "0.19.0"}
    monkeypatch.setattr(install, "installation", lambda *_: desk.hermes)
    monkeypatch.setattr(hermes_keys, "runtime_folder", lambda: Path(tmp_path, "runtime"))
    return desk
