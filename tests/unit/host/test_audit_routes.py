"""Users patch a digest route into the stock server, and call it on a schedule."""

import json

import pytest

from fleetmem.host.audit import jobs as audit_jobs
from fleetmem.host.audit.jobs import cron_jobs, judge


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/night.py").write_text('BASE = "http://localhost:19527"\npost(f"{BASE}/api/v1/digest")')
    (tmp_path / "off.sh").write_text("# curl localhost:19527/api/v1/digest\ncurl localhost:19527/health")
    return tmp_path


def judged(command):
    (job,) = cron_jobs(f"URL=http://127.0.0.1:19527\n0 3 * * * {command}\n", "the crontab", "crontab -e")
    found = judge(job, 19527, None)
    return found["digests"], found["calls_added_route"]


@pytest.mark.parametrize(
    "command",
    [
        """curl -sX POST http://127.0.0.1:19527/api/v1/digest -d '{"user_id": "sam"}'""",
        "wget -qO- --post-data= localhost:19527/digest?user=sam",
        "http POST :19527/api/v1/system2/evolve",
        "curl -d '' $URL/api/v1/digest",
        'curl -d "" "${HY_MEMORY_SERVER_URL}/api/v1/trigger_digest"',
        "python3 ~/bin/night.py",
        "cd ~/bin && python3 night.py",
        "python3 bin/night.py",
    ],
)
def test_a_call_of_a_digest_route_is_found_however_it_is_written(command):
    assert judged(command) == (True, True)


@pytest.mark.parametrize(
    "command",
    [
        "curl -d '' http://127.0.0.1:19600/api/v1/digest",
        "curl -d '' https://news.example/api/v1/digest",
        "curl -d '' $NEWS/api/v1/digest",
        "curl $URL/api/v1/status > $HOME/digest.log",
        "curl localhost:19527/api/v1/memories/7 localhost:19527/healthz",
        "sh ~/off.sh",
    ],
)
def test_a_stock_route_or_another_servers_digest_is_not(command):
    assert judged(command) == (False, False)


def test_an_added_route_of_any_other_name_is_found_too():
    assert judged("curl -d '' 127.0.0.1:19527/api/v1/nightly") == (False, True)


def test_a_timer_and_a_job_of_hermes_are_found_with_the_commands_that_stop_them(home, monkeypatch):
    units, profile = home / ".config/systemd/user", home / ".hermes/profiles/ops"
    jobs = [{"id": "a1", "script": "night.py"}, {"id": "b2", "script": "night.py", "enabled": False}]
    for path, text in {
        units / "timers.target.wants/night.timer": "[Timer]\nUnit=other.service\n",
        units / "other.service": "[Service]\nExecStart=python3 %h/bin/night.py\n",
        profile / "cron/jobs.json": json.dumps({"jobs": jobs}),
        profile / "scripts/night.py": (home / "bin/night.py").read_text(),
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setattr(audit_jobs, "_cron_jobs", tuple)
    assert [job["stop"] for job in audit_jobs.jobs_for(19527, None)] == [
        "systemctl --user disable --now night.timer",
        f"HERMES_HOME={profile} hermes cron pause a1",
    ]
