import pytest

S3 = "replica:\n  url: s3://bucket/fleet\n  access_key: env:ID\n  secret_key: env:SECRET\n  passphrase: env:PASS\n"


def test_a_host_takes_the_fleets_replica_its_own_or_none(files):
    hosts = files.load(
        "  borea: {ssh: b, replica: {url: /mnt/nas//fleet/}}\n  cyrus: {ssh: c, replica: none}\n"
        f"  delos: {{ssh: d, replica: {{endpoint: 'http://nas:8333/'}}}}\n{S3}",
        backup="keep: {daily: 3}",
    ).hosts
    atlas, borea, cyrus, delos = (host.spec for host in hosts.values())

    assert (atlas.replica.url, atlas.replica.keep.daily) == ("s3://bucket/fleet", 3)
    assert {"env:ID", "env:SECRET", "env:PASS"} < set(atlas.injected_references)
    assert (borea.replica.url, borea.replica.secret_references) == ("/mnt/nas/fleet", ["env:PASS"])
    assert cyrus.replica is None and delos.replica.endpoint == "http://nas:8333"


@pytest.mark.parametrize("url", ["S3://bucket/fleet", "s3://bucket//fleet/"])
def test_a_url_is_spelled_one_way(files, url):
    assert (
        files.load(S3.replace("s3://bucket/fleet", url)).hosts["atlas"].spec.replica.url
        == "s3://bucket/fleet"
    )


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("{url: 'https://nas.example/bucket'}", "address as `endpoint`"),
        ("{url: 's3://id:hunter2@bucket/fleet'}", "not a place for a replica"),
        ("{url: 's3://bucket/../other'}", "not a place for a replica"),
        ("{url: nas/fleet}", "starting with /"),
        ("{url: ~/.local/share/fleetmem/replica}", "would be lost with it"),
        ("{url: /mnt/nas, endpoint: 'http://nas'}", "is for S3"),
        ("{url: 's3://bucket', access_key: env:ID}", "secret_key: is missing"),
        ("{url: /mnt/nas, passphrase: hunter2}", "reference"),
        ("{passphrase: env:PASS}", "url: is missing"),
        ("s3://bucket/fleet", "must hold keys"),
    ],
)
def test_a_replica_that_cannot_work_is_refused_at_its_line(files, keys, said):
    problem = files.problem(f"replica: {keys}\n")
    assert problem.startswith("inventory.yaml:13:") and said in problem and "hunter2" not in problem


def test_a_host_without_a_node_cannot_have_its_own(files):
    assert "runs no node" in files.problem("  borea: {sidecar: none, replica: {url: /mnt/nas}}\n")
