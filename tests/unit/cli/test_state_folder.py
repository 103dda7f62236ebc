from click.testing import CliRunner

from fleetmem.cli.main import main


def test_rebaseline_refuses_a_state_that_no_controller_uses_and_finds_one_beside_the_inventory(
    simulate, monkeypatch, tmp_path
):
    sim = simulate()
    sim.passes(1)
    monkeypatch.chdir(sim.folder)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    refused = CliRunner().invoke(main, ["alerts", "rebaseline", "atlas"])
    assert refused.exit_code == 2 and "--state-dir" in refused.stderr
    assert not (tmp_path / "elsewhere").exists()
    (sim.folder / "fleetmem-state").symlink_to(sim.state_folder)
    assert CliRunner().invoke(main, ["alerts", "rebaseline", "atlas"]).exit_code == 0
    assert sim.state.baseline_resets.names() == ["atlas"]
