import pytest

from fleetmem.errors import BadInputError
from fleetmem.inventory.load import load_inventory
from fleetmem.inventory.model import Agent, SupervisorKind
from fleetmem.protocol.spec import AgentSpec, Mode, Price, Thinking


def test_defaults_are_filled_in(files):
    inventory = files.load("profiles: {chat: {}}\nagents:\n  ops: {host: atlas, profile: chat}\n")
    host = inventory.hosts["atlas"]
    assert (host.supervisor, host.port, host.managed) == (SupervisorKind.SYSTEMD, 19527, True)
    assert host.spec.data_dir == "~/.local/share/fleetmem/bank"
    assert host.spec.sidecar.embedder.base_url == "https://gateway.example/v1"
    assert host.spec.sidecar.embedder.api_key == "env:KEY"
    assert host.spec.agents == (AgentSpec(name="ops", user_id="sam-ops", agent_id="ops"),)
    assert inventory.agents["ops"] == Agent(
        "ops", "atlas", "sam-ops", "ops", "chat", "~/.hermes/profiles/ops", False
    )


def test_a_hosts_sidecar_is_merged_over_the_fleets_at_every_depth(files):
    fleet = "    thinking: {write: false}\n    price: {input: 1, output: 2}\n  env: {A: 1, B: 2}\n  embedder"
    own = "{mode: pro, llm: {thinking: {digest: true}, price: {input: 3}}, env: {A: null, C: on}}"
    hosts = files.load(f"  pi: {{sidecar: {own}}}\n", ("  embedder", fleet)).hosts
    pi, atlas = hosts["pi"].spec.sidecar, hosts["atlas"].spec.sidecar
    assert (pi.mode, pi.llm.model, pi.env) == (Mode.PRO, "big", {"B": "2", "C": "on"})
    assert pi.llm.thinking == Thinking(write=False, digest=True)
    assert pi.llm.price == Price(input=3, output=2)
    assert (atlas.mode, atlas.env) == (Mode.ULTRA, {"A": "1", "B": "2"})


def test_a_host_may_have_no_sidecar(files):
    assert files.load("  desk: {ssh: atlas.example, sidecar: none}\n").hosts["desk"].spec is None


def test_files_on_the_controller_are_relative_to_the_inventory(files, tmp_path):
    inventory = files.load("vault: {ca_file: ca.pem}\nprofiles: {a: {soul: s/a.md}}\n", backup="to: copies")
    assert inventory.vault.ca_file == tmp_path / "ca.pem"
    assert inventory.profiles["a"].soul == tmp_path / "s/a.md"
    assert inventory.policies.backup.to == tmp_path / "copies"


def test_problems_of_every_kind_and_file_come_at_once(files):
    more = "  twin: {ssh: atlas.example, root: /srv/two, grups: [a]}\nagents:\n  ops: {host: atls}\n"
    assert files.problems(more, ("ultra", "ultr"), digest="parallel: 0") == [
        'inventory.yaml:5: sidecar.mode: "ultr" is not one of the choices. Use lite, pro or ultra.',
        "inventory.yaml:13: hosts.twin.grups: unknown key. Did you mean groups?",
        "inventory.yaml:13: hosts.twin.port: atlas (line 12) already uses port 19527 on the same machine. "
        "Give twin its own port.",
        'inventory.yaml:15: agents.ops.host: "atls" is not one of the hosts. Did you mean atlas?',
        'policies/digest.yaml:1: parallel: "0" is too small. Use 1 or more.',
    ]


@pytest.mark.parametrize(
    ("more", "change", "expected"),
    [
        ("", ("  mode", "  Mode"), ":5: sidecar.Mode: unknown key. Did you mean mode?"),
        ("agents: {a: {host: atlas}}", ("hosts", "host"), ":11: host: unknown key. Did you mean hosts?"),
        ("agents: {a: {hots: atlas}}", ("", ""), ":13: agents.a.hots: unknown key. Did you mean host?"),
        ("  b: {ssh: b}", ("    model: big\n", ""), ":6: sidecar.llm.model: is missing"),
        ("  b: {ssh: atlas.example, root: /b, port: x}", ("", ""), 'hosts.b.port: "x" is not a whole'),
        ("  b: 7\nagents: {a: {host: b}}", ("", ""), ":13: hosts.b: must hold keys"),
        ("", ("user: sam\n", ""), ":1: user: is missing"),
        ("", ("version: 1", "version: 2"), ":1: version: this fleetmem reads only format 1"),
        ("  b: {ssh: b, groups: bots}", ("", ""), "hosts.b.groups: must be a list"),
        ("  b: {ssh: b, sidecar: off}", ("", ""), "hosts.b.sidecar: must hold keys, or be the word none"),
        ("  b: {sidecar: {llm: {price: {input: 1}}}}", ("", ""), "price.output: is missing"),
        ("  b: {sidecar: {llm: {max_output_tokens: 9}}}", ("", ""), ":13: hosts.b.sidecar.llm.max_output"),
        ("  b: {root: data}", ("", ""), "hosts.b.root: a path on a host cannot be relative"),
        ("", ("/v1", "/v1/chat/completions"), "Remove /chat/completions"),
        ("", ("2.0.6", "latest"), "is not an exact version"),
        ("vault: {token: env:T, approle: {role_id: env:A, secret_id: env:B}}", ("", ""), "Keep one way"),
    ],
)
def test_one_mistake_is_one_problem(files, more, change, expected):
    assert expected in files.problem(more, change)


@pytest.mark.parametrize("name", ["../up", "a b", "-x", "a/b", "a%i", ".hidden", "x" * 65, "é"])
def test_a_name_that_is_unsafe_in_a_path_or_unit_is_refused(files, name):
    problems = files.problems(f'  "{name}": {{ssh: b}}\nagents:\n  "{name}": {{host: atlas}}\n')
    assert ["not usable as a name" in problem for problem in problems] == [True, True]


@pytest.mark.parametrize("target", ["-v", "sam@-v", "ssh://-v", "pi -p 22", "pi:22", "a;b", ""])
def test_an_ssh_value_is_only_a_destination(files, target):
    assert ":13: hosts.b.ssh: " in files.problem(f'  b: {{ssh: "{target}"}}')


@pytest.mark.parametrize("target", ["pi", "a.b@c-d.example", "ssh://sam@pi:2222", "sam@2001:db8::1"])
def test_the_usual_ssh_destinations_are_accepted(files, target):
    assert files.load(f'  b: {{ssh: "{target}"}}').hosts["b"].ssh == target


def test_a_missing_inventory_points_to_init(tmp_path):
    with pytest.raises(BadInputError, match="fleetmem init"):
        load_inventory(tmp_path / "absent.yaml")


def test_a_limit_takes_names_groups_and_globs(files):
    inventory = files.load("  lab-1: {ssh: a, groups: [bots]}\n  lab-2: {ssh: b}\n")

    def picked(*limit):
        return [host.name for host in inventory.select(limit)]

    assert picked() == ["atlas", "lab-1", "lab-2"]
    assert picked("bots, atlas") == ["atlas", "lab-1"]
    assert picked("lab-*", "bots") == ["lab-1", "lab-2"]
    with pytest.raises(BadInputError, match="Did you mean atlas"):
        picked("bots,atls")
    with pytest.raises(BadInputError, match="matches no host"):
        picked("")
