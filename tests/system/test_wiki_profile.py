"""A profile's wiki, with the real Hermes and the real filesystem MCP server."""

import json
import shlex

from tests.support.hermes import hermes_fleet
from tests.support.wiki_server import let_npx_work_offline

JOBS = ["fleetmem-wiki-curator", "fleetmem-wiki-digest", "fleetmem-wiki-health"]


def jobs(fleet):
    stored = json.loads((fleet.home("ops") / "cron/jobs.json").read_text())["jobs"]
    return sorted(stored, key=lambda job: job["name"])


def test_hermes_gets_the_wikis_tools_and_three_jobs_and_a_second_apply_adds_none(tmp_path):
    with hermes_fleet(tmp_path, sidecar=False, hosts={"desk": ["ops"]}) as fleet:
        let_npx_work_offline(fleet.user_home)
        vault = fleet.user_home / "Sam's vault 知"
        fleet.profile["wiki"] = {"path": f"~/{vault.name}", "domains": ["home"]}
        fleet.profile["config"] |= {"mcp_discovery_timeout": 120}
        fleet.run("plan", expect=1)
        assert not vault.exists()
        fleet.run("apply")
        assert sorted(str(path.relative_to(vault)) for path in vault.rglob("*")) == [
            *("AGENTS.md", "output", "raw", "wiki"),
            *("wiki/_index", "wiki/_index/index.md", "wiki/_index/log.md", "wiki/home"),
        ]
        listed = fleet.run("exec", "ops", "--", "hermes", "cron", "list").out
        assert [listed.count(name) for name in JOBS] == [1, 1, 1]
        fleet.model.will_call("mcp__wiki__write_file", path=str(vault / "raw/note.md"), content="Bleed it.")
        assert {"mcp__wiki__read_text_file", "mcp__wiki__search_files"} <= {
            *fleet.chat("ops", "Note it.").tools
        }
        assert (vault / "raw/note.md").read_text() == "Bleed it."

        (vault / "AGENTS.md").write_text("Our own rules.")
        first = jobs(fleet)
        assert fleet.run("apply", "--json").json["profiles"][0]["changes"] == []
        assert (jobs(fleet), (vault / "AGENTS.md").read_text()) == (first, "Our own rules.")
        assert fleet.verdicts("ops")["profile"]["actual"] == "the wiki's cron jobs do not run"

        (alert,) = fleet.run("run", "--once", "--json", expect=None).json["alerts"]
        assert alert["name"] == "wiki_unhealthy" and "1 raw_uncompiled" in alert["summary"]
        (vault / "raw/note.md").write_text(
            "Changed."
        )  # the command in the message shares the record of `run`
        found = fleet.run(*shlex.split(alert["fix"])[1:], "--json", expect=1).json["findings"]
        assert {finding["kind"] for finding in found} == {"raw_uncompiled", "raw_changed"}

        # Hermes refuses to run a job that was made under another model, unless the job names one.
        fleet.profile["model"]["name"] = "successor"
        fleet.profile["wiki"] |= {"health": "06:15", "digest": "off"}
        fleet.run("apply")
        assert [(job["id"], job["schedule"]["expr"]) for job in jobs(fleet)] == [
            (first[0]["id"], "30 5 * * 0"),
            (first[2]["id"], "15 6 * * *"),
        ]
        fleet.model.heard.clear()
        fleet.run("exec", "ops", "--", "hermes", "cron", "run", first[2]["id"])
        turn = fleet.model.last_turn
        assert turn.body["model"] == "successor" and "mcp__wiki__edit_file" in turn.tools
        assert "Mend broken wikilinks" in turn.prompt

        del fleet.profile["wiki"]
        fleet.run("apply")
        assert jobs(fleet) == [] and "wiki" not in (fleet.home("ops") / "config.yaml").read_text()
        assert (vault / "raw/note.md").exists()
        assert fleet.run("run", "--once", "--json").json["alerts"] == []
