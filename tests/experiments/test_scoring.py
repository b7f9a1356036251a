"""Evaluation, and what it costs to score a teacher."""

import json
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest

from active_il import read_advice
from active_il.envs import tasks
from active_il.experiments import evaluation, scoring
from active_il.experiments.config import Config
from active_il.experiments.evaluation import Evaluator
from active_il.experiments.folder import RunFolder
from active_il.experiments.run import run
from tests.toys import balance

calls = []
COUNTED = f"{__name__}:counted"
SHORT_GAMES = "--env max_episode_steps=20"


def counted(obs):
    calls.append(obs)
    return balance(obs)


def unsure(obs):
    return None if obs[0] > 0 else counted(obs)


def state_of(env):
    return np.array(env.unwrapped.state, np.float32)


class Privileged:
    """Counts the steps of its own episode."""

    def __init__(self, env):
        self.steps = 0

    def __call__(self, env):
        assert self.steps == env.get_wrapper_attr("_elapsed_steps")
        self.steps += 1
        return counted(state_of(env))


@pytest.fixture(autouse=True)
def no_calls_yet():
    calls.clear()


def left(obs, masks):
    return np.zeros(len(obs), int)


def good(obs, masks):
    return [balance(row) for row in obs]


def scores_of(cli, line):
    code, out, error = cli(f"evaluate {line} --json")
    assert code == 0, error
    return json.loads(out)


@pytest.mark.parametrize(
    ("options", "scores", "queries"),
    [
        ("--episodes 3", [20] * 3, 60),
        ("--budget 50", [20] * 2, 50),
        ("--budget 10", [], 10),
        ("--budget 20 --video a.gif", [20], 20),
        ("", [20] * 4, 80),
    ],
)
def test_evaluating_a_function_is_paid_for(cli, monkeypatch, options, scores, queries):
    monkeypatch.setattr(scoring, "USUAL_CALLS", 70)
    result = scores_of(cli, f"{COUNTED} --task cartpole {SHORT_GAMES} {options}")
    assert (result["scores"], result["mean"]) == (scores, 20 if scores else None)
    assert result["queries"] == len(calls) == queries
    assert result["unfinished_steps"] == queries % 20
    assert np.array_equal([answer.obs for answer in read_advice(result["advice"])], calls)


def test_privileged_stateful_and_unsure_teachers_are_scored(cli):
    task = f"--task cartpole {SHORT_GAMES} --episodes 3"
    assert scores_of(cli, f"{__name__}:Privileged {task}")["scores"] == [20] * 3
    calls.clear()
    result = scores_of(cli, f"{__name__}:unsure {task}")
    assert 0 < result["unanswered"] == result["queries"] - len(calls)


@pytest.mark.parametrize("view", ["", f"--observe {__name__}:state_of"])
def test_evaluating_a_checkpoint_is_free(cli, view):
    result = scores_of(
        cli, f"cartpole --task cartpole {SHORT_GAMES} --episodes 3 --budget 1 {view}"
    )
    assert (result["scores"], result["queries"], result["free_calls"]) == ([20] * 3, 0, 60)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("options", "score", "scoring_queries"),
    [("--budget 10", None, 5), ("--budget 90", 20, 45), ("--budget 9 --teacher-score 17", 17, 0)],
)
def test_matching_a_function_stays_within_the_budget(cli, options, score, scoring_queries):
    line = f"train cartpole --teacher {COUNTED} --method early --match-teacher {SHORT_GAMES}"
    assert cli(f"{line} {options} --steps 60 --eval-every 0 --no-stop-when-solved --out a")[0] == 0
    assert cli("resume a --steps 62")[0] == 0
    summary, answers = RunFolder("a").read_summary(), read_advice("a")
    assert len(calls) == summary.queries == len(answers) == int(options.split()[1])
    assert sum(answer.reason == "scoring" for answer in answers) == scoring_queries
    assert summary.details.get("teacher_score") == score
    assert (summary.threshold is None) == (score is None)


@pytest.mark.parametrize("method", ["early", "dqn"])
def test_matching_a_checkpoint_is_free(method):
    config = {"env": {"max_episode_steps": 50}, "match_teacher": True, "method": method}
    summary = run(Config("cartpole", "cartpole", budget=0, steps=20, **config))[1]
    random = summary.details["random_score"]
    assert summary.threshold == pytest.approx(random + 0.9 * (50 - random))
    assert (summary.queries, summary.details["free_scoring_calls"]) == (0, 30 * 50)


def test_each_evaluation_is_fresh_capped_and_the_same_however_many_play_at_once(monkeypatch):
    wide, narrow = Evaluator("cartpole"), Evaluator("cartpole", n_envs=2)
    whole = wide.play(left, 20, 0)
    assert whole == narrow.play(left, 20, 0) != wide.play(left, 20, 1)
    assert wide.play(left, 20, 0, needed=450) == []
    assert narrow.play(left, 20, 0, needed=499, at_least=5) == whole[:5]
    assert wide.play(left, 3, 0, needed=max(whole[:3]), by_any=True) == whole[:3]
    assert wide.play(left, 3, 0, needed=max(whole[:3]) + 1, by_any=True) == []
    assert wide.play(good, 2, 0, needed=500) == [500] * 2
    monkeypatch.setattr(evaluation, "STEP_CAP", 40)
    endless = Evaluator("tests.toys:Endless-v0")
    assert endless.play(left, 2, 0) == endless.play(left, 2, 0) == [40, 40]
    assert endless.play(left, 2, 0, patience=30) == []


def doubled(env):
    return gym.wrappers.TransformReward(env, lambda reward: 2 * reward)


@pytest.mark.parametrize(
    ("changes", "best"),
    [({"env_kwargs": {"max_episode_steps": 600}}, 600), ({"wrappers": [doubled]}, 1000)],
)
def test_a_changed_task_may_score_above_the_usual_best(changes, best):
    assert Evaluator("cartpole", **changes).play(good, 2, 0, needed=550) == [best] * 2


def test_a_loop_is_followed_to_the_cap_once(monkeypatch):
    monkeypatch.setattr(evaluation, "STEP_CAP", 3000)
    evaluator = Evaluator("CliffWalking-v1")
    assert evaluator.play(left, 10, 0) == [-3000] * 10
    assert evaluator.steps < 2 * 3000
    limited = Evaluator("CliffWalking-v1", {"max_episode_steps": 700})
    assert limited.play(left, 3, 0) == [-700] * 3


def test_a_lucky_first_pass_is_not_a_solve(monkeypatch):
    def play(self, policy, games, seed, *, at_least=0, **_):
        return [500.0] * games if games <= 10 else [100.0] * at_least

    monkeypatch.setattr(Evaluator, "play", play)
    summary = run(Config("cartpole", steps=300))[1]
    assert (summary.solved, summary.score) == (False, 100)
    assert [point["steps"] for point in summary.curve] == [0, 50, 100, 150, 200, 250, 300]


def test_on_atari_trials_draw_the_curve_and_lead_to_evaluations(monkeypatch):
    played = []

    def play(self, policy, games, seed, **_):
        played.append((seed[1], games))
        return [0.0 if seed[1] < 40 else 20.0] * games

    monkeypatch.setattr(Evaluator, "play", play)
    monkeypatch.setitem(tasks._ATARI_DEFAULTS, "eval_every", 10)
    learner = {"learning_starts": 4, "batch_size": 2}
    summary = run(Config("pong", method="dqn", n_envs=1, steps=99, learner=learner))[1]
    assert played[-4:] == [(30, 2), (40, 2), (40, 10), (40, 30)]
    assert [(point["steps"], point["score"]) for point in summary.curve][-2:] == [(30, 0), (40, 20)]
    assert summary.steps_to_solve == 40


@pytest.mark.parametrize(
    ("spec", "task", "name"),
    [
        ("oracle", "frogger1x", "a.gif"),
        ("random", "cartpole", "my clip.mp4"),
        ("random", "ALE/Breakout-v5", "a.mp4"),
    ],
)
def test_video_needs_no_display(cli, monkeypatch, spec, task, name):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert cli(f"evaluate {spec} --task {task} --episodes 1 --video", name)[0] == 0
    _, *frames = imageio_ffmpeg.read_frames(name)
    assert len(set(frames)) > 5


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_video_on_a_full_disk(cli):
    Path("a.mp4").symlink_to("/dev/full")
    code, _, error = cli("evaluate random --task frogger1x --episodes 1 --video a.mp4")
    assert (code, "No space left" in error) == (1, True)
