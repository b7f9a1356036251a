import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from active_il import AskRule, QueryDQN
from active_il.advice.log import AdviceLog
from active_il.experiments.folder import RunFolder
from tests.toys import scalars

SHORT = "train cartpole --teacher tests.toys:balance --steps 300 --no-stop-when-solved"


class Doubt(AskRule):
    def score(self, view):
        return -view.values.std(axis=1)


def weights(folder):
    return torch.nn.utils.parameters_to_vector(
        QueryDQN.load(f"{folder}/model.zip").q_net.parameters()
    )


def test_the_cartpole_job(cli):
    code, out, _ = cli("train cartpole --teacher cartpole")
    (folder,) = Path("runs").iterdir()
    summary = json.loads((folder / "summary.json").read_text())
    assert code == 0
    assert "Solved after" in out
    assert f"tensorboard --logdir {folder}" in out
    assert summary["score"] >= 450
    assert summary["steps_to_solve"] <= 3000
    assert 0 < summary["queries_to_solve"] == len(AdviceLog.read(folder).answers) <= 200
    curves = scalars(folder)
    assert curves["eval/mean_reward"][-1] == (summary["steps"], pytest.approx(summary["score"]))
    assert curves["teacher/cost"][-1][1] == pytest.approx(summary["query_cost"])
    assert cli("export", folder, "small.zip")[0] == 0
    result = json.loads(cli("evaluate small.zip --task cartpole --episodes 5 --json")[1])
    assert result["mean"] == np.mean(result["scores"]) > 400 > 60 > result["random_mean"]


def test_a_seed_and_a_config_repeat_a_run_with_evaluation_on_or_off(cli):
    cli(SHORT, "--out", "a", "--eval-every", 50)
    cli("train --config a/config.toml --out b --eval-every 0")
    cli("train --config a/config.toml --out c --seed 1")
    assert torch.equal(weights("a"), weights("b"))
    a, b = ([(q.step, q.packed_obs, q.action) for q in AdviceLog.read(n).queries] for n in "ab")
    assert a == b != []
    assert not torch.equal(weights("a"), weights("c"))


def test_a_run_is_never_overwritten_or_shared(cli):
    cli(SHORT), cli(SHORT)
    first, _ = sorted(Path("runs").iterdir())
    before = (first / "model.zip").read_bytes()
    code, _, error = cli(SHORT, "--out", first)
    assert (code, "already holds a run" in error) == (2, True)
    with RunFolder(first).locked():
        command = [sys.executable, "-m", "active_il.cli", "resume", first, "--steps", "400"]
        other = subprocess.run(command, capture_output=True, text=True)
    assert (other.returncode, "another process" in other.stderr) == (2, True)
    assert cli("resume", first)[0] == 0
    assert (first / "model.zip").read_bytes() == before


@pytest.mark.parametrize(
    "line",
    [
        "tests.toys:Signals-v0 --teacher tests.toys:read_lamp",
        "tests.toys:Chain-v0 --teacher random --n-envs 4",
        "tests.toys:Masked-v0 --teacher random",
        "frogger1x --method query --teacher oracle --n-envs 2",
        f"cartpole --teacher cartpole --method {__name__}:Doubt",
        "Pendulum-v1 --teacher random --method early --learner train_freq=50",
        "frogger1x",
        "cartpole --method efd --teacher cartpole",
    ],
)
def test_any_environment_trains_resumes_and_passes_its_advice_on(cli, line):
    line += " --eval-every 0"
    assert cli(f"train {line} --steps 500 --budget 5 --no-stop-when-solved --out a")[0] == 0
    assert cli("resume a --steps 600")[0] == 0
    summary = RunFolder("a").read_summary()
    assert (summary.steps, summary.queries) == (600, 5)
    assert cli(f"train {line} --steps 500 --budget 0 --advice a --out b")[0] == 0
    assert (RunFolder("b").read_summary().queries, len(AdviceLog.read("b").answers)) == (0, 5)
