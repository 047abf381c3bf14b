import nbformat
import numpy as np
import pytest
from cli_support import DEADLINE
from nbclient import NotebookClient
from watch_support import words_in

import fanfold as ff


def test_a_run_has_a_bar_and_shows_as_a_plot():
    cells = [
        "import time, fanfold as ff\ndef task(_):\n    time.sleep(0.05)\n    return ff.task().rng.normal()",
        "ff.run(task, range(30), fold=ff.Mean(), workers=2)",
        "ff.run(task, range(30), workers=2, progress=False)",
    ]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    NotebookClient(notebook, timeout=DEADLINE).execute()
    bar, result = notebook.cells[1].outputs
    assert '<progress value="1.000">' in bar.data["text/html"] and "30/30" in bar.data["text/plain"]
    assert "mean of 30 results, with one standard error" in words_in(result.data["image/svg+xml"])
    assert [[*output.data] for output in notebook.cells[2].outputs] == [["text/plain"]]


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        (
            lambda n: {"<x>": np.arange(5000) * n, 2: np.ones(3) * 1j},
            {"fold": ff.Mean()},
            {"<x>", "2 imaginary"},
        ),
        (lambda n: {"a": n, "b": 2}, {"fold": ff.Sum()}, {"a", "b", "quantity"}),
        (lambda n: np.ones((3, 50)), {"fold": ff.Max()}, {"[0]", "[2]"}),
        (lambda n: np.ones((2, 0, 2)), {"fold": ff.Mean()}, None),
        (lambda n: n, {"fold": ff.Histogram(5000, 0, 3)}, {"count in 5 bins"}),
        (lambda n: n, {"fold": ff.Mean(), "by": lambda n: "ab"[n % 2]}, {"a", "b", "point"}),
        (lambda n: [n], {"fold": lambda a, b: a + b}, None),
    ],
)
def test_values_have_plots(task, options, words):
    picture = ff.run(task, range(4), workers=1, **options)._repr_svg_()
    assert picture is None if words is None else words <= set(words_in(picture))
