import json
from datetime import datetime

import pytest
from click.testing import CliRunner

from fleetmem.cli.main import main

TODAY = datetime.now().astimezone().date()


class Wiki:
    """A clean vault of three pages, saved as Obsidian saves it."""

    def __init__(self, folder):
        self.root, self.state = folder / "My Vault", folder / "state"
        self.listed = []
        self.write(".obsidian/app.json", "{}")
        self.write(".trash/Deleted.md", "[[nowhere]]")
        self.write("raw/.DS_Store", "")
        self.write("raw/clip.md", "A clipped [article](/about) with ![[photo.png]]")
        self.write("raw/assets/photo.png", "png")
        self.write("wiki/_index/log.md", "- merged [[A page that is no more]]")
        self.page("home/NAS", "# Disks: RAID 1\n## Spares\nTwo. ^spare-1\n\n[[Router]] [[Café]]")
        self.page("home/Router", "[[NAS]] [[Café]]", aliases="\n  - Gateway")
        self.page("places/Café", "[[NAS]] [[Router]]")

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(text if isinstance(text, bytes) else text.encode())

    def append(self, path, text):
        self.write(path, (self.root / path).read_text() + text)

    def page(self, name, body, listed=True, **changes):
        properties = {
            "title": name,
            "type": "concept",
            "domain": name.split("/")[0],
            "tags": "",
            "sources": '\n  - "[[clip]]"\n  - https://example.org/a#b',
            "created": "2020-01-05",
            "updated": f"{TODAY}T09:30:00",
            "confidence": "high",
        } | changes
        front = "".join(f"{key}: {value}\n" for key, value in properties.items() if value is not None)
        self.write(f"wiki/{name}.md", f"---\n{front}---\n{body}")
        self.listed += [name] * listed
        self.write("wiki/_index/index.md", "\n".join(f"- [[{name}]]" for name in self.listed))

    def run(self, verb, *arguments):
        words = ["--state-dir", self.state, "wiki", verb, self.root, *arguments]
        return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)

    def findings(self, *arguments):
        done = self.run("check", "--json", *arguments)
        report = json.loads(done.stdout)
        assert (done.exit_code, report["ok"]) == ((1, False) if report["findings"] else (0, True))
        return report["findings"]

    def kinds(self, *arguments):
        return sorted((finding["kind"], finding["page"]) for finding in self.findings(*arguments))


@pytest.fixture
def wiki(tmp_path):
    return Wiki(tmp_path)
