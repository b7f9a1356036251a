"""What QueryDQN and QuerySAC share: turning their arguments into parts, and wiring those."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv, VecTransposeImage

from active_il.advice.dataset import AnswerSet
from active_il.advice.ledger import Ledger
from active_il.advice.members import load_members, reload_members
from active_il.advice.pool import TeacherPool
from active_il.advice.storing import new_pool
from active_il.asking.asker import Asker
from active_il.asking.rule import AskRule, load_rule
from active_il.asking.strategy import Strategy
from active_il.asking.view import Tools
from active_il.deep import arguments
from active_il.deep.methods import OWN_RULE, Method
from active_il.deep.replay import OptionReplay
from active_il.deep.rollout import Rollout
from active_il.deep.schedules import Counters
from active_il.envs.attributes import is_atari, stack_depth, vec_layers
from active_il.envs.make import make_env
from active_il.envs.observations import Obs, leaves
from active_il.envs.prepare import prepare_env
from active_il.envs.tasks import get_task
from active_il.errors import InputError, unknown
from active_il.imitation.weights import UNJUDGED, TeacherSettings, TeacherWeights
from active_il.networks.encodings import has_images
from active_il.networks.runtime import check_device
from active_il.networks.stored import private_torch_seed
from active_il.settings import Settings
from active_il.teachers.loading import needs_env
from active_il.teachers.teacher import DEFAULT_COST

# The method of a model that was saved with a rule of its user's, and loaded without it.
ABSENT_RULE = "own rule"
_PASSED_ON = ("stats_window_size", "verbose", "seed", "device")


class Learner(OffPolicyAlgorithm):
    """A subclass names its tables, and lists an SB3 algorithm after this among its bases."""

    METHODS: ClassVar[dict[str, Method]]
    ACTIONS: ClassVar[type]
    POLICY: ClassVar[Any]
    OWN_SETTINGS: ClassVar[type[Settings]]
    IMITATION_SETTINGS: ClassVar[type[Settings]]
    DEFAULTS: ClassVar[dict[str, dict[str, Any]]]
    """SB3's arguments, for "images" and for "vectors"."""
    policy: Any
    pool: TeacherPool

    def _construct(self, given: dict[str, Any], settings: dict[str, Any]) -> None:
        """:param given: the constructor's named arguments"""
        self._choose_method(given["method"])
        check_device(given["device"])
        env, teachers = given["env"], given["teachers"] if self.recipe.asks else ()
        env = None if env is None else self._wrap_env(env, given["verbose"], teachers=teachers)
        values = self._resolve(given, settings, env) | {name: given[name] for name in _PASSED_ON}
        self.replay_options = arguments.replay_arguments(
            given["replay_buffer_class"], given["replay_buffer_kwargs"]
        )
        self._convolutions = "Cnn" in getattr(given["policy"], "__name__", str(given["policy"]))
        construct: Any = super().__init__  # DQN's or SAC's
        construct(
            self._policy_class(given["policy"]),
            env,
            **arguments.sb3_arguments(values),
            tensorboard_log=given["tensorboard_log"] and str(given["tensorboard_log"]),
            policy_kwargs=dict(given["policy_kwargs"] or {}),
            _init_setup_model=False,
        )
        self._stated_cost, self.counters = given["query_cost"], Counters()
        self.rng = np.random.default_rng(self.seed)
        self.statistics: dict[
            str, Any
        ] = {}  # a saved model's, if it is loaded without VecNormalize
        self.transposed = [] if env is None else _transposed_keys(env)
        if env is None or not given["_init_setup_model"]:
            return
        members = load_members(teachers, env, self._stated_cost, self.seed, str(self.device))
        self.pool = new_pool(
            members, env, given["query_budget"], given["advice"], given["advice_log"]
        )
        if self.recipe.warm_start and self.pool.budget_left == np.inf:
            raise InputError(
                f"{self.method} records until its budget is spent; give a query_budget"
            )
        self.set_random_seed(self.seed)
        try:
            self._setup_model()
        except (TypeError, AssertionError) as error:
            raise InputError(f"policy_kwargs do not fit this environment: {error}") from error
        # A buffer that the user has enlarged is meant to be filled, so it must fit as a whole.
        self.replay.check_fit(
            self.replay.buffer_size * (self.buffer_size > self.DEFAULTS["vectors"]["buffer_size"])
        )

    @classmethod
    def setting_names(cls, method: Any = None) -> set[str]:
        """The keyword arguments beyond SB3's that a method reads; with None, that any does."""
        named = isinstance(method, str) and method in cls.METHODS
        recipes = (
            cls.METHODS.values() if method is None else [cls.METHODS[method] if named else OWN_RULE]
        )
        return {
            name
            for recipe in recipes
            for kind in cls._setting_kinds(recipe)
            for name in kind.names()
        }

    def settings(self) -> dict[str, Any]:
        """SB3's arguments and the other settings as they stand, with each default filled in."""
        values = {name: getattr(self, name) for name in self.DEFAULTS["vectors"]}
        frequency: Any = self.train_freq
        count, unit = (
            frequency if isinstance(frequency[1], str) else (frequency[0], frequency[1].value)
        )
        values["train_freq"] = count if unit == "step" else [count, unit]
        for part in self._settings.values():
            values |= vars(part)
        return values

    @property
    def ledger(self) -> Ledger:
        return self.pool.ledger

    @property
    def n_queries(self) -> int:
        """Every teacher call so far."""
        return self.ledger.n_queries

    @property
    def total_query_cost(self) -> float:
        return self.ledger.total_cost

    @property
    def query_cost(self) -> float:
        return DEFAULT_COST if self._stated_cost is None else self._stated_cost

    @property
    def query_budget(self) -> int | None:
        return self.ledger.budget

    @query_budget.setter
    def query_budget(self, budget: int | None) -> None:
        self.ledger.budget = budget

    @property
    def n_updates(self) -> int:
        return self._n_updates

    @property
    def n_episodes(self) -> int:
        return self._episode_num

    @property
    def answers(self) -> AnswerSet:
        return self.asker.answers

    @property
    def replay(self) -> OptionReplay:
        """Made on first use, so that loading a model only to predict builds none."""
        if not isinstance(self.replay_buffer, OptionReplay):
            if self.env is None:
                raise InputError("this model has no environment; pass env= to load")
            self.replay_buffer = OptionReplay(  # type: ignore[assignment]
                *(self.buffer_size, self.observation_space, self.action_space),
                *(self.device, self.n_envs),
                n_steps=self.n_steps,
                gamma=self.gamma,
                depth=stack_depth(self.env),
                clip_rewards=self.own_settings.clip_rewards,
                **self.replay_options,
            )
        return self.replay_buffer  # type: ignore[return-value]

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(env, force_reset)
        self._rebind_teachers()
        self.asker.weights.forget_returns()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The copy asks the same teachers. It logs on its own, as open files cannot be copied."""
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(deepcopy(self.__getstate__(), memo))
        twin.pool.teachers = self.pool.teachers
        twin._rebind_teachers()
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_logger"} | {
            "_custom_logger": False
        }

    @classmethod
    def _wrap_env(
        cls, env: GymEnv | str, verbose: int = 0, monitor_wrapper: bool = True, teachers: Any = ()
    ) -> Any:
        if isinstance(env, str):
            env = make_env(env, get_task(env).n_envs, privileged=needs_env(teachers))
        env = prepare_env(env)
        if not isinstance(env.action_space, cls.ACTIONS):
            raise InputError(
                f"{cls.__name__} takes {cls.ACTIONS.__name__} actions, not {env.action_space}; "
                "QueryDQN is for Discrete ones, and QuerySAC for a Box"
            )
        return BaseAlgorithm._wrap_env(env, verbose, monitor_wrapper)

    def _setup_model(self, **head: Any) -> None:
        """:param head: what a saved model fixes about the network"""
        self._setup_lr_schedule()
        self._convert_train_freq()
        n_options = len(self.pool.teachers) * bool(self.recipe.options)
        head |= {"n_options": n_options, "convolutions": self._convolutions}
        with private_torch_seed(int(self.rng.integers(2**31))):
            spaces_and_rate = self.observation_space, self.action_space, self.lr_schedule
            network = head | self._network_arguments() | self.policy_kwargs
            self.policy = self.policy_class(*spaces_and_rate, **network).to(self.device)
        self.policy.set_training_mode(False)
        self._create_aliases()  # type: ignore[attr-defined]
        self._wire()

    def _wire(self) -> None:
        """Build the parts that depend on the environment or the pool."""
        self.rollout = None if self.env is None else Rollout(self.env)
        normalize = _as_it_is if self.rollout is None else self.rollout.reader.normalize
        present = {teacher.name: teacher.identity for teacher in self.pool.teachers}
        answers = AnswerSet(self.ledger.log, present, normalize)
        tools = Tools(
            self.rng,
            answers,
            self.policy.look,
            self.policy.new_network,
            self.batch_size,
            self.n_envs,
        )
        kind: Any = self.recipe.strategy if self.method != ABSENT_RULE or self.rule else Strategy
        rule = () if self.rule is None else (self.rule,)
        strategy = kind(tools, self._settings.get(kind.SETTINGS), *rule)
        reason = self.method if self.rule is None else type(self.rule).__name__
        budget = np.inf if self.query_budget is None else self.query_budget
        weights = TeacherWeights(self._settings.get(TeacherSettings, UNJUDGED), budget)
        self.asker = Asker(self.pool, strategy, weights, tools, reason)
        self.update = self._make_update(normalize)

    def _rebind_teachers(self) -> None:
        """Teachers that look at the environment must look at the present one."""
        state, self._last_obs = deepcopy(self.asker.get_state()), None
        generator = self.rng.bit_generator.state
        members = reload_members(self.pool.teachers, self.env, str(self.device))
        self.pool = TeacherPool(members, self.ledger)
        self.pool.start_rate_at(self.num_timesteps)
        self._wire()
        self.asker.set_state(state)
        self.rng.bit_generator.state = generator

    def _choose_method(self, method: Any) -> None:
        self.rule: AskRule | None = None
        if isinstance(method, str) and method in self.METHODS:
            self.method, self.recipe = method, self.METHODS[method]
            return
        if isinstance(method, str) and ":" not in method and method != ABSENT_RULE:
            raise unknown("method", method, self.METHODS)
        self.method = ABSENT_RULE
        self.recipe = replace(OWN_RULE, defaults=self.METHODS["query"].defaults)
        self.rule = None if method == ABSENT_RULE else load_rule(method)

    def _resolve(self, given: dict[str, Any], settings: dict[str, Any], env: Any) -> dict[str, Any]:
        """Build each part's settings, and return SB3's arguments. None means the default."""
        settings = {name: value for name, value in settings.items() if value is not None}
        known = self.setting_names() | given.keys()
        arguments.check_settings(settings, self.setting_names(self.method), known, self.method)
        images = env is not None and has_images(env.observation_space)
        defaults = self.DEFAULTS["images" if images else "vectors"]
        values = (
            defaults | {"clip_rewards": env is not None and is_atari(env)} | self.recipe.defaults
        )
        if env is not None and isinstance(env.observation_space, spaces.Discrete):
            values["min_skill"] = (
                0.0  # numbered states share nothing, so no answer predicts another
            )
        if given["learning_rate"] is not None:  # a rate that is given is meant as it stands
            values["rate_boost"] = 1.0
        values |= {name: given[name] for name in defaults if given[name] is not None} | settings
        kinds = self._setting_kinds(self.recipe)
        self._settings: dict[Any, Any] = {k: k.from_values(values, images=images) for k in kinds}
        self.own_settings = self._settings[self.OWN_SETTINGS]
        self.imitation_settings = self._settings.get(
            self.IMITATION_SETTINGS, self.IMITATION_SETTINGS()
        )
        return {name: values[name] for name in defaults}

    @classmethod
    def _setting_kinds(cls, recipe: Method) -> list[type[Settings]]:
        return [
            cls.OWN_SETTINGS,
            *recipe.settings,
            *[cls.IMITATION_SETTINGS] * bool(recipe.imitation),
        ]

    def _policy_class(self, policy: Any) -> Any:
        stock = next(base for base in type(self).__mro__ if base.__module__.startswith("stable_b"))
        aliases: dict[str, type] = stock.policy_aliases  # type: ignore[attr-defined]
        if policy in (*aliases, *aliases.values()):
            return self.POLICY
        if isinstance(policy, str):
            raise unknown("policy", policy, aliases)
        if not (isinstance(policy, type) and issubclass(policy, self.POLICY)):
            raise InputError(
                f"{policy} must subclass {self.POLICY.__module__}.{self.POLICY.__name__}"
            )
        return policy

    def _network_arguments(self) -> dict[str, Any]:
        raise NotImplementedError

    def _make_update(self, normalize: Any) -> Any:
        raise NotImplementedError


def _as_it_is(obs: Obs) -> Obs:
    return obs


def _transposed_keys(env: VecEnv) -> list[str]:
    """The images whose axes SB3 has moved, which an exported student takes as they first were."""
    layers = [layer for layer in vec_layers(env) if isinstance(layer, VecTransposeImage)]
    before = leaves(layers[0].venv.observation_space) if layers else {}
    return [key for key, part in before.items() if part != leaves(layers[0].observation_space)[key]]
