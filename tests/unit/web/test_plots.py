"""What the plots hold, from a node's events and reports to the page."""

from fleetmem.protocol.events import Usage, Work, WriteFinished
from fleetmem.protocol.report import AgentFacts, SearchFacts
from fleetmem.web.pages import fleet
from tests.support.console import page_of, text_of


def plotted(sim, answer=fleet.host, **values):
    """The values of each line, without its gaps."""
    plots = page_of(sim, answer, **values)[1].values["plots"]
    return {line.label: [v for v in line.values if v is not None] for plot in plots for line in plot.drawn}


def test_every_measure_is_plotted_for_the_host_and_the_agent_and_counted_once_across_a_restart(simulate):
    sim = simulate()
    node, key = sim.nodes["atlas"], sim.nodes["atlas"].spec.sidecar.models_key
    sim.passes(1, every=60)
    node.writes(10)
    node.happens(WriteFinished(agent="ops-atlas", work=Work.RECONCILED, seconds=20, models_key=key))
    spent = {"hour": sim.now // 3600 * 3600, "input_tokens": 900, "output_tokens": 100, "cost": 0.5}
    node.usage += [
        Usage(agent=a, stage=s, **spent) for a, s in (("ops-atlas", "a"), ("ops-atlas", "b"), (None, "a"))
    ]
    node.change("journal", queued=3)
    node.facts["searches"] = SearchFacts(total=4, seconds=2.0)
    node.facts["agents"] = {"ops-atlas": AgentFacts(queued=2, searches=1, search_seconds=0.2)}
    node.memories = 110
    sim.passes(1, every=60)
    sim.restart()
    sim.passes(1, every=60)
    assert plotted(sim, host="atlas") == {
        "Weighed against known facts": [15],
        "Mean": [0.5],
        "Queued": [0, 3, 3],
        "Parked": [0, 0, 0],
        "Memories": [150, 165, 165],
        "Input": [2700],
        "Output": [300],
        "Cost": [1.5],
    }
    own = plotted(sim, fleet.agent, agent="ops-atlas", range="7d")
    assert [
        own[label] for label in ("Weighed against known facts", "Mean", "Queued", "Memories", "Cost")
    ] == [*([20], [0.2], [2], [110], [1.0])]


def test_a_time_in_which_the_host_was_not_seen_is_a_gap_and_old_samples_go(simulate):
    sim = simulate()
    for away in (None, "timed out", None):
        sim.nodes["atlas"].unreachable = away
        sim.passes(1, every=60)
    queue = next(
        plot for plot in page_of(sim, fleet.host, host="atlas")[1].values["plots"] if plot.name == "queue"
    )
    assert queue.lines[0].values[-3:] == [0, None, 0]
    sim.passes(1, every=32 * 86400)
    assert sim.state.run("SELECT min(at) FROM samples")[0][0] > sim.now - 3600


def test_a_usual_time_says_whose_it_is_and_is_the_one_in_the_alert(simulate):
    sim = simulate("atlas", "pi")
    sim.nodes["atlas"].writes(*[20] * 40)
    sim.passes(1)
    sim.nodes["pi"].writes(*[1] * 8)
    sim.passes(2)
    assert "usually 20 s, by the writes of atlas" in text_of(sim, fleet.host, host="atlas")
    text = text_of(sim, fleet.host, host="pi")
    assert "usually 20 s, by other hosts on the same models" in text and "in place of the usual 20 s" in text
