"""The default method learns, and its demonstrations help."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from active_il import EfD, Teacher
from active_il.envs.frogger import WON, Frogger
from active_il.envs.gridworld import Gridworld
from active_il.experiments.config import Config
from active_il.experiments.run import run


@pytest.mark.parametrize(
    ("task", "limit"), [("frogger1x", 150), ("frogger4x", 200), ("gridworld", 400)]
)
def test_efd_solves(task, limit):
    for seed in range(3):
        folder, summary = run(Config(task, episodes=limit + 80, seed=seed))
        assert summary.solved
        assert summary.episodes == summary.episodes_to_solve + 80
        assert summary.details.get("success_on_other_starts", 1) > 0.9
        assert folder.heat_maps.exists()


def test_demonstrations_show_the_way_across_a_tall_road():
    judge = Frogger(rows=50)
    starts = judge.starts(0, 50)

    def success(seed, count):
        model = EfD(Frogger(rows=50, death_reward=0), "oracle", demonstrations=count, seed=seed)
        return np.mean(judge.greedy_endings(model.learn(2000).head.weights, starts) == WON)

    alone, taught = (np.median([success(seed, count) for seed in range(3)]) for count in (0, 25))
    assert alone < 0.2 < 0.85 < taught


def test_a_teacher_that_is_always_wrong_is_outgrown():
    world = Gridworld(rows=8, width=8)
    model = EfD(world, Teacher(lambda cell: 1), demonstrations=25, seed=0).learn(episodes=150)
    best, own = world.plan(), model.head.weights.argmax(axis=0)
    assert model.n_queries > 100
    assert world.expected_return(own) > 1.05 * world.expected_return(best)


def test_the_script_that_compares_demonstrations(monkeypatch, capsys):
    script = Path(__file__).parents[2] / "scripts/compare_demonstrations.py"
    monkeypatch.setattr(sys, "argv", [script.name, "--quick", "dense"])
    runpy.run_path(str(script), run_name="__main__")
    asked, alone, first = (
        line.split(", ")[-2] for line in capsys.readouterr().out.splitlines()[1:]
    )
    assert asked == first != alone == "0 advised actions"
