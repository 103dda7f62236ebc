"""Files as people type them."""

import pytest

from fleetmem.inventory.problems import InvalidFilesError


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: f"---\n{text}---\n".encode(),
        lambda text: f"{text}...\n".encode(),
        lambda text: text.replace("\n", " \t\n\t\n").encode(),
        lambda text: text.replace("mode: ultra", "mode:\tultra\t# best").encode(),
        lambda text: text.replace("4096", '"4096"').encode(),
    ],
)
def test_how_a_file_was_saved_makes_no_difference(files, save):
    assert files.load_bytes(save(files.text)) == files.load()


@pytest.mark.parametrize("word", ["off", '"false"', "No", "FALSE"])
def test_a_switch_is_read_as_it_was_meant(files, word):
    inventory = files.load(f"  b: {{sidecar: {{llm: {{thinking: {{write: {word}}}}}}}}}")
    assert inventory.hosts["b"].spec.sidecar.llm.thinking.write is False


def test_text_is_never_turned_into_a_number_or_a_boolean(files):
    inventory = files.load("  no: {}\nagents: {007: {host: no, user_id: 1e3}}", ("2.0.6", "2.10"))
    assert inventory.hosts["no"].spec.sidecar.version == "2.10"
    assert (inventory.agents["007"].agent_id, inventory.agents["007"].user_id) == ("007", "1e3")


def test_a_host_pasted_twice_names_both_lines(files):
    assert "hosts.atlas: given twice, on lines 12 and 14" in files.problem("  b: {}\n  atlas: {ssh: c}\n")


def test_a_key_of_a_merge_may_be_overridden_and_the_first_merge_wins(files):
    anchors = "x-a: &a {port: 1, root: /a}\nx-b: &b {root: /b, managed: no}\nhosts:"
    host = files.load("  b: {<<: [*a, *b], port: 2}", ("hosts:", anchors)).hosts["b"]
    assert (host.port, host.root, host.managed) == (2, "/a", False)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (("ultra", "Ultro"), ':5: sidecar.mode: "Ultro" is not one of the choices. Use lite, pro or ultra.'),
        (("  atlas: {ssh: sam@atlas.example}\n", ""), ":11: hosts: lists no host"),
        (("{ssh: sam@atlas.example}", "\n    ssh:"), ":13: hosts.atlas.ssh: has no value"),
        (("  mode", "\tmode"), ":5: a tab is used"),
        (("  mode", "\u00a0 mode"), ":5: this line has a no-break"),
        (("mode: ", "mode:\u00a0"), ":5: this line has a no-break"),
        (("version: 1", "```yaml\nversion: 1"), ":1: this is a Markdown code fence"),
        (("  mode", "   mode"), ":5: a key is not expected here"),
        (("model: big", "model: \u201cbig\u201d"), ":7: sidecar.llm.model: curly quotes"),
        (("model: big", 'model: "big'), ":7: a quote that opens here is never closed"),
        (("model: big", "model: !env BIG"), ":7: sidecar.llm.model: YAML tags are not read"),
        (("model: big", "model: ${BIG}"), ":7: sidecar.llm.model: variables and templates"),
        (("model: big", "model: {{ big }}"), ":7: sidecar.llm.model: a key must be a name"),
        (("model: big", "model: b\x07g"), ":7: the control character U+0007"),
        (("4096}", "4096"), ":10: the { or [ here"),
        (("dims: 4096", "dims:4096"), ":10: sidecar.embedder.dims...: unknown key. Write `key: value`"),
        (("hosts:", "---\nhosts:"), ":12: a second YAML document"),
    ],
)
def test_a_slip_is_named_with_its_line_and_cause(files, change, expected):
    assert expected in files.problem(change=change)


@pytest.mark.parametrize(
    ("content", "expected"),
    [(b"", "is empty"), (b"- a", "not a mapping"), (b"a: b\nc: \xe9", ":2: this line is not UTF-8")],
)
def test_a_file_that_is_no_inventory_says_so(files, content, expected):
    with pytest.raises(InvalidFilesError, match=expected):
        files.load_bytes(content)
