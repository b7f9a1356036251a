import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from active_il.advice.log import AdviceLog
from active_il.advice.records import Query, Status
from active_il.experiments.config import Config
from active_il.experiments.folder import RunFolder, Summary
from active_il.report import figures
from active_il.report.comparisons import each_against_each
from active_il.report.curves import median_curve
from active_il.report.gallery import draw_states
from active_il.report.groups import group_runs, read_runs
from active_il.report.statistics import Sample, holm, log_rank
from active_il.report.tables import budget_findings, table_row

RELEASED = Path(__file__).parents[1] / "released/version1"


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


def test_holms_correction():
    assert holm([0.04, 0.01, np.nan, 0.03, 0.005]) == [False, True, False, False, True]


def store(name, config, steps, queries=0, solved=True, curve=None, finished=True):
    """`curve` has rows of steps, queries and score."""
    folder = RunFolder(Path("runs") / name)
    folder.path.mkdir(parents=True)
    folder.write_config(config)
    curve = curve or [(steps, queries, -3.0)]
    summary = Summary(
        config.task, config.method, config.seed, steps, 9, queries, score=curve[-1][2]
    )
    summary.curve = [{"steps": s, "episodes": 9, "queries": q, "score": y} for s, q, y in curve]
    summary.queries_by_teacher = {"teacher": [queries, 0]}
    if solved:
        vars(summary).update(solved=True, steps_to_solve=steps, queries_to_solve=queries)
    (folder.write_summary if finished else folder.write_progress)(summary)


def groups():
    return group_runs(read_runs(["runs"])[0])["cartpole"]


def taught(seed=0, teacher="t", **settings):
    return Config("cartpole", (teacher,), **{"method": "query", "seed": seed} | settings)


def test_curves_hold_only_what_was_measured():
    curves = [
        [(250, 5, -126.0), (500, 9, -100.0), (750, 9, -90.0), (1000, 9, -80.0)],
        [(500, 7, -85.0)],
        [(250, 2, -300.0), (500, 3, -200.0), (750, 4, -150.0)],
    ]
    for seed, curve in enumerate(curves):
        store(str(seed), taught(seed), *curve[-1][:2], curve=curve)
    # At 250 one run has no score; at 750 one has solved, and at 1,000 two have.
    assert median_curve(groups()[0], "steps").tolist() == [[500, 7, -100], [750, 7, -90]]
    measured = {(steps, score) for curve in curves for steps, _, score in curve}
    lines = figures.learning_curves(groups()).axes[0].lines
    assert {tuple(point) for line in lines for point in line.get_xydata()} == measured


@pytest.mark.parametrize(
    "ignored",
    [
        [{"cost": cost} for cost in (0.1, 0.2, 0.3, 0.4)],
        [{"teacher": name, "timeout": 3, "budget": len(name)} for name in ("a", "bb")],
        [{"device": "cpu"}, {"checkpoint_seconds": 1}, {}],
        [{"learner": {name: value}} for name in ("stakes", "imitation_weight") for value in (1, 2)],
    ],
)
def test_a_seed_counts_once_whatever_ignored_setting_varies(ignored):
    for seed in range(3):
        store(f"query{seed}", taught(seed), 1000 + seed, 10)
        for i, settings in enumerate(ignored):
            store(f"dqn{seed}-{i}", taught(seed, method="dqn", **settings), 9000, solved=False)
    query, dqn = groups()
    assert table_row(dqn, [query, dqn])[1] == "0 of 3"
    assert "p = 0.025" in table_row(query, [query, dqn])[-1]


def test_an_unfinished_run_counts_once_it_has_outlasted_the_median():
    for seed, steps in enumerate((1000, 2000, 3000)):
        store(str(seed), taught(seed), steps)
    for seed, steps, median in ((3, 500, "2,000"), (4, 4000, "2,500")):
        store(str(seed), taught(seed), steps, solved=False, finished=False)
        assert str(groups()[0].sample("steps").median()) == median


def test_runs_with_different_goals_are_neither_pooled_nor_compared():
    for name in ("a", "b"):
        store(name, taught(0, name, method="dqn", match_teacher=True), 100)
    assert [group.label for group in groups()] == ["dqn, teacher=a", "dqn, teacher=b"]
    assert not each_against_each(groups())


def test_each_method_against_each_other():
    for seed in range(6):
        store(f"query{seed}", taught(seed), 1000 + seed, 10)
        for method, score in (("early", 80.0), ("random", 20.0)):
            curve = [(5000, 10, score + seed)]
            store(f"{method}{seed}", taught(seed, method=method), 5000, 10, False, curve)
    verdicts = each_against_each(groups())
    assert (verdicts[0, 1].text, verdicts[1, 0].lead) == ("saves more than 3,998", -1)
    assert verdicts[2, 1].text == "scores -60.0"
    assert verdicts[2, 1].p == pytest.approx(2 / 924)  # of the ways to choose 6 ranks from 12
    assert all(verdict.significant for verdict in verdicts.values())


def test_where_answers_stopped_paying():
    for budget, score in ((10, 50.0), (20, 98.0), (40, 100.0), (80, 99.0)):
        curve = [(0, 0, 0.0), (900, budget, score)]
        store(str(budget), taught(budget=budget), 900, budget, False, curve)
    flat = [(0, 0, 0.0), (300, 30, 97.0), (600, 60, 100.0), (900, 90, 99.0)]
    store("early", taught(method="early"), 900, 90, False, flat)
    store("random", taught(method="random"), 300, 30, False, flat[:2])
    findings = dict(budget_findings(groups()))
    assert "past a budget of 20;" in findings["query"]
    assert "after 30 of the 90 queries" in findings["early"]
    assert "still rising after 30" in findings["random"]
    assert figures.score_against_budget(groups()) is not None


def test_labels_are_names_and_not_paths():
    paths = ["/zoo/dqn/CartPole_1", "/zoo/ppo/CartPole_1", "/me/runs/a/model.zip", "/me/b.zip"]
    for i, path in enumerate(paths):
        store(str(i), taught(0, path), 100)
    store("named", taught(0, "/me/c.zip", teacher_name="Ann"), 100)
    names = {group.label.removeprefix("query, teacher=") for group in groups()}
    assert names == {"dqn CartPole_1", "ppo CartPole_1", "a", "b", "Ann"}


@pytest.mark.parametrize(
    ("space", "images"),
    [
        (spaces.Box(0, 255, (4, 40, 40), np.uint8), 3),
        (spaces.Dict(grid=spaces.Box(0, 1, (7, 7, 3), bool), at=spaces.Discrete(4)), 3),
        (spaces.Dict(x=spaces.Box(0, 1, (3,)), at=spaces.Discrete(4)), 0),
        (spaces.Box(0, 1, (1,)), 0),
        (spaces.Discrete(9), 0),
    ],
)
@pytest.mark.parametrize("actions", [spaces.Discrete(3), spaces.Box(-1, 1, (2,))])
def test_the_gallery_shows_images_as_images(space, images, actions):
    log = AdviceLog(space, actions)
    assert draw_states(log) is None
    for step, action in enumerate([actions.sample(), actions.sample(), None]):
        status = Status.DECLINED if action is None else Status.ANSWERED
        packed = log.packer.pack(space.sample())
        log.add(Query("t", step=step, packed_obs=packed, status=status, action=action))
    figure, _ = draw_states(log)
    assert sum(len(axes.images) for axes in figure.axes) == images


def test_the_page_the_figures_and_the_csv(cli):
    odd = "=SUM(1) <script>$x_{$"
    for seed in range(5):
        store(f"alone{seed}", Config("cartpole", method="dqn", seed=seed), 9000, solved=False)
        for name, cost in ((odd, 0.1), (odd, 1.0), ("plain", 0.1)):
            config = Config("cartpole", (name,), (cost,), method="query", seed=seed)
            store(f"{name[0]}{cost}{seed}", config, 1000 + seed, int(10 / cost))
    store("cut", Config("cartpole", method="dqn"), 1)
    Path("runs/cut/summary.json").write_text("{")
    store("going", Config("cartpole", method="dqn", seed=7), 4321, solved=False, finished=False)
    assert cli("report runs runs/alone0 --out out/page.html")[0] == 0
    page = Path("out/page.html").read_text()
    assert "<script>" not in page
    for text in (
        "21 runs",
        "&lt;script&gt;",
        "more than 9,000",
        "0 of 6 (1 unfinished)",
        "saves more than 7,998",
        "runs/cut",
        "4,321 steps",
    ):
        assert text in page
    assert page.count("data:image/png") == len(list(Path("out/page-figures").iterdir())) == 5
    rows = list(csv.DictReader(Path("out/page.csv").read_text("utf-8-sig").splitlines()))
    assert {row["teacher"] for row in rows} == {"", "plain", f"'{odd}"}
    assert (len(rows), rows[0]["score"]) == (21, "-3.0")


def test_runs_of_the_first_release_finished_or_not(cli):
    for name in ("query", "efd"):
        shutil.copytree(RELEASED / name, f"runs/{name}")
    Path("runs/query/summary.json").unlink()
    assert cli("report runs")[0] == 0
    assert "200 of 200 steps" in Path("report.html").read_text()
    for name in ("1-learning-curves", "1-states-1", "2-heat-maps", "2-states-1"):
        assert Path(f"report-figures/{name}.png").exists()
