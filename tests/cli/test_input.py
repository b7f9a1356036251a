import subprocess
import sys
from pathlib import Path

import pytest

from active_il.experiments.config import Config, read_toml


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train", "no task"),
        ("train pnog", "did you mean 'pong'"),
        ("train Pendulum-v1", "Discrete"),
        ("train Blackjack-v1", "FlattenObservation"),
        ("train nowhere:Thing-v0", "cannot import"),
        ("train cartpole --teacher gone.zip", "does not exist"),
        ("train cartpole --teacher cartpol", "did you mean 'cartpole'"),
        ("train cartpole --teacher pong", "6 actions"),
        ("train cartpole --teacher oracle", "oracle knows only"),
        ("train cartpole --teacher tests.toys:absent", "no function"),
        ("train cartpole --teacher random --cost nan", "cost must be"),
        ("train cartpole --teacher random --cost 1 --cost 2", "one for each"),
        ("train cartpole --steps 0", "steps must be"),
        ("train cartpole --steps many", "many"),
        ("train cartpole --budgit 3", "budgit"),
        ("train cartpole --device cuda:99", "GPUs"),
        ("train cartpole --method dagger", "give a teacher"),
        ("train cartpole --advice gone", "cannot read advice"),
        ("train cartpole --learner gamma=2", "gamma must be"),
        ("train cartpole --learner seed=2", "--seed"),
        ("train frogger1x --env lanes=2", "lanes"),
        ("train frogger1x --learner gama=0.9", "did you mean 'gamma'"),
        ("train --config gone.toml", "cannot read"),
        ("resume .", "not a run folder"),
        ("evaluate cartpole --task cartpole --episodes 0", "episodes must be"),
        ("evaluate cartpole --task cartpole --video a.txt", ".mp4"),
        ("report .", "no finished run"),
    ],
)
def test_one_message_and_no_folder(cli, line, cause):
    code, _, error = cli(line)
    assert code == 2
    assert cause in error
    assert not Path("runs").exists()


CLEAN = 'task = "cartpole"\nteacher = ["é.zip"]\nsteps = 1000\nn_envs = 2\n'


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# mine\n\n  task='cartpole'\nteacher = 'é.zip'\nsteps = 1e3  \nn-envs = 2",
    ],
)
def test_configs_as_people_save_them(text):
    Path("a.toml").write_bytes(text.encode())
    assert Config.from_mapping(read_toml("a.toml")) == Config(
        "cartpole", ("é.zip",), steps=1000, n_envs=2
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.encode() + b"budgt = 3", "did you mean 'budget'"),
        (CLEAN.encode() + b'budget = "3"', "whole number"),
        (CLEAN.encode() + b"n-envs = 3", "twice"),
        (b"task = cartpole", "line 1"),
        (b'task = "cartpole"\nteacher = "runs\\new"', "backslash"),
        (b"#" * 2**21, "oversized"),
    ],
    ids=range(7),
)
def test_a_bad_config_names_its_cause(cli, data, cause):
    Path("a.toml").write_bytes(data)
    code, _, error = cli("train --config a.toml")
    assert (code, cause in error) == (2, True)


def test_parsing_imports_nothing_heavy():
    code = "import sys, active_il.cli.main; print({'torch', 'numba', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
