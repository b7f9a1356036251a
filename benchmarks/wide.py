"""Times each feature on small and large inputs. Run it on an idle machine.

python benchmarks/wide.py [NAME ...]
"""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import tomli_w
from cases import learning_rate_of as rate

from active_il import EfD, QueryDQN, QuerySAC, Teacher, load_teacher, make_env
from active_il.advice.log import AdviceLog
from active_il.cli.main import main
from active_il.experiments.config import Config
from active_il.experiments.folder import RunFolder
from active_il.experiments.run import run
from active_il.experiments.watch import Watch

FAST = {"seed": 0, "exploration_steps": 500}


def timed(function, *arguments, **keywords) -> float:
    began = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - began


def command(line: str) -> float:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return timed(main, line.split())


def games():
    for game in ("Breakout", "Seaquest"):
        yield game, rate(QueryDQN("CnnPolicy", f"ALE/{game}-v5", **FAST), 800, 3000), "steps/s"


def environments():
    for task, counts, steps in (("pong", (1, 64), 3200), ("cartpole", (1, 64), 4480)):
        for count in counts:
            model = QueryDQN("MlpPolicy", make_env(task, count), **FAST)
            yield f"{task}, {count} environments", rate(model, 640, steps), "steps/s"


def dict_observations():
    plain = gym.make("CartPole-v1")
    space = gym.spaces.Dict(
        vector=plain.observation_space, image=gym.spaces.Box(0, 255, (3, 64, 64), "u1")
    )
    image = np.zeros((3, 64, 64), np.uint8)
    env = gym.wrappers.TransformObservation(plain, lambda x: {"vector": x, "image": image}, space)
    yield (
        "Dict with a 64x64 image",
        rate(QueryDQN("MultiInputPolicy", env, **FAST), 500, 2000),
        "steps/s",
    )


def grids():
    for task in ("minigrid:BabyAI-GoToRedBall-v0", "MinAtar/Breakout-v1"):
        model = QueryDQN("MlpPolicy", task, teachers="random", min_skill=0, **FAST)
        yield f"{task}, with a teacher", rate(model, 400, 1500), "steps/s"


def camera():
    frames = np.random.default_rng(0).integers(256, size=(8, 480, 640, 3), dtype=np.uint8) // 64
    space = gym.spaces.Box(0, 255, frames.shape[1:], "u1")
    env = gym.wrappers.TransformObservation(
        gym.make("CartPole-v1"), lambda x: frames[int(1e4 * x[2]) % 8], space
    )
    terms = {"teachers": "random", "min_skill": 0, "learning_starts": 100, "buffer_size": 1_000}
    model = QueryDQN("CnnPolicy", env, **terms, **FAST)
    yield "480x640 colour images, with a teacher", rate(model, 200, 300), "steps/s"


def teachers():
    for count in (1, 8):
        model = QueryDQN("CnnPolicy", "pong", teachers=["pong"] * count, **FAST)
        yield f"pong, {count} teachers", rate(model, 800, 2400), "steps/s"
    model = QueryDQN("CnnPolicy", "ALE/Breakout-v5", teachers=lambda env: 1, min_skill=0, **FAST)
    yield "Breakout, a teacher that takes env", rate(model, 800, 2400), "steps/s"
    yield "loading a teacher", timed(load_teacher, "pong", make_env("pong")), "s"


def slow_teachers():
    """A teacher that takes half a second: one call at a time, or eight in the background."""

    def slow(obs):
        time.sleep(0.5)
        return int(obs[2] > 0)

    def rates(teacher, steps, **more):
        model = QueryDQN("MlpPolicy", "cartpole", teachers=teacher, method="early", seed=0, **more)
        stamps = []
        seconds = timed(model.learn, steps, lambda *_: stamps.append(time.perf_counter()) or True)
        return len(model.answers) / seconds, steps / (stamps[-1] - stamps[0])

    rates(lambda obs: 0, 200)  # warms up
    single = rates(slow, 17)[0]
    answers, speed = rates(Teacher(slow, workers=8, background=True), 25_000)
    yield "answers from 8 background workers, against one at a time", answers / single, "x"
    instant = rates(lambda obs: int(obs[2] > 0), 25_000, query_budget=100)[1]
    yield "training beside them, against training with no wait", 100 * speed / instant, "%"


def continuous():
    for task in ("Pendulum-v1", "HalfCheetah-v5"):
        model = QuerySAC("MlpPolicy", task, teachers="random", min_skill=0, seed=0)
        yield f"QuerySAC with a teacher, {task}", rate(model, 400, 2000), "steps/s"


def growth():
    """Time per step must not creep up with the replay or the advice."""
    env = make_env("cartpole", 500)
    terms = {"teachers": "cartpole", "query_budget": 100_000, "advice_log": "many.log"}
    big = QueryDQN("MlpPolicy", env, method="early", buffer_size=10**6, train_freq=10**5, **terms)
    big.learn(10**6)
    yield "reading 100,000 answers", timed(AdviceLog.read, "many.log"), "s"
    yield "saving a replay of a million", timed(big.save, "big", include=["replay_buffer"]), "s"
    yield "loading it", timed(QueryDQN.load, "big", env), "s"
    small = QueryDQN("MlpPolicy", env, teachers="cartpole", query_budget=500, method="early")
    for name, model in (("small", small), ("million", QueryDQN.load("big", env, train_freq=2))):
        model.learn(500, reset_num_timesteps=False)
        seconds = timed(model.learn, 4000, reset_num_timesteps=False)
        yield f"cartpole, {name} replay and advice", 4000 / seconds, "steps/s"
    line = "train cartpole --teacher cartpole --advice many.log --steps 250 --out inherited"
    yield "train --advice with 100,000 answers", command(line), "s"


def safety():
    """The share of a Pong run that goes to checkpoints and to the advice log."""
    spent = []

    def measured(function):
        def wrapper(*arguments, **keywords):
            began, result = time.perf_counter(), function(*arguments, **keywords)
            spent.append(time.perf_counter() - began)
            return result

        return wrapper

    Watch.checkpoint = measured(Watch.checkpoint)
    for name in ("add", "settle", "add_outcome"):
        setattr(AdviceLog, name, measured(getattr(AdviceLog, name)))
    config = Config(
        "pong", ("pong",), steps=30_000, stop_when_solved=False, eval_every=0, out="pong"
    )
    summary = run(config)[1]
    yield "train pong, final evaluation included", summary.steps / summary.wall_seconds, "steps/s"
    yield "checkpoints and advice log", 100 * sum(spent) / summary.wall_seconds, "%"
    yield "resume with nothing left to do", command("resume pong --steps 30000"), "s"


def linear():
    for rows, steps in ((34, 10_000), (880, 2_000)):
        model = EfD(gym.make("active_il/Frogger4x-v0", rows=rows), "oracle", seed=0)
        yield f"EfD, {model.features.size} features", rate(model, 2000, steps), "steps/s"
    seconds = command("train frogger4x --steps 100000 --no-stop-when-solved --out frogger")
    yield "train frogger4x", 100_000 / seconds, "steps/s"


def report():
    folder, summary = run(Config("cartpole", ("cartpole",), steps=2000, stop_when_solved=False))
    for i in range(500):
        copy = RunFolder(f"many/{i}")
        copy.path.mkdir(parents=True)
        copy.write_config(replace(folder.read_config(), cost=(0.01 * (1 + i % 25),), seed=i))
        copy.write_summary(summary)
    yield "report on 500 runs", command("report many"), "s"


def sweeps():
    table = {"task": "cartpole", "steps": 4000, "stop_when_solved": False}
    Path("grid.toml").write_text(tomli_w.dumps(table | {"sweep": {"seed": list(range(16))}}))
    one, two = (command(f"sweep grid.toml --jobs {jobs} --out jobs{jobs}") for jobs in (1, 2))
    yield "sweep, two jobs against one", one / two, "x"
    table |= {"teacher": "cartpole", "steps": 100, "sweep": {"seed": list(range(100))}}
    Path("short.toml").write_text(tomli_w.dumps(table))
    yield "sweep of 100 runs of 100 steps", command("sweep short.toml --out short"), "s"


def start_up():
    line = [Path(sys.executable).with_name("active-il"), "train", "cartpole", "--steps", "100"]
    line += ["--teacher", "cartpole", "--out", "brief"]
    for name, arguments in {
        "train for 100 steps, in a new process": line,
        "importing SB3, in a new process": [sys.executable, "-c", "import stable_baselines3"],
    }.items():
        yield name, timed(subprocess.run, arguments, capture_output=True, check=True), "s"


PARTS = (
    *(games, environments, dict_observations, grids, camera, teachers, slow_teachers),
    *(continuous, growth, linear, report, safety, sweeps, start_up),
)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for part in (part for part in PARTS if part.__name__ in sys.argv or len(sys.argv) == 1):
            for name, value, unit in part():
                print(f"{name:58}{value:10,.{0 if value > 99 else 2}f} {unit}", flush=True)
