import subprocess
import sys
from pathlib import Path

import pytest

from active_il.errors import InputError
from active_il.experiments.config import Config, read_toml


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train", "no task"),
        ("train pnog", "did you mean 'pong'"),
        ("train Pendulum-v1 --method efd", "Discrete"),
        ("train Pendulum-v1 --method dqn", "not for continuous"),
        ("train cartpole --method sac", "not for discrete"),
        ("train cartpole --method dqn --learner ask_probability=1", "does not use"),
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
        ("train cartpole --env n_envs=2", "--n-envs"),
        ("train cartpole --wrapper gymnasium.wrappers:Absent", "Absent"),
        ("train cartpole --method tests.toys:balance", "AskRule"),
        ("train cartpole --teacher random --timeout 1 --timeout 2", "one for each"),
        ("train cartpole --teacher random --retries 1.5", "whole number"),
        ("train cartpole --teacher random --background --termination 0.5", "background"),
        ("train cartpole --teacher random --port 8000", "--teacher human"),
        ("train cartpole --match-teacher", "--teacher-score"),
        ("evaluate cartpole", "--task"),
        ("train --config gone.toml", "cannot read"),
        ("resume .", "not a run folder"),
        ("evaluate cartpole --task cartpole --episodes 0", "episodes must be"),
        ("evaluate cartpole --task cartpole --video a.txt", ".mp4"),
        ("report .", "no run"),
    ],
)
def test_one_message_and_no_folder(cli, line, cause):
    code, _, error = cli(line)
    assert code == 2
    assert cause in error
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("--steps 1e5 --budget 1,000 --seed 1_0", {"steps": 10**5, "budget": 1000, "seed": 10}),
        ("--threshold -1e2 --teacher-score=-.5", {"threshold": -100, "teacher_score": -0.5}),
        ("--learner a=.001 --learner b.c=(1,2)", {"learner": {"a": 0.001, "b": {"c": [1, 2]}}}),
        ("--env a=True --env b=4x4 --env c=007", {"env": {"a": True, "b": "4x4", "c": "007"}}),
        ("--background --seed 1", {"background": True, "seed": 1}),
        (
            "--teacher a --background false --teacher b --background",
            {"teacher": ["a", "b"], "background": [False, True]},
        ),
    ],
)
def test_values_as_people_type_them(cli, monkeypatch, line, values):
    def run(config, **_):
        assert config == Config("cartpole", **values)
        raise InputError("as expected")

    monkeypatch.setattr("active_il.experiments.run.run", run)
    assert cli(f"train cartpole {line}")[2] == "error: as expected\n"


def test_a_tilde_is_the_home_folder(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    code, out, _ = cli("train frogger1x --episodes 1 --out=~/a")
    assert (code, out.splitlines()[0]) == (0, f"Run folder: {tmp_path / 'home/a'}")
    assert cli("resume ~/a --episodes 2")[0] == cli("train --config ~/a/config.toml")[0] == 0
    assert not Path("~").exists()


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
