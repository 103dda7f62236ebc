import pytest

from benchmarks import watch_year


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_a_healthy_year_has_its_digests_and_deep_looks_and_raises_no_alert():
    verdicts = {figure.measure: figure.met for figure in watch_year.run() if figure.target}
    assert verdicts["alerts"] and verdicts["deep looks at a host"] and all(verdicts.values())
