import re
import sys

import numpy as np
import pytest
from matplotlib.image import imread

import sparsegmrf as sg
from sparsegmrf.cli import demo, main


@pytest.mark.slow
def test_the_demo_recovers_the_terrain_with_honest_intervals(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    printed, messages = capsys.readouterr()
    error, coverage = map(float, re.search(r"Scattered gaps: +RMS error +(\S+) m.* (\S+)%", printed).groups())
    assert error < 16  # cubic interpolation is off by about 17 m
    assert 93 < coverage < 98
    assert "first run compiles" in messages
    assert [path.name for path in tmp_path.iterdir()] == ["demo.png"]
    assert imread("demo.png").std() > 0.1


def test_evidence_recovers_the_precision_of_a_simulated_plate():
    anchored = demo.thin_plate((50, 60), 0.01).condition([0, 59, 2999], 0.0)
    rng = np.random.default_rng(0)
    data = np.round(anchored.expand(anchored.sample(rng=rng))).reshape(50, 60)
    data[rng.random(data.shape) < 0.5] = np.nan
    assert demo.fit(data)[1] == pytest.approx(0.01, rel=0.12)


@pytest.mark.parametrize(("output", "cause"), [("absent/demo.png", "Cannot write"), ("demo.txt", "must end in")])
def test_a_bad_output_is_refused_before_the_work(output, cause, tmp_path, capsys):
    assert main(["demo", "--output", str(tmp_path / output)]) == 2
    printed, messages = capsys.readouterr()
    assert not printed
    assert cause in messages


def test_an_interrupted_demo_leaves_the_old_picture(tmp_path, monkeypatch):
    def interrupt(data):
        raise KeyboardInterrupt

    monkeypatch.setattr(demo, "fit", interrupt)
    (picture := tmp_path / "demo.png").write_text("old")
    assert main(["demo", "--output", str(picture)]) == 130
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert main(["demo"]) == 2
    assert 'pip install ".[plot]"' in capsys.readouterr().err


@pytest.mark.parametrize(("arguments", "status", "words"), [(["--version"], 0, sg.__version__), ([], 2, "usage")])
def test_usage(arguments, status, words, capsys):
    with pytest.raises(SystemExit) as caught:
        main(arguments)
    assert caught.value.code == status
    assert words in "".join(capsys.readouterr())
