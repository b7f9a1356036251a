"""Resuming a folder whose files, or whose teacher, have been lost, damaged or moved."""

import shutil
import time
from pathlib import Path

import gymnasium as gym
import pytest
import torch

from active_il import QueryDQN, read_advice
from active_il.experiments import progress
from active_il.experiments.config import Config
from active_il.experiments.folder import RunFolder
from active_il.experiments.run import resume, run

RELEASED = Path(__file__).parents[1] / "released" / "version1" / "query"
SHORT = {"method": "early", "budget": 30, "steps": 40, "eval_every": 0, "stop_when_solved": False}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("finished") / "run"
    return run(Config("cartpole", "cartpole", **SHORT, out=str(out)))[0].path


def answers(source):
    return [(answer.obs.tobytes(), answer.action) for answer in read_advice(source)]


def weights(file):
    return torch.nn.utils.parameters_to_vector(QueryDQN.load(file).q_net.parameters())


def harm(file, how):
    data = file.read_bytes()
    if how == "deleted":
        return file.unlink()
    middle = len(data) // 2
    flipped = data[:middle] + bytes([data[middle] ^ 255]) + data[middle + 1 :]
    file.write_bytes({"cut": data[:middle], "flipped": flipped, "zeroed": bytes(len(data))}[how])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("how", ["deleted", "cut", "flipped", "zeroed"])
@pytest.mark.parametrize("names", ["advice.log", "advice.log checkpoint.zip", "model.zip"])
@pytest.mark.parametrize("released", [False, True])
def test_no_answer_and_no_model_is_lost(finished, released, names, how):
    source = RELEASED if released else finished
    shutil.copytree(source, "run")
    before = RunFolder("run").read_summary()
    for name in names.split():
        harm(Path("run", name), how)
    frozen = {"learning_starts": 10**6}
    summary = resume("run", steps=before.steps + 1, budget=before.queries, learner=frozen)[1]
    assert answers("run/model.zip") == answers("run/advice.log") == answers(source)
    assert (summary.steps, summary.queries) == (before.steps + 1, before.queries)
    assert torch.equal(weights("run/model.zip"), weights(source / "model.zip"))


def test_a_finished_run_with_no_model_is_not_started_again(cli, finished):
    shutil.copytree(finished, "run")
    Path("run/checkpoint.zip").unlink()
    harm(Path("run/model.zip"), "cut")
    before = {file: file.read_bytes() for file in Path("run").glob("[!.]*")}
    code, _, error = cli("resume run --steps 50")
    assert (code, "--advice run" in error) == (2, True)
    assert before == {file: file.read_bytes() for file in Path("run").glob("[!.]*")}


def test_nothing_to_do_is_said(cli, finished):
    shutil.copytree(finished, "run")
    for line in ("resume run", "resume run --budget 99"):
        assert "Nothing to do: the run has had its steps" in cli(line)[1]
    assert "Nothing to do" not in cli("resume run --steps 41")[1]


def test_a_teacher_that_has_moved_or_been_replaced(cli, finished):
    bundled = Path(__file__).parents[2] / "active_il/teachers/bundled/cartpole.zip"
    Path("project").mkdir()
    shutil.copy(bundled, "project/t.zip")
    run(Config("cartpole", "project/t.zip", **SHORT | {"budget": 44}, out="project/run"))
    Path("project").rename("moved")
    assert cli("resume moved/run --steps 41")[0] == 0

    Path("project").mkdir()
    shutil.copy(finished / "model.zip", "project/t.zip")
    Path("far/away").mkdir(parents=True)
    Path("moved/t.zip").rename("far/away/u.zip")
    code, _, error = cli("resume moved/run --steps 42")
    assert (code, "is not the one that taught" in error) == (2, True)
    assert cli("resume moved/run --steps 45 --teacher far/away/u.zip")[0] == 0
    Path("far/away/u.zip").unlink()
    assert [sum(n) for n in RunFolder("moved/run").read_summary().queries_by_teacher.values()] == [
        44
    ]
    assert cli("resume moved/run --steps 46")[0] == 0  # the budget is spent


class Fragile(gym.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 30 and Path("fragile").exists():
            raise ZeroDivisionError
        return super().step(action)


def test_an_environment_that_raises_leaves_a_checkpoint_and_its_figures():
    Path("fragile").touch()
    config = Config("cartpole", "cartpole", **SHORT, wrapper=f"{__name__}:Fragile", out="run")
    with pytest.raises(ZeroDivisionError) as raised:
        run(config)
    assert "active-il resume run" in raised.value.__notes__[-1]
    so_far = RunFolder("run").read_progress()
    assert (so_far.steps, so_far.queries) == (29, 30)
    assert QueryDQN.load("run/checkpoint.zip").num_timesteps == 29
    Path("fragile").unlink()
    assert resume("run")[1].steps == 40
    assert not RunFolder("run").progress.exists()


def test_with_no_terminal_progress_is_plain_lines(capsys, monkeypatch):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.001)
    reads = []

    def read():
        reads.append(None)
        return progress.Status(1500, 7, 21.0)

    with progress.showing("pong", 2000, "steps", read):
        while len(reads) < 3:
            time.sleep(0.001)
    first = capsys.readouterr().out.splitlines()[0]
    assert first.endswith("] pong: 1,500 of 2,000 steps (0/s), 7 queries, score 21.0")
