from pathlib import Path

from benchmarks.suite import run_all

BENCHMARKS = {
    "crashes": "yield Figure('before the crash', '1 s', '2 s', True); raise RuntimeError",
    "misses": "yield Figure('after the crash', '3 s', '2 s', False)",
    "says_nothing": "return []",
}


def test_the_suite_goes_on_after_a_crash_and_shows_every_figure(tmp_path, monkeypatch, capfd):
    for name, body in BENCHMARKS.items():
        (tmp_path / f"{name}.py").write_text(
            f"from benchmarks.figures import Figure\ndef run():\n    {body}\n"
        )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(Path(__file__).parents[2])

    assert run_all(BENCHMARKS) == ["crashes", "says_nothing"]

    lines = [line for line in capfd.readouterr().out.splitlines() if line.startswith("|")]
    assert [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]] == [
        ["crashes", "before the crash", "1 s", "2 s", "met"],
        ["crashes", "DID NOT FINISH", "it ended with status 1", "", ""],
        ["misses", "after the crash", "3 s", "2 s", "MISSED"],
        ["says_nothing", "DID NOT FINISH", "it gave no figure", "", ""],
    ]
