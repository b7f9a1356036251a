import io
import json
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3.common.torch_layers import FlattenExtractor

from active_il import QueryDQN, load_teacher, make_env
from active_il.errors import InputError
from tests.toys import BOMB, QUICK, Chain, Signals, balance, read_lamp


class Custom(FlattenExtractor):
    pass


def student(**changes):
    return QueryDQN(
        "MlpPolicy", "cartpole", **{"teachers": balance, "query_budget": 40} | QUICK | changes
    )


def same_weights(a, b):
    return all(
        torch.equal(x, y) for x, y in zip(a.policy.parameters(), b.policy.parameters(), strict=True)
    )


def test_a_student_with_an_unpicklable_teacher_saves_and_predicts_alone():
    lock = threading.Lock()
    model = student(teachers=lambda obs: int(lock.locked())).learn(100)
    model.save("student")
    loaded, batch = QueryDQN.load("student"), np.random.default_rng(0).normal(size=(30, 4))
    assert np.array_equal(loaded.predict(batch)[0], model.predict(batch)[0])
    assert loaded.n_queries == len(loaded.panel.log.answers) == model.n_queries > 0
    assert loaded.replay_buffer is None


def test_a_restart_matches_a_straight_run():
    settings = {"method": "query-paper", "train_freq": 7, "exploration_steps": 3000}
    straight, model = student(**settings).learn(2000), student(**settings).learn(1000)
    for _ in range(3):
        model.save("half", include=["replay_buffer"])
        model = QueryDQN.load("half", "cartpole", teachers=balance)
    model.learn(1000, reset_num_timesteps=False)
    for name in ("exploration_rate", "n_updates", "n_queries", "extras", "train_freq", "counters"):
        assert getattr(model, name) == getattr(straight, name)
    assert model.replay_buffer.size() == 2000


@pytest.mark.parametrize(("env", "teacher"), [(Signals, read_lamp), (Chain, lambda obs: 1)])
def test_a_loaded_model_makes_the_very_update_that_the_saved_one_would(env, teacher):
    model = QueryDQN("MultiInputPolicy", env(), teachers=teacher, **QUICK).learn(100)
    model.save(file := io.BytesIO(), include=["replay_buffer"])
    loaded = QueryDQN.load(file, env(), teachers=teacher)
    for each in (model, loaded):
        each.train(3, 16)
    assert same_weights(model, loaded)
    assert loaded.learn(50, reset_num_timesteps=False).num_timesteps == 150


def test_teachers_can_be_added_or_dropped_on_loading():
    student().learn(50).save("one")
    two = QueryDQN.load("one", "cartpole", teachers=[balance, "random"], query_budget=90).learn(50)
    assert two.q_net(torch.zeros(1, 4)).shape == (1, 4)
    alone = QueryDQN.load("one", "cartpole")
    assert alone.n_queries == alone.learn(50).n_queries


def test_schedules_custom_extractors_and_set_parameters():
    network = {"features_extractor_class": Custom}
    model = student(learning_rate=lambda left: 1e-3 * left**2, policy_kwargs=network).learn(50)
    model.save("model")
    assert QueryDQN.load("model").lr_schedule(0.5) == pytest.approx(2.5e-4)
    other = student(seed=1, policy_kwargs=network)
    other.set_parameters("model.zip")
    assert same_weights(model, other)


def test_loading_leaves_the_global_generators_alone():
    student().save("model")
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    QueryDQN.load("model", "cartpole")
    assert torch.equal(before[0], torch.get_rng_state())
    assert np.array_equal(before[1], np.random.get_state()[1])


def rewritten(change):
    student().save("model")
    with zipfile.ZipFile("model.zip") as old, zipfile.ZipFile("changed.zip", "w") as new:
        for name in old.namelist():
            data = old.read(name)
            if name.endswith(".json"):
                change(state := json.loads(data))
                data = json.dumps(state)
            new.writestr(name, data)
    return "changed.zip"


@pytest.mark.parametrize("name", ["planted:Thing", "os:system", "subprocess:Popen"])
def test_a_model_file_can_neither_import_nor_call(name, monkeypatch):
    Path("planted.py").write_text("open('marker', 'w').close()")
    monkeypatch.syspath_prepend(".")
    path = rewritten(lambda s: s["policy"]["kwargs"].update(activation_fn={"__class__": name}))
    for load in (QueryDQN.load, lambda path: load_teacher(path, "cartpole")):
        with pytest.raises(InputError, match="custom class"):
            load(path)
    assert not Path("marker").exists()


def test_foreign_files_are_refused():
    Path("buffer.pkl").write_bytes(BOMB)
    with pytest.raises(InputError, match="not a replay file"):
        student().load_replay_buffer("buffer.pkl")
    assert not Path("marker").exists()
    with pytest.raises(InputError, match="version 2"):
        QueryDQN.load(rewritten(lambda state: state.update(version=2)))
    with pytest.raises(InputError, match="oversized"):
        QueryDQN.load(rewritten(lambda state: state["evidence"].update(shape=[10**13])))
    with pytest.raises(InputError, match="another environment"):
        QueryDQN.load("model", make_env("Acrobot-v1"))
    Path("cut.zip").write_bytes(Path("model.zip").read_bytes()[:-200])
    with pytest.raises(InputError, match="truncated"):
        QueryDQN.load("cut.zip")
