import json
import time

import pytest

from fleetmem.host.audit.jobs import cron_jobs, judge
from fleetmem.host.audit.log import read_log
from fleetmem.host.audit.owner import Unit, unit_of
from fleetmem.host.audit.pipeline import PipelineStep, summarise
from fleetmem.host.audit.profiles import find_profiles
from fleetmem.host.audit.settings import disclose, parse_dotenv
from fleetmem.host.audit.survey import graph_width


@pytest.mark.parametrize(
    "variables",
    [
        {"MEMORY_LLM_API_KEY": "hunter22"},
        {"NEO4J_PASSWORD": "hunter22"},
        {"MEMORY_LLM_BASE_URL": "https://sam:hunter22@gateway.example/v1"},
        {"MEMORY_LLM_BASE_URL": "https://sam:a/hunter22@gateway.example/v1"},
        {"MEMORY_LLM_BASE_URL": "https://gateway.example/v1?code=hunter22"},
        {"MEMORY_LLM_BASE_URL": "https://gateway.example/hunter22/v1", "GATEWAY_TOKEN": "hunter22"},
        {"MEMORY_LLM_EXTRA_HEADERS": '{"X-Team": "hunter22"}'},
        {"MEMORY_LLM_EXTRA_BODY": '{"api_key": "hunter22"}'},
        {"MEMORY_NOTE": "sk-hunter22"},
        {"SOMETHING_ELSE": "hunter22"},
    ],
)
def test_no_secret_is_disclosed(variables):
    assert "hunter22" not in json.dumps(disclose(variables))


def test_settings_are_disclosed_and_equal_keys_can_be_told():
    plain = {"MEMORY_AGENT_MAX_TOKENS": "9000", "MEMORY_LLM_EXTRA_BODY": '{"max_tokens": 9000}'}
    seen = disclose(plain | {"LLM_API_KEY": "a", "OPENAI_API_KEY": "a", "MEMORY_LLM_API_KEY": ""})
    assert seen["values"] == plain
    assert seen["withheld"] == {"LLM_API_KEY": 1, "OPENAI_API_KEY": 1, "MEMORY_LLM_API_KEY": 0}


def test_a_dotenv_is_read_as_hy_memory_reads_it():
    assert parse_dotenv('# A=0\nA = "1"\nA=2\nexport B=3') == {"A": '"1"', "export B": "3"}


def step(name, **fields):
    return PipelineStep("write-1", name, "sam", "hermes", 1.0, **fields)


@pytest.mark.parametrize(
    ("facts", "reconcile", "kind"),
    [
        (1, {"tokens": 4}, None),
        (1, {"tokens": 2000, "silent": True}, "capped"),
        (1, {"tokens": 0, "silent": True}, "capped"),
        (1, {"tokens": 1999}, "capped"),
        (10, {"tokens": 2000}, None),
        (10, {"tokens": 3500}, "capped"),
        (1, {"silent": True, "has_error": True}, "failed"),
        (1, {"tokens": 2000, "has_error": True, "fell_back": True}, None),
        (None, {}, "failed"),
    ],
)
def test_a_lost_write_is_told_from_an_honest_one(facts, reconcile, kind):
    steps = [step("EXTRACT", tokens=30, items=facts), step("RECONCILE", **reconcile)]
    assert [loss["kind"] for loss in summarise(steps, 2000, None)["losses"]] == ([kind] if kind else [])


def test_the_start_of_this_process_is_found_in_a_rotated_log_among_others(tmp_path):
    started = time.mktime((2027, 1, 5, 12, 0, 0, 0, 0, -1))

    def boot(stamp, mode):
        return (
            f"{stamp} [INFO] [-] hy_memory.client: Initializing HyMemoryClient: mode={mode} enable_graph=\n"
        )

    first_day = boot("2027-01-05 11:00:00", "lite") + boot("2027-01-05 12:00:02", "pro")
    (tmp_path / "hy_memory.log.2027-01-05").write_text(first_day)
    quoted = "2027-01-07 04:00:00 [INFO] [-] hy_memory.client: the user saw Could not set lock on file\n"
    (tmp_path / "hy_memory.log").write_text(boot("2027-01-07 03:00:00", "ultra") + quoted)
    log = read_log(tmp_path / "hy_memory.log", started)
    assert (log["mode"], log["locked_out_at"]) == ("pro", None)


@pytest.mark.parametrize("content", [b"", b"KUZU" + bytes([40]) + bytes(99), b"KUZU'" + bytes(99)])
def test_a_graph_in_a_format_that_is_not_known_has_no_width(tmp_path, content):
    (tmp_path / "kuzu_db").write_bytes(content)
    assert graph_width(tmp_path / "kuzu_db") is None


@pytest.mark.parametrize(
    ("cgroup", "unit"),
    [
        ("0::/system.slice/hy.service", Unit("hy.service", None)),
        ("0::/user.slice/user-7.slice/user@7.service/app.slice/_memory.service", Unit("memory.service", 7)),
        ("1:name=systemd:/system.slice/hy.service\n0::/", Unit("hy.service", None)),
        ("0::/user.slice/user-7.slice/session-3.scope", None),
        ("0::/system.slice/cron.service", None),
        ("0::/user.slice/user-7.slice/user@7.service/app.slice/hermes-gateway-ops.service", None),
    ],
)
def test_a_unit_counts_only_if_it_is_there_for_the_process(cgroup, unit):
    assert unit_of(cgroup) == unit


def test_a_nightly_script_is_followed_to_the_unit_it_starts_and_the_digest_it_runs(tmp_path):
    (tmp_path / "digest.py").write_text("import hy_memory\nclient.digest('sam')")
    (tmp_path / "night.sh").write_text(f"python {tmp_path}/digest.py\nsystemctl --user start hy\n")
    table = f"KEY=secret\n#0 3 * * * off\n0 3 * * * KEY=secret {tmp_path}/night.sh\n"
    (job,) = cron_jobs(table, "the crontab", "crontab -e")
    assert judge(job, 19527, "hy.service") == {
        "name": "line 3 of the crontab (0 3 * * *)",
        "stop": "crontab -e  # remove line 3",
        "starts": True,
        "digests": True,
        "calls_added_route": False,
    }
    assert not judge(job, 19527, "h.service")["starts"]


@pytest.mark.parametrize(
    "config",
    [
        "model: {provider: custom}\nmemory: {provider: hy-memory, memory_char_limit: 900}\n",
        "memory:\r\n  # provider: honcho\r\n\r\n  provider: 'hy-memory'\r\n  memory_char_limit: 900\r\n",
        "memory:\n  memory_char_limit: 900\n  provider: hy-memory # mine\nmodel:\n  provider: custom\n",
    ],
)
def test_a_profile_is_read_in_any_layout(tmp_path, config):
    home = tmp_path / ".hermes"
    home.mkdir()
    (home / "config.yaml").write_text(config)
    (home / ".env").write_text(
        "export HY_MEMORY_USER_ID='sam #1'\nHY_MEMORY_AGENT_ID=\nHY_MEMORY_MODE=ultra # the best\n"
        "HY_MEMORY_SERVER_URL=http://localhost:19600/a/token\n"
    )
    (found,) = find_profiles({tmp_path})
    keys = ("provider", "memory_char_limit", "user_id", "agent_id", "mode", "port")
    assert [found[key] for key in keys] == ["hy-memory", 900, "sam #1", "hermes", "ultra", 19600]
