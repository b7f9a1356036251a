"""What a run's config.toml holds, and what happens when it is used again."""

import shutil
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from active_il.envs.tasks import get_task
from active_il.experiments.config import KEYS, Config
from active_il.experiments.defaults import complete
from active_il.experiments.folder import RunFolder
from active_il.experiments.stored_config import differences, from_table, to_toml
from active_il.experiments.teaching import teachers_of

RELEASED = Path(__file__).parents[1] / "released" / "version1"


def stored(config, **learner):
    return tomllib.loads(to_toml(complete(config).with_defaults(learner)))


def test_it_holds_what_the_learner_resolved(cli):
    assert cli("train cartpole --steps 2e1 --learner learning_rate=.002 --out a")[0] == 0
    table = tomllib.loads(Path("a/config.toml").read_text())
    assert (table["version"], table["package_version"]) == (2, metadata.version("active-il"))
    assert (table["learner"]["gamma"], table["learner"]["learning_rate"]) == (0.99, 0.002)
    assert RunFolder("a").read_config().chosen().to_mapping() == (
        Config("cartpole", steps=20, learner={"learning_rate": 0.002}).to_mapping()
    )


def test_a_repeat_keeps_the_defaults_of_its_day():
    table = stored(Config("cartpole"), gamma=0.5)
    table["budget"] = table["defaults"]["budget"] = 77
    again = complete(from_table(table, {"seed": 1}))
    assert (again.budget, again.learner, again.seed) == (77, {"gamma": 0.5}, 1)


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize(
    "change", [{"task": "pong"}, {"task": "frogger1x"}, {"method": "query-paper"}]
)
def test_defaults_give_way_to_another_task_or_method(change, edited):
    chosen = {"task": "Acrobot-v1", "seed": 3, "learner": {"gamma": 0.9}}
    table = stored(Config(**chosen), batch_size=7)
    again = from_table(table | change) if edited else from_table(table, change)
    assert complete(again) == complete(Config(**chosen | change))


def test_a_value_that_is_typed_or_edited_is_chosen():
    table = stored(Config("Acrobot-v1", "random", teacher_score=-80)) | {"threshold": -90}
    again = complete(from_table(table, {"task": "pong", "budget": 200}))
    assert (again.threshold, again.budget, again.n_envs) == (-90, 200, 8)
    assert again.teacher_score is None


def test_released_configs():
    tables = {p.name: tomllib.loads((p / "config.toml").read_text()) for p in RELEASED.glob("*/")}
    query = from_table(tables["query"])
    assert (query.budget, query.threshold, query.learner["stakes"]) == (40, 450, 1)
    other = complete(from_table(tables["query"], {"task": "Acrobot-v1"}))
    assert (other.budget, other.threshold) == (40, -100)
    assert from_table(tables["efd"], {"task": "cartpole"}).teacher == ()
    typed = Config("frogger1x", episodes=25, learner={"history": 300})
    assert differences(from_table(tables["efd"]), complete(typed)) == []


@pytest.mark.parametrize("name", ["query", "dqn", "efd"])
def test_released_runs_resume_and_repeat(cli, name):
    shutil.copytree(RELEASED / name, "old")
    before = RunFolder("old").read_summary()
    more = "--episodes 27" if name == "efd" else "--steps 220"
    assert cli(f"train --config old/config.toml {more} --eval-every 0 --out new")[0] == 0
    assert cli(f"resume old {more}")[0] == 0
    after = RunFolder("old").read_summary()
    assert after.steps > before.steps
    assert after.queries >= before.queries
    assert after.curve[: len(before.curve)] == before.curve


def test_each_teacher_option_is_for_all_or_for_each():
    config = Config.from_mapping(
        {
            "task": "cartpole",
            "teacher": ["random", "tests.toys:balance"],
            "teacher-name": ["dice", "none"],
            "teacher-budget": ["none", 1e2],
            "observe": ["none", "mine:state"],
            "background": [False, True],
            **{"timeout": 3, "retries": 2, "workers": 4, "noise": [0, 0.5]},
        }
    )
    first, second = teachers_of(complete(config))
    assert (first.name, first.budget, first.observe, first.background) == (
        "dice",
        None,
        None,
        False,
    )
    assert (second.name, second.budget, second.observe) == ("tests.toys:balance", 100, "mine:state")
    assert (second.background, second.noise, second.cost) == (True, 0.5, None)
    assert {(each.timeout, each.retries, each.workers) for each in (first, second)} == {(3, 2, 4)}


@pytest.mark.parametrize("task", ["cartpole", "pong", "Pendulum-v1", "Hopper-v5"])
def test_the_help_gives_the_real_defaults(task):
    for key in ("steps", "budget", "n_envs", "eval_every"):
        assert f" {getattr(get_task(task), key)}" in KEYS[key].metadata["help"]
