import pytest

ON_NAS = (
    "  mode: ultra",
    "  mode: ultra\n  store: {kind: qdrant, url: 'http://nas:6333/', api_key: env:STORE}",
)


@pytest.mark.parametrize(
    ("store", "expected"),
    [
        ("{kind: faiss, url: 'http://nas'}", "hosts.b.sidecar.store.url: FAISS has no server"),
        ("{kind: qdrant, api_key: env:STORE}", "hosts.b.sidecar.store.api_key: only a server takes a key"),
        ("{url: 'http://sam:secret@nas'}", "cannot hold credentials"),
        ("{kind: milvus}", "hosts.b.sidecar.store.kind"),
    ],
)
def test_a_store_that_cannot_be_is_refused(files, store, expected):
    assert expected in files.problem(f"  b: {{ssh: b, sidecar: {{store: {store}}}}}\n")


def test_a_hosts_store_takes_nothing_from_the_fleets(files):
    hosts = files.load("  b: {ssh: b, sidecar: {store: {kind: Chroma}}}\n", ON_NAS).hosts
    atlas = hosts["atlas"].spec
    assert (
        atlas.sidecar.store.place == "qdrant at http://nas:6333" and "env:STORE" in atlas.injected_references
    )
    assert hosts["b"].spec.sidecar.store is None


def test_two_hosts_may_share_a_server_and_not_a_collection(files):
    assert "hosts.b: atlas already uses the collection agent_memories" in files.problem(
        "  b: {ssh: b}\n", ON_NAS
    )
    assert files.load("  b: {ssh: b, sidecar: {collection: b}}\n", ON_NAS)
    assert files.load("  b: {ssh: b}\n", (ON_NAS[0], ON_NAS[1].replace("nas", "127.0.0.1")))
