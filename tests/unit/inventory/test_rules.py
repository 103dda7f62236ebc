"""The rules between keys, and what keeps secrets out of the file."""

import pytest

from fleetmem.runner.settings import FORBIDDEN, RunnerSettings

SECRET = "hunter2hunter2"


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [
        ("a: {root: /a}\n  b: {root: /b}", "hosts.b.port: a (line 13) already uses port 19527"),
        ("a: {root: /a}\n  b: {ssh: localhost, root: /b}", "hosts.b.port"),
        ("b: {ssh: kim@ATLAS.example}", "hosts.b.port"),
        ("b: {ssh: atlas.example, managed: false}", "hosts.b.port"),
        ("a: {root: /a/}\n  b: {root: //a/., port: 2}", "hosts.b.root"),
        ("a: {root: /a}\n  b: {root: /b, port: 2, data_dir: /a/bank}", "hosts.b.data_dir"),
        ("a: {root: /a}\n  b: {root: /b, port: 2, data_dir: /a/bank/b}", "hosts.b.data_dir"),
        ("a: {data_dir: '~'}", "hosts.a.data_dir: the root of a lies in this folder"),
    ],
)
def test_hosts_of_one_machine_may_not_share_a_port_or_folder(files, hosts, expected):
    assert expected in files.problem(f"  {hosts}\n")


@pytest.mark.parametrize(
    "hosts",
    [
        "a: {root: /a}\n  b: {root: /ab, port: 2}",
        "b: {ssh: kim@atlas.example, port: 2}",
        "a: {ssh: 'ssh://localhost:2201'}\n  b: {ssh: 'ssh://localhost:2202'}",
        "a: {}\n  b: {port: 2, managed: false}",
    ],
)
def test_hosts_that_only_look_alike_are_accepted(files, hosts):
    assert "b" in files.load(f"  {hosts}\n").hosts


@pytest.mark.parametrize(
    ("agents", "expected"),
    [
        ("a: {host: open}, b: {host: open, user_id: sam-a, agent_id: a}", "would have one memory"),
        ("a: {host: atlas}, b: {host: atlas, user_id: sam-a}", "`shared_user: true` on atlas"),
        ("a: {host: atlas, user_id: fleetmem-canary}", "is reserved"),
        ("a: {host: atlas, user_id: 'x::y'}", "namespaces could run together"),
        ("a: {host: desk, profile: chat}", "desk has no sidecar"),
        ("a: {host: atlas, profile: chta}", "Did you mean chat?"),
        ("a: {host: atlas, home: /a}", "only an agent with a profile has a home"),
        ("Ops: {host: atlas, profile: chat}", "Hermes refuses this"),
        (
            "a: {host: open, profile: chat}, b: {host: open, profile: chat, home: ~/.hermes/profiles/a}",
            "same home",
        ),
    ],
)
def test_agents_may_not_get_in_each_others_way(files, agents, expected):
    hosts = "  open: {shared_user: true}\n  desk: {sidecar: none}\n"
    assert expected in files.problem(f"{hosts}profiles: {{chat: {{}}}}\nagents: {{{agents}}}")


def test_a_user_id_may_be_shared_where_the_host_allows_it_and_between_hosts(files):
    agents = "a: {host: open, user_id: u}, b: {host: open, user_id: u}, c: {host: atlas, user_id: u}"
    assert len(files.load(f"  open: {{shared_user: true}}\nagents: {{{agents}}}").agents) == 3


def test_the_canarys_user_id_is_refused_also_when_it_is_a_default(files):
    assert "is reserved" in files.problem("agents: {canary: {host: atlas}}", ("user: sam", "user: fleetmem"))


@pytest.mark.parametrize(
    ("more", "change"),
    [
        ("", ("env:KEY", SECRET)),
        ("", ("env:KEY", f"env:sk-{SECRET}")),
        ("", ("env:KEY", f"*{SECRET}")),
        ("", ("env:KEY", f"!{SECRET} a")),
        ("", ("env:KEY", f'"{SECRET}')),
        ("", ("env:KEY", f"[{SECRET}]")),
        ("", ("env:KEY", f"env:KEY\n    api_key: {SECRET}")),
        ("", ("api_key: env:KEY", f"apikey: {SECRET}")),
        ("", ("4096", f"4096, api_key:{SECRET}")),
        ("", ("ultra", f"sk-{SECRET}")),
        ("", ("big", f"sk-{SECRET}")),
        ("", ("https://", f"https://sam:{SECRET}@")),
        ("", ("/v1", f"/v1?key={SECRET}")),
        ("", ("sam@", f"sam:{SECRET}@")),
        (f"vault: {{token: {SECRET}}}", ("", "")),
        (f"vault: {{approle: {{role_id: env:A, secret_id: {SECRET}}}}}", ("", "")),
        (f"profiles: {{a: {{model: {{name: m, base_url: 'http://g', api_key: {SECRET}}}}}}}", ("", "")),
        (f"  b: {{sidecar: {{env: {{MY_TOKEN: {SECRET}}}}}}}", ("", "")),
        (f"  b: {{sidecar: {{env: {{ANYTHING: sk-{SECRET}}}}}}}", ("", "")),
        (f"""  b: {{sidecar: {{env: {{MEMORY_LLM_EXTRA_HEADERS: '{{"x-key": "{SECRET}"}}'}}}}}}""", ("", "")),
        (f"notify: ['ntfy://sam:{SECRET}@ntfy.example/a']", ("", "")),
        (f"notify: ['ntfy://{SECRET}@ntfy.example/a']", ("", "")),
        (f"notify: ['ntfy://ntfy.example/a?token={SECRET}']", ("", "")),
        (f"notify: ['tgram://123:{SECRET}/4']", ("", "")),
        (f"notify: ['slack://{SECRET}/a/b']", ("", "")),
    ],
)
def test_a_literal_secret_is_refused_and_never_repeated(files, more, change):
    assert SECRET not in files.problem(more, change)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("MEMORY_MODE: pro", "use sidecar.mode"),
        ("HY_MEMORY_MODE: pro", "use sidecar.mode"),
        ("MEMORY_EMBEDDING_DIMS: 8", "use sidecar.embedder.dims"),
        ("OPENAI_BASE_URL: x", "use sidecar.llm.base_url"),
        ("MEMORY_GRAPH_DB_PATH: /x", "moves a store"),
        ("MEMORY_PERSIST_DIR: /x", "moves a store"),
        ("MEMORY_VECTOR_STORE: qdrant", "changes the kind"),
        ("HTTPS_PROXY: x", "another endpoint"),
        ("MEMORY_VECTOR_API_KEY: x", "holds a key"),
        ("MEMORY_LANGUAGE: env:LANG", "references are not resolved"),
        ("MEMORY_LLM_EXTRA_BODY: oops", "not a JSON object"),
        ("""MEMORY_LLM_EXTRA_BODY: '{"model": "small"}'""", "sets model"),
        ("memory_language: en", "Write MEMORY_LANGUAGE"),
    ],
)
def test_env_may_not_undo_what_fleetmem_relies_on(files, setting, expected):
    assert expected in files.problem(f"  b: {{sidecar: {{env: {{{setting}}}}}}}")


def test_whatever_env_would_stop_the_runner_is_refused_beforehand(files):
    controlled = [
        *FORBIDDEN,
        *RunnerSettings(1, "/d", "/h", "pro", "m", "e", 8, "c", "http://m", "t")._pinned(),
    ]
    problems = files.problems(f"  b: {{sidecar: {{env: {dict.fromkeys(controlled, 'x')}}}}}")
    assert {problem.split(": ")[1].rpartition(".")[2] for problem in problems} == set(controlled)


def test_env_may_tune(files):
    env = {"MEMORY_LANGUAGE": "en", "MEMORY_EPISODE_CAPSULE_RENDER_MODE": "a", "MEMORY_DEBUG": "1"}
    assert files.load(f"  b: {{sidecar: {{env: {env}}}}}").hosts["b"].spec.sidecar.env == env


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("ntfy://alerts", "public ntfy cloud"),
        ("ntfys://ntfy.example", "public ntfy cloud"),
        ("ntfy://ntfy.example?to=a", "public ntfy cloud"),
        ("ntfy://topic_a/topic_b", "public ntfy cloud"),
        ("ntfy://nas?mode=private", "needs a server and a topic"),
        ("ntfy://nas/a?mode=privat", "mode=private"),
        ("ntfy://nas/a?mode=private&priority=urgent", "would ignore this priority"),
        ("nfty://nas/a", "Did you mean ntfy://?"),
        ("host-file:/a", "cannot be used here"),
    ],
)
def test_a_notifier_that_would_not_do_what_was_meant_is_refused(files, url, expected):
    assert expected in files.problem(f"notify: ['{url}']")


def test_notifiers_are_kept_as_written(files):
    urls = ("ntfy://nas/a", "ntfy://a?mode=cloud", "json://127.0.0.1:81/a", "vault:kv/a#url")
    assert files.load(f"notify: {list(urls)}").notify == urls
