import json
from pathlib import Path

import minari
import numpy as np
import pytest

from active_il import QueryDQN, Teacher
from active_il.errors import InputError
from active_il.teachers.advice import AdviceLog
from active_il.teachers.minari_io import from_minari, to_minari
from tests.toys import BOMB, QUICK, Chain, Signals, balance, read_lamp


def taught(env="cartpole", teacher=balance, method="early", budget=30):
    terms = {
        "teachers": Teacher(teacher, termination=0.5),
        "query_budget": budget,
        "method": method,
    }
    return QueryDQN("MultiInputPolicy", env, advice_log="advice.log", **terms, **QUICK).learn(60)


def contents(log):
    return sorted(
        (a.packed_obs, a.action, (a.outcome and a.outcome.packed_obs) or b"") for a in log.answers
    )


def test_each_answer_is_on_disk_before_the_next_question():
    counts = []
    taught(teacher=lambda obs: counts.append(len(AdviceLog.read("advice.log").answers)) or 0)
    assert counts == list(range(30))


def test_a_log_cut_at_any_byte_keeps_every_whole_answer():
    log = taught(budget=4).panel.log
    data = Path("advice.log").read_bytes()
    starts = [answer.offset for answer in log.answers]
    for end in range(starts[0], len(data)):
        Path("cut.log").write_bytes(data[:end])
        reopened = AdviceLog(log.observation_space, log.action_space, "cut.log")
        assert len(reopened.answers) >= sum(start <= end for start in starts[1:])
        count = len(reopened.answers)
        reopened.extend(log)
        reopened.close()
        assert len(AdviceLog.read("cut.log").answers) == count + 4


@pytest.mark.parametrize("at", [2, 20])
def test_damage_in_the_middle_is_refused_and_nothing_is_cut(at):
    log = taught().panel.log
    data = bytearray(Path("advice.log").read_bytes())
    data[log.answers[5].offset + at] ^= 0x55
    Path("bad.log").write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        AdviceLog(log.observation_space, log.action_space, "bad.log")
    assert Path("bad.log").read_bytes() == data


def test_foreign_advice_is_refused():
    taught()
    with pytest.raises(InputError, match="advises on"):
        QueryDQN("MlpPolicy", "Acrobot-v1", advice="advice.log")
    Path("other.log").write_bytes(BOMB)
    with pytest.raises(InputError, match="not an advice log"):
        AdviceLog.read("other.log")


@pytest.mark.parametrize("method", ["query", "dqfd", "dagger"])
def test_earlier_advice_teaches_at_no_cost(method):
    log = taught(Chain(), lambda cell: [1, 1, 0, 1][cell]).panel.log  # wrong in cell 2
    model = QueryDQN("MlpPolicy", Chain(), advice=["advice.log"] * 2, method=method, **QUICK)
    model.learn(150)
    assert (model.n_queries, model.total_query_cost, model.memory.size) == (0, 0, 30)
    assert model.replay_buffer.size() == 150 + 30 * (method == "dqfd")
    assert model.predict(np.array([1, 2]))[0].tolist() == [1, 0]
    assert contents(model.panel.log) == contents(log)


@pytest.mark.parametrize(("env", "teacher"), [("cartpole", balance), (Signals(36), read_lamp)])
def test_minari_there_and_back(env, teacher, monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    log = taught(env, teacher, "dagger").panel.log
    assert 0 < sum(answer.outcome is None for answer in log.answers) < 30
    to_minari(log, "advice-v0")
    assert minari.load_dataset("advice-v0").total_steps == 30
    assert contents(from_minari("advice-v0")) == contents(log)
    assert (
        QueryDQN("MultiInputPolicy", env, advice="minari:advice-v0", **QUICK).learn(20).memory.size
        == 30
    )
    file = tmp_path / "advice-v0/data/metadata.json"
    file.write_text(json.dumps({"env_spec": '{"entry_point": "os:abort"}', "data_format": "hdf5"}))
    with pytest.raises(InputError, match="does not give its spaces"):
        from_minari("advice-v0")
    with pytest.raises(InputError, match="no local Minari"):
        from_minari("absent-v0")
