"""Teachers that see more than the student does, or keep state."""

import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.box2d.bipedal_walker import BipedalWalkerHeuristics
from gymnasium.envs.box2d.lunar_lander import heuristic
from minigrid.utils.baby_ai_bot import BabyAIBot
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from active_il import QueryDQN, QuerySAC, Teacher, load_teacher, make_env
from active_il.errors import InputError, TeacherError
from active_il.teachers.identity import identity_of
from examples import breakout_teacher
from tests.advice.test_budget import IDLE
from tests.toys import Counter, Masked, balance

pytestmark = pytest.mark.filterwarnings("ignore:.*first update")


class Clock(Counter):
    """Its info has the time too."""

    def __init__(self, length):
        super().__init__(length, actions=gym.spaces.Discrete(50))

    def reset(self, **kwargs):
        return super().reset(**kwargs)[0], {"time": 0}

    def step(self, action):
        return *super().step(action)[:4], {"time": self.time}


@pytest.fixture(params=[DummyVecEnv, partial(SubprocVecEnv, start_method="fork")])
def clocks(request):
    env = request.param([partial(Clock, 2), partial(Clock, 3)])
    yield env
    env.close()


def answers(env, teacher, steps=12, learner=QueryDQN):
    return (
        learner("MultiInputPolicy", env, teachers=teacher, **IDLE).learn(steps).ledger.log.answers
    )


class Counting:
    """Counts its calls since the reset, from the episode's length."""

    def reset(self, env):
        self.count = 10 * env.unwrapped.length

    def __call__(self, obs):
        self.count += 1
        return self.count


class Fresh:
    def __init__(self, world):
        self.count = 10 * world.unwrapped.length

    def advise(self, unused=None):
        self.count += 1
        return self.count + (unused is not None)


def test_a_function_gets_what_it_names(clocks):
    for teacher in (
        lambda env, depth=0: env.unwrapped.time + depth,
        lambda info: info["time"],
        lambda state, *, info, env: (state[0] + info["time"] + env.unwrapped.time) / 3,
        partial(lambda shift, obs, more: obs[0] + shift + more, 1, more=-1),
        Teacher(lambda time: time, observe=lambda env: env.unwrapped.time),
        Teacher(lambda time: time, observe=lambda env: env.unwrapped.time, background=True),
        Teacher(lambda env: env.unwrapped.time, timeout=60, workers=2),
    ):
        given = answers(clocks, teacher)
        assert [answer.action for answer in given] == [answer.obs[0] for answer in given] != []


@pytest.mark.parametrize("teacher", [Counting, Counting(), Fresh])
def test_a_teacher_with_state_has_an_instance_for_each_environment_and_episode(clocks, teacher):
    given = answers(clocks, teacher)
    assert [answer.action for answer in given if answer.env == 0] == [21, 22] * 3
    assert [answer.action for answer in given if answer.env == 1] == [31, 32, 33] * 2


def test_an_error_beside_the_environment_names_the_teacher_and_spares_the_worker(clocks):
    with pytest.raises(TeacherError, match="'Odd' raised ZeroDivisionError"):
        answers(clocks, Teacher(lambda env: 1 / 0, name="Odd"))
    assert len(answers(clocks, "random")) == 12


PEEKING = Teacher(lambda time: time, cost=0.5, budget=9, observe=lambda env: env.unwrapped.time)


def test_a_module_may_hold_a_teacher_with_its_options():
    given = answers(Clock(3), Teacher("tests.teachers.test_privileged:PEEKING", budget=4))
    assert [(answer.action, answer.cost) for answer in given] == [(t, 0.5) for t in (0, 1, 2, 0)]


def test_the_mask_is_all_true_where_there_is_none():
    assert [a.action for a in answers(Masked(), lambda mask: mask.argmax(), 3)] == [1, 0, 0]
    assert answers(Counter(), lambda mask: mask.all(), 1)[0].action == 1


@pytest.mark.parametrize(
    ("teacher", "cause"),
    [
        (lambda obs, state: 0, r"takes \(obs, state\)"),
        (lambda: 0, r"takes \(\)"),
        (dict, "no one method"),
        (Teacher(lambda env: 0, background=True), "capture what it needs with observe="),
        (Teacher(balance, observe=lambda env: env.nothing), "observe= .* AttributeError"),
        (Teacher("cartpole", observe=lambda env: np.zeros(3)), "does not fit"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(teacher, cause):
    with pytest.raises(InputError, match=cause):
        QueryDQN("MlpPolicy", "cartpole", teachers=teacher)


def test_a_state_checkpoint_teaches_a_student_that_sees_pixels():
    env = gym.wrappers.AddRenderObservation(gym.make("CartPole-v1", render_mode="rgb_array"))
    states = []

    def observe(env):
        states.append(env.unwrapped.state)
        return states[-1]

    given = answers(
        gym.wrappers.ResizeObservation(env, (42, 42)), Teacher("cartpole", observe=observe)
    )
    direct = load_teacher("cartpole", "cartpole")
    assert [answer.action for answer in given] == [direct(state) for state in states[-12:]]
    assert given[0].obs.shape == (3, 42, 42)


@pytest.mark.parametrize(
    ("task", "teacher", "learner"),
    [
        ("LunarLander-v3", heuristic, QueryDQN),
        ("LunarLanderContinuous-v3", heuristic, QuerySAC),
        ("BipedalWalker-v3", BipedalWalkerHeuristics, QuerySAC),
        ("minigrid:BabyAI-GoToRedBall-v0", BabyAIBot, QueryDQN),
        ("minigrid:BabyAI-GoToRedBall-v0", "examples.babyai_teacher:plan", QueryDQN),
        ("ALE/Breakout-v5", breakout_teacher.follow_ball, QueryDQN),
    ],
)
def test_well_known_teachers_teach_as_they_are(task, teacher, learner):
    given = answers(task, teacher, 160, learner)
    assert len(given) == 160
    assert len({str(answer.action) for answer in given}) > 1


def test_atari_keeps_its_fast_path_unless_a_teacher_needs_more():
    fast = make_env("pong")
    assert type(QueryDQN("CnnPolicy", "pong", teachers=lambda obs: 0).env) is type(fast)
    with pytest.raises(InputError, match="privileged=True"):
        QueryDQN("CnnPolicy", fast, teachers=lambda env: 0)


def test_a_teacher_follows_its_student_to_a_copy_or_another_environment():
    model = QueryDQN("MlpPolicy", Clock(2), teachers=lambda env: env.unwrapped.time, **IDLE)
    twin = copy.deepcopy(model.learn(1))
    model.set_env(Clock(4))
    for student, times in ((twin, [0, 1, 0, 1]), (model, [0, 1, 2, 3])):
        assert [answer.action for answer in student.learn(4).ledger.log.answers[1:]] == times


def test_an_identity_tells_code_and_settings_apart_but_not_names_or_counts():
    def always(action):
        calls = 0

        def teacher(obs):
            nonlocal calls
            calls += 1
            return action

        return teacher

    used, counting = always(0), Counting()
    used(None), counting.reset(Clock(2))
    assert identity_of(used) == identity_of(always(0)) != identity_of(always(1))
    assert identity_of(counting) == identity_of(Counting()) != identity_of(Fresh)
    assert identity_of(lambda obs: 0) != identity_of(lambda obs: 1)
