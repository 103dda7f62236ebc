from types import SimpleNamespace

from fleetmem.controller.transport.base import LocalTransport
from fleetmem.controller.transport.link import NodeLink
from fleetmem.daemon.observe.daily import checked_wikis
from fleetmem.hermes.spec import WikiSpec

HOUR = 3600


def test_a_wiki_is_checked_daily_and_hourly_while_it_has_findings(tmp_path):
    vault, link = tmp_path / "vault", NodeLink(SimpleNamespace(name="desk"), LocalTransport())
    spec = WikiSpec(path=str(vault), stale_days=90, server="npx", skeleton={}, jobs=())
    earlier = ()

    def at(hours):
        nonlocal earlier
        earlier = checked_wikis(link, [spec, spec], earlier, tmp_path / "state", hours * HOUR)
        (only,) = earlier
        return only

    assert "has no wiki/ folder" in at(0).unread
    (vault / "wiki/_index").mkdir(parents=True)
    (vault / "wiki/_index/index.md").touch()
    assert (at(1).unread, at(1).findings) == (None, {})
    (vault / "wiki/_index/index.md").write_text("[[Nowhere]]")
    assert at(24).findings == {}
    assert at(25).findings == {"broken_link": 1}
    (vault / "wiki/_index/index.md").write_text("")
    assert at(25.5).findings and not at(26).findings
