import pytest


def test_addresses_are_spelled_one_way(files):
    inventory = files.load("  borea: {listen: [100.64.0.7, 'FD7A:0::7']}\n")
    assert inventory.hosts["borea"].spec.listen == ("100.64.0.7", "fd7a::7")


@pytest.mark.parametrize(
    ("listen", "said"),
    [
        ("[atlas.example]", "is not an IP address"),
        ("['100.64.0.7:19527']", "no name, port"),
        ("[0.0.0.0]", "every network"),
        ("['::']", "every network"),
        ("['::ffff:10.0.0.1']", "Write 10.0.0.1"),
        ("['fe80::1']", "one link only"),
        ("[224.0.0.1]", "not the address of one host"),
        ("[127.0.0.1]", "use 127.0.0.2 for a proxy"),
        ("[10.0.0.1, 10.0.0.1]", "listed twice"),
        ("[10.0.0.1], sidecar: none", "runs no gate"),
    ],
)
def test_an_address_that_cannot_be_meant_is_refused_at_its_line(files, listen, said):
    problem = files.problem(f"  borea: {{listen: {listen}}}\n")
    assert problem.startswith("inventory.yaml:13:") and said in problem


@pytest.mark.parametrize(
    ("second", "said"),
    [
        ("{host: atlas, token: env:OPS}", "ops (line 15) has the same token"),
        ("{host: borea, token: env:MAIN}", "runs no gate on borea"),
        ("{host: atlas, token: 0123456789abcdef-typed-in}", "reference"),
        ("{host: atlas, client: openclaws}", "openclaw"),
    ],
)
def test_a_token_or_client_that_cannot_work_is_refused_at_its_line(files, second, said):
    agents = f"agents:\n  ops: {{host: atlas, token: env:OPS}}\n  main: {second}\n"
    problem = files.problem(f"  borea: {{managed: false}}\n{agents}")
    assert problem.startswith("inventory.yaml:16:") and said in problem and "typed-in" not in problem
