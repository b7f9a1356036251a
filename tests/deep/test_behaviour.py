"""What SB3's users expect, and the places where they have been let down."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from active_il import QueryDQN, Teacher, make_env
from active_il.errors import InputError, TeacherError
from tests.toys import QUICK, Chain, Counter, Each, Masked, balance, scalars


def always(action):
    return lambda obs: action


def test_it_is_a_dqn_with_callbacks_logs_and_policy_arguments():
    network = {"net_arch": [7], "activation_fn": torch.nn.Tanh}
    model = QueryDQN(
        "MlpPolicy",
        "CartPole-v1",
        teachers=[balance],
        policy_kwargs=network,
        tensorboard_log="tb",
        **QUICK,
    )
    callbacks = [
        EvalCallback(make_env("cartpole"), eval_freq=100, verbose=0),
        CheckpointCallback(200, "saved", save_replay_buffer=True),
    ]
    model.learn(200, callbacks, log_interval=1, progress_bar=True)
    assert isinstance(model, DQN)
    assert model.q_net(torch.zeros(1, 4)).shape == (1, 3)
    tags = {
        "eval/mean_reward",
        "rollout/ep_rew_mean",
        "train/loss",
        "train/imitation_loss",
        "time/fps",
    }
    assert (
        tags
        | {"teacher/queries", "teacher/query_rate", "teacher/cost", "teacher/agreement"}
        | {f"teacher/{tag}/balance" for tag in ("trust", "option_value", "failures", "latency")}
        <= scalars("tb/QueryDQN_1").keys()
    )
    loaded = QueryDQN.load("saved/rl_model_200_steps", "cartpole")
    loaded.load_replay_buffer("saved/rl_model_replay_buffer_200_steps.pkl")
    assert (loaded.q_net.width, loaded.replay_buffer.size()) == (7, 200)


def test_predict_gives_primitive_actions_and_calls_no_teacher():
    model = QueryDQN("MlpPolicy", "cartpole", teachers=balance, method="query-paper", **QUICK)
    torch.nn.init.constant_(model.q_net.options.bias, 100)
    batch = np.random.default_rng(0).normal(size=(50, 4))
    for predict in (model.predict, model.policy.predict):
        assert set(predict(batch)[0]) <= {0, 1}
        assert predict(batch[0])[0].shape == ()
    assert model.n_queries == 0


def test_the_score_is_raw_and_clipping_never_touches_the_cost():
    terms = {"teachers": always(0), "query_cost": 0.1, "query_budget": 2, "method": "query-paper"}
    model = QueryDQN("MlpPolicy", Counter(3, 10.0), clip_rewards=True, **terms, **QUICK).learn(30)
    assert {episode["r"] for episode in model.ep_info_buffer} == {30}
    assert (model.n_queries, model.total_query_cost) == (2, pytest.approx(0.2))
    batch = model.replay.get(np.arange(30))
    assert set(batch.windows.returns) == {1}
    targets, used = model.update.targets(batch, model.options())
    asked = batch.teachers == 0
    assert used[:, 2].tolist() == asked.tolist()
    np.testing.assert_allclose(targets[asked, 0] - targets[asked, 2], [0.1, 0.1], atol=1e-5)


def test_a_time_limit_bootstraps_and_either_ending_ends_that_turn_only():
    env = DummyVecEnv([lambda: Counter(2, truncates=True), lambda: Counter(3)])
    teacher, turns = Teacher(always(1), termination=0), []
    model = QueryDQN("MlpPolicy", env, teachers=teacher, method="early", n_steps=1, **QUICK)
    model.learn(10, Each(lambda model: turns.append(model.asker.turns)))
    assert turns[:3] == [{0: 0, 1: 0}, {1: 0}, {0: 0}]
    batch = model.replay.get(np.array([2, 5]))
    assert batch.next_obs.tolist() == [[2], [3]]
    assert batch.windows.discounts.tolist() == [model.gamma, 0]


def test_a_run_too_short_for_an_update_says_so():
    with pytest.warns(UserWarning, match="first update"):
        QueryDQN("MlpPolicy", "cartpole", learning_starts=100).learn(50)


@pytest.mark.parametrize("train_freq", [1, 3, 16])
def test_one_environment_and_eight_update_equally_often(train_freq):
    models = [
        QueryDQN("MlpPolicy", make_env("cartpole", n), train_freq=train_freq, **QUICK)
        for n in (1, 8)
    ]
    assert [model.learn(104).n_updates for model in models] == [96 // train_freq] * 2


def test_updates_by_episode():
    model = QueryDQN("MlpPolicy", Counter(4), train_freq=(2, "episode"), gradient_steps=-1, **QUICK)
    assert model.learn(30).n_updates == 16


def test_a_callback_that_stops_loses_no_step():
    model = QueryDQN("MlpPolicy", "cartpole", **QUICK)
    model.learn(100, Each(lambda model: model.num_timesteps < 20))
    assert model.replay_buffer.size() == model.num_timesteps == 20


@pytest.mark.parametrize("method", ["query", "query-paper"])
def test_only_the_environments_own_actions_reach_it(method):
    env = Counter(5, actions=spaces.Discrete(3, start=-1))
    model = QueryDQN(
        "MlpPolicy", env, teachers=always(-1), method=method, exploration_final_eps=0.5, **QUICK
    )
    model.learn(200)
    assert set(env.taken) == {-1, 0, 1}
    assert model.n_queries > 0
    assert model.predict(np.zeros(1))[0] == model.policy.predict(np.zeros(1))[0] <= 1


@pytest.mark.parametrize("truncates", [False, True])
def test_masked_actions_and_a_spent_budget_stay_out_of_choices_and_targets(truncates):
    terms = {"teachers": "random", "query_budget": 5, "method": "query-paper"}
    model = QueryDQN(
        "MlpPolicy", Masked(truncates=truncates), exploration_steps=100, **terms, **QUICK
    )
    model.learn(210)  # Masked itself refuses a masked action
    assert model.n_queries == 5
    for parameter in model.q_net_target.parameters():
        parameter.data.zero_()
    model.q_net_target.q_net[-1].bias.data[:] = torch.tensor([-3.0, 0.0, 3.0])
    model.q_net_target.options.bias.data[:] = 100
    batch = model.replay.get(np.arange(7))
    targets, used = model.update.targets(batch, model.options())
    expected = [1 + 0.99 * best for best in (3, 0, 3, 3, 0, 3)] + [0 if truncates else 1]
    np.testing.assert_allclose((targets * used)[np.arange(7), batch.actions], expected, atol=1e-5)
    assert used[6].any() != truncates
    assert model.predict(np.zeros(1), action_masks=[False, True, False])[0] == 1


def test_the_budget_is_hard_across_many_environments():
    env = make_env("cartpole", 8)
    model = QueryDQN(
        "MlpPolicy", env, teachers=[balance, "random"], query_budget=13, method="early", **QUICK
    )
    assert model.learn(80).n_queries == len(model.ledger.log.answers) == 13


@pytest.mark.parametrize("answer", [2, -1, 0.5, float("nan"), "left", "1", [0, 1], np.zeros(2)])
def test_a_bad_answer_stops_the_run_with_the_teachers_name(answer):
    model = QueryDQN(
        "MlpPolicy", "cartpole", teachers=Teacher(always(answer), name="Odd"), method="early"
    )
    with pytest.raises(TeacherError, match="'Odd' answered"):
        model.learn(10)
    assert (model.n_queries, len(model.answers)) == (1, 0)


def test_a_teacher_sees_raw_observations_under_the_students_normalisation():
    seen = []
    env = VecNormalize(DummyVecEnv([lambda: Counter(3, truncates=True)]))
    model = QueryDQN(
        "MlpPolicy",
        env,
        teachers=lambda obs: seen.append(obs[0]) or 0,
        method="early",
        n_steps=1,
        **QUICK,
    )
    model.learn(12)
    assert seen == [0, 1, 2] * 4
    np.testing.assert_allclose(model.replay.get(np.arange(3)).next_obs[:, 0], [1, 2, 3], atol=1e-4)


def test_subprocess_environments():
    env = SubprocVecEnv([lambda: gym.make("CartPole-v1")] * 2, "fork")
    assert QueryDQN("MlpPolicy", env, teachers=balance, **QUICK).learn(100).n_queries > 0
    env.close()


def test_learning_leaves_torchs_settings_as_they_were():
    torch.set_num_threads(2)
    QueryDQN("MlpPolicy", "cartpole", **QUICK).learn(20)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    assert threads == 2
    assert float(torch.tensor(1e-40) * 1) > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query_cost": -1}, "query_cost"),
        ({"query_budget": 1.5}, "budget"),
        ({"gama": 0.9}, "did you mean 'gamma'"),
        ({"method": "querry"}, "did you mean 'query'"),
        ({"teachers": "nowhere.zip"}, "does not exist"),
        ({"device": "gpu"}, "unknown device"),
        ({"policy_kwargs": {"net_ark": [3]}}, "net_ark"),
        ({"help_gap": 0.1}, "query does not use help_gap"),
        ({"replay_buffer_kwargs": {"n_steps": 3}}, "only handle_timeout_termination"),
        ({"learning_rate": lambda left: 1 / left}, "from 1 down to 0"),
        ({"method": "tests.toys:balance"}, "AskRule"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        QueryDQN("MlpPolicy", "cartpole", **arguments)


def test_sb3s_evaluation_plays_no_masked_action():
    model = QueryDQN("MlpPolicy", Masked(), **QUICK)  # Masked itself refuses a masked action
    callback = EvalCallback(Masked(), eval_freq=10, n_eval_episodes=1, verbose=0, warn=False)
    assert evaluate_policy(model.learn(20, callback), Masked(), 2, warn=False) == (7, 0)
    assert callback.last_mean_reward == 7


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e300])
@pytest.mark.parametrize("at", [0, 2, 3])  # a first, a middle and a last observation
def test_an_observation_that_is_not_finite_stops_the_run_with_the_weights_whole(bad, at):
    env, space = Counter(), spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def glitch(obs):
        return obs.astype(float) + (bad if len(env.taken) in range(30, 34) and obs == at else 0)

    wrapped = gym.wrappers.TransformObservation(env, glitch, space)
    model = QueryDQN("MlpPolicy", wrapped, teachers=always(0), method="early", **QUICK)
    with pytest.raises(InputError, match="observation with NaN or infinity"):
        model.learn(60)
    env.taken.extend([0] * 9)
    model.learn(20, reset_num_timesteps=False)
    assert all(weight.isfinite().all() for weight in model.q_net.parameters())


def test_multiplying_a_sparse_prize_and_the_cost_changes_nothing():
    small, large = (
        QueryDQN("MlpPolicy", Chain(prize), teachers=always(1), query_cost=prize / 100, **QUICK)
        for prize in (1.0, 1024.0)
    )
    for steps in (1, 150):
        values = [m.learn(steps).q_net(torch.arange(4)) for m in (small, large)]
        torch.testing.assert_close(1024 * values[0], values[1])
    asked = [[query.step for query in m.ledger.log.queries] for m in (small, large)]
    assert asked[0] == asked[1] != []


def test_a_larger_reward_leaves_the_learned_values_as_they_are():
    env, obs = Counter(pay=1.0), torch.ones(1, 1)
    model = QueryDQN("MlpPolicy", env, train_freq=50, **QUICK).learn(60)
    before, env.pay = model.q_net(obs), 1000.0
    model.learn(1, reset_num_timesteps=False)
    assert model.policy.reward_scale == 1000
    torch.testing.assert_close(model.q_net(obs), before)
    other = QueryDQN("MlpPolicy", Counter(pay=1.0), train_freq=50, **QUICK)
    other.set_parameters(model.get_parameters())
    with pytest.warns(UserWarning, match="first update"):
        torch.testing.assert_close(other.learn(2).q_net(obs), before)


def test_sb3s_ways_with_the_replay():
    ending = {"replay_buffer_kwargs": {"handle_timeout_termination": False}}
    model = QueryDQN("MlpPolicy", Counter(2, truncates=True), n_steps=1, **ending, **QUICK)
    obs = np.zeros((1, 1), "f")
    model.replay_buffer.add(obs, obs + 5, np.array([1]), np.array([50.0]), np.array([False]), [{}])
    batch = model.learn(10).replay.get(np.arange(3))
    assert (batch.next_obs[0], batch.actions[0], model.policy.reward_scale) == (5, 1, 50)
    assert batch.windows.discounts.tolist() == [0.99, 0.99, 0]
