import csv
from pathlib import Path

import numpy as np
import pytest

from active_il.experiments.config import Config
from active_il.experiments.folder import RunFolder, Summary
from active_il.report.statistics import Sample, log_rank


def sample(*values):
    """A negative value stands for a run that stopped there unsolved."""
    return Sample(np.abs(values).astype(float), np.array(values) < 0)


def test_unsolved_runs_are_censored():
    assert str(sample(10, 20, -99).median()) == "20"
    assert str(sample(10, -99, -99)) == "more than 99"
    assert str(sample(-5, 20, 30).median()) == "more than 20"
    assert str(sample(10, 20, -99)) == "20 (10 to more than 99)"


def test_log_rank_on_the_leukaemia_trial_of_freireich_et_al():
    treated = sample(
        6, 6, 6, -6, 7, -9, 10, -10, -11, 13, 16, -17, -19, -20, 22, 23, -25, -32, -32, -34, -35
    )
    placebo = sample(1, 1, 2, 2, 3, 4, 4, 5, 5, 8, 8, 8, 8, 11, 11, 12, 12, 15, 17, 22, 23)
    assert log_rank(treated, placebo) == pytest.approx(4.17e-5, rel=0.01)


def store(name, config, steps, queries=0, solved=True):
    folder = RunFolder(Path("runs") / name)
    folder.path.mkdir(parents=True)
    folder.write_config(config)
    summary = Summary(config.task, config.method, config.seed, steps, 9, queries, score=-3.0)
    summary.curve = [{"steps": steps, "episodes": 9, "queries": queries, "score": -3.0}]
    summary.queries_by_teacher = {"teacher": [queries, 0]}
    if solved:
        vars(summary).update(solved=True, steps_to_solve=steps, queries_to_solve=queries)
    folder.write_summary(summary)


def test_the_page_the_figures_and_the_csv(cli):
    odd = "=SUM(1) <script>$x_{$"
    for seed in range(5):
        store(f"alone{seed}", Config("cartpole", method="dqn", seed=seed), 9000, solved=False)
        for name, cost in ((odd, 0.1), (odd, 1.0), ("plain", 0.1)):
            config = Config("cartpole", (name,), (cost,), method="query", seed=seed)
            store(f"{name[0]}{cost}{seed}", config, 1000 + seed, int(10 / cost))
    store("cut", Config("cartpole", method="dqn"), 1)
    Path("runs/cut/summary.json").rename("runs/cut/advice.log")
    assert cli("report runs runs/alone0 --out out/page.html")[0] == 0
    page = Path("out/page.html").read_text()
    assert "<script>" not in page
    for text in (
        "20 runs",
        "&lt;script&gt;",
        "more than 9,000",
        "0 of 5",
        "saves more than 7,998",
        "runs/cut",
    ):
        assert text in page
    assert page.count("data:image/png") == len(list(Path("out/page-figures").iterdir())) == 4
    rows = list(csv.DictReader(Path("out/page.csv").read_text("utf-8-sig").splitlines()))
    assert {row["teacher"] for row in rows} == {"", "plain", f"'{odd}"}
    assert (len(rows), rows[0]["score"]) == (20, "-3.0")


def test_an_efd_run_has_heat_maps(cli):
    cli("train frogger1x --episodes 30")
    assert cli("report runs")[0] == 0
    assert Path("report-figures/1-heat-maps.png").exists()
