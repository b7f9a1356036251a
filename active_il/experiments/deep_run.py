"""One run of a deep method."""

from contextlib import closing
from pathlib import Path
from typing import Any

from stable_baselines3.common.vec_env import VecEnv

from active_il.deep.query_dqn import QueryDQN
from active_il.deep.query_sac import QuerySAC
from active_il.envs.make import make_env
from active_il.errors import InputError
from active_il.experiments.config import NO_TEACHER, Config
from active_il.experiments.evaluation import Evaluator
from active_il.experiments.judge import Judge
from active_il.experiments.matching import matched_threshold, measure_teacher
from active_il.experiments.watch import Watch
from active_il.storage.models import RETIRED_SETTINGS
from active_il.teachers.loading import needs_env
from active_il.teachers.teacher import Teacher


def build(config: Config, teachers: list[Teacher]) -> Any:
    teachers = [] if config.method in NO_TEACHER else teachers
    env = _training_env(config, teachers)
    arguments = {"method": config.method_name, "seed": config.seed, "teachers": teachers}
    settings, chosen = dict(config.learner), config.chosen().learner
    if "learning_rate" in chosen and "rate_boost" not in chosen:
        settings.pop("rate_boost", None)  # a stored default, which went with the default rate
    return _learner_for(env, config.method_name)(
        "MultiInputPolicy", env, **settings, **arguments, **_terms(config)
    )


def load(config: Config, teachers: list[Teacher] | None, file: Path, advice_log: Path) -> Any:
    """The file has the learner's settings, so only those that the user chose are laid over it."""
    teachers = [] if config.method in NO_TEACHER else teachers
    env = _training_env(config, teachers)
    arguments = config.chosen().learner | _terms(config) | {"advice_log": advice_log}
    arguments["method"] = config.method_name  # a model file never names a user's rule
    if teachers is not None:
        arguments["teachers"] = teachers
    return _learner_for(env, config.method_name).load(file, env, **arguments)


def settings_of(model: Any) -> dict[str, Any]:
    return {key: value for key, value in model.settings().items() if not callable(value)}


def unread_settings(config: Config) -> set[str]:
    """The settings that only other methods read, or only an earlier release."""
    method, unread = config.method_name, set(RETIRED_SETTINGS)
    for learner in (QueryDQN, QuerySAC):
        unread |= learner.setting_names()
    for learner in (QueryDQN, QuerySAC):
        if method in learner.METHODS or ":" in method:
            unread -= learner.setting_names(method)
    return unread


def train(watch: Watch, teachers: list[Teacher]) -> None:
    config, model = watch.config, watch.model
    assert config.steps is not None
    with closing(Evaluator(config.task, config.env, wrappers=config.wrapper)) as evaluator:
        _set_threshold(watch, teachers, evaluator)
        judge = Judge(watch, evaluator)
        if not watch.finished_early and model.num_timesteps < config.steps:
            model.learn(config.steps - model.num_timesteps, judge, 0, reset_num_timesteps=False)
        judge.evaluate_finally()


def _training_env(config: Config, teachers: list[Teacher] | None) -> VecEnv:
    options: dict[str, Any] = {"wrappers": config.wrapper, "privileged": needs_env(teachers)}
    return make_env(config.task, config.n_envs, **options, **config.env)


def _learner_for(env: VecEnv, method: str) -> Any:
    continuous = isinstance(env.action_space, QuerySAC.ACTIONS)
    learner = QuerySAC if continuous else QueryDQN
    if method not in learner.METHODS and ":" not in method:
        raise InputError(
            f"{method} is not for {'continuous' if continuous else 'discrete'} actions; "
            f"choose from {', '.join(learner.METHODS)}"
        )
    return learner


def _terms(config: Config) -> dict[str, Any]:
    return {"query_budget": config.budget, "device": config.device}


def _set_threshold(watch: Watch, teachers: list[Teacher], evaluator: Evaluator) -> None:
    config, model, summary = watch.config, watch.model, watch.summary
    details, threshold = summary.details, config.threshold
    if config.teacher_score is not None:
        details["teacher_score"] = config.teacher_score
    if config.match_teacher:
        if "teacher_score" not in details and teachers:
            measure_teacher(
                config, teachers[0], model.ledger, evaluator, details, model.num_timesteps
            )
        threshold = matched_threshold(evaluator, details)
    if summary.solved and threshold != summary.threshold:
        summary.forget_solved()
    summary.threshold = threshold
