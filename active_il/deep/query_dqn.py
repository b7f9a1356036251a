"""QueryDQN: a DQN that learns when to pay for a teacher's action."""

import os
import warnings
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.dqn import policies as sb3_policies

from active_il.deep import rollout, saving, schedules, settings
from active_il.deep.chooser import Chooser
from active_il.deep.memory import AdviceMemory
from active_il.deep.methods import METHODS
from active_il.deep.replay import OptionReplay
from active_il.deep.update import run_updates
from active_il.envs.make import check_spaces, make_env, stack_depth
from active_il.envs.observations import Obs, from_leaves, leaves
from active_il.envs.tasks import get_task
from active_il.errors import InputError, check_number, unknown
from active_il.maths.choice import random_allowed
from active_il.networks.policy import QueryPolicy, has_fast_bfloat16
from active_il.networks.q_network import OptionNetwork
from active_il.networks.runtime import check_device, tuned_for
from active_il.networks.stored import private_torch_seed
from active_il.storage.archive import Source
from active_il.teachers.advice import AdviceLog
from active_il.teachers.panel import Panel
from active_il.teachers.seating import make_seats, read_advice
from active_il.teachers.teacher import DEFAULT_COST


class QueryDQN(DQN):
    """SB3's DQN with one query option for each teacher.

    It takes DQN's arguments. Those left as None get the defaults for images or for vectors, and
    `train_freq` counts steps over all environments. docs/query-dqn.md lists the `extras`.

    :param teachers: paths, bundled names, SB3 models, functions of one observation, or `Teacher`s
    :param query_cost: the price of an advised action, in reward, for teachers without their own
    :param query_budget: the most queries over the model's life, across saves and loads
    :param method: `query`, `query-paper`, `dqn`, or one of the baselines
    :param advice: earlier advice to start from at no cost: run folders, logs or `minari:ID`
    :param advice_log: a file that each answer is written to as it arrives
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = dict.fromkeys(
        DQN.policy_aliases, QueryPolicy
    )
    policy: QueryPolicy
    policy_class: type[QueryPolicy]
    q_net: OptionNetwork
    q_net_target: OptionNetwork
    action_space: spaces.Discrete

    def __init__(
        self,
        policy: str | type[sb3_policies.DQNPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        buffer_size: int | None = None,
        learning_starts: int | None = None,
        batch_size: int | None = None,
        tau: float | None = None,
        gamma: float | None = None,
        train_freq: int | tuple[int, str] | None = None,
        gradient_steps: int | None = None,
        replay_buffer_class: None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int | None = None,
        target_update_interval: int | None = None,
        exploration_fraction: float | None = None,
        exploration_initial_eps: float | None = None,
        exploration_final_eps: float | None = None,
        max_grad_norm: float | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
        *,
        teachers: Any = (),
        query_cost: float = DEFAULT_COST,
        query_budget: int | None = None,
        method: str = "query",
        advice: Any = (),
        advice_log: str | os.PathLike[str] | None = None,
        **extras: Any,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in settings.SB3_NAMES}
        if method not in METHODS:
            raise unknown("method", method, METHODS)
        if replay_buffer_class is not None:
            raise InputError("QueryDQN needs its own replay buffer; leave replay_buffer_class out")
        check_number("query_cost", query_cost)
        check_device(device)
        if exploration_fraction is not None:
            check_number("exploration_fraction", exploration_fraction)
        self.method, self.recipe, self.query_cost = method, METHODS[method], query_cost
        wrapped = None if env is None else self._wrap_env(env, verbose)
        defaults = settings.defaults_for(wrapped) | self.recipe.defaults
        arguments, self.extras = settings.resolve(given | extras, defaults)
        super().__init__(
            _policy_class(policy),
            wrapped,  # type: ignore[arg-type]
            **arguments,
            exploration_fraction=exploration_fraction,  # type: ignore[arg-type]
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=dict(policy_kwargs or {}),
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=False,
        )
        self.counters = schedules.Counters()
        self.rng = np.random.default_rng(seed)
        self._td_errors: torch.Tensor | None = None
        if self.env is None or not _init_setup_model:
            return
        seats = make_seats(
            teachers if method != "dqn" else (), self.env, query_cost, seed, str(self.device)
        )
        earlier = read_advice(advice)
        if self.recipe.warm_start and seats and query_budget is None:
            raise InputError(f"{method} records until its budget is spent; give a query_budget")
        log = AdviceLog(self.observation_space, self.action_space, advice_log)
        self.panel = Panel(seats, query_budget, log)
        for name, source in earlier:
            self.panel.inherit(source, name)
        self.set_random_seed(seed)
        try:
            self._setup_model()
        except (TypeError, AssertionError) as error:
            raise InputError(f"policy_kwargs do not fit this environment: {error}") from error
        self.replay.cut()  # a buffer that cannot fit is refused now

    @staticmethod
    def _wrap_env(env: GymEnv | str, verbose: int = 0, monitor_wrapper: bool = True) -> Any:
        if isinstance(env, str):
            env = make_env(env, get_task(env).n_envs)
        check_spaces(env)
        return BaseAlgorithm._wrap_env(env, verbose, monitor_wrapper)

    def _setup_model(self) -> None:
        self._setup_lr_schedule()
        self._convert_train_freq()
        options = self.recipe.options
        head: dict[str, Any] = {
            "n_options": len(self.panel.seats) * bool(options),
            "anchored": options != "paper",
            "averaged": self.extras.averaging > 0,
        }
        with private_torch_seed(int(self.rng.integers(2**31))):
            spaces_and_rate = self.observation_space, self.action_space, self.lr_schedule
            network = head | self.policy_kwargs
            self.policy = self.policy_class(*spaces_and_rate, **network).to(self.device)
        self.policy.set_training_mode(False)
        self._create_aliases()
        self.memory = AdviceMemory(self.panel)
        self.memory.catch_up()
        self.half = self.extras.bfloat16 and self.device.type == "cpu" and has_fast_bfloat16()

    @property
    def n_queries(self) -> int:
        """Every teacher call so far."""
        return self.panel.n_queries

    @property
    def total_query_cost(self) -> float:
        return self.panel.total_cost

    @property
    def query_budget(self) -> int | None:
        return self.panel.budget

    @query_budget.setter
    def query_budget(self, budget: int | None) -> None:
        self.panel.budget = budget

    @property
    def n_updates(self) -> int:
        return self._n_updates

    @property
    def n_episodes(self) -> int:
        return self._episode_num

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
            )
        return self.replay_buffer  # type: ignore[return-value]

    @property
    def can_ask(self) -> bool:
        return self.panel.remaining > 0 and any(seat.advisor for seat in self.panel.seats)

    @property
    def current_obs(self) -> Obs:
        return self._last_obs

    @property
    def raw_obs(self) -> Obs:
        """The present observation without VecNormalize's scaling."""
        normalizer = self._vec_normalize_env
        if normalizer is None or not normalizer.norm_obs:
            return self._last_obs
        # Only the scaled parts: images may have been transposed since.
        original = leaves(self._last_original_obs)
        scaled = {key: original[key] for key in leaves(normalizer.obs_rms)}
        return from_leaves(leaves(self._last_obs) | scaled)

    @property
    def episode_starts(self) -> np.ndarray:
        assert self._last_episode_starts is not None
        return self._last_episode_starts

    def normalized(self, obs: Obs) -> Obs:
        return (
            obs if self._vec_normalize_env is None else self._vec_normalize_env.normalize_obs(obs)
        )

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str = "QueryDQN",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        check_number("total_timesteps", total_timesteps)
        replay, counters = self.replay, self.counters
        self.memory.catch_up()
        if not (self.recipe.reinforce or self.can_ask or self.memory.size):
            raise InputError(f"{self.method} learns only by imitation; give a teacher or advice")
        if reset_num_timesteps or self._last_obs is None or not hasattr(self, "chooser"):
            replay.cut()
            self.chooser = Chooser(self)
        total, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        if reset_num_timesteps or counters.exploration_steps is None:
            fraction = self.exploration_fraction
            span = self.extras.exploration_steps if fraction is None else fraction * total
            counters.exploration_steps = span
        self._update_current_progress_remaining(self.num_timesteps, max(total, 1))
        self.exploration_rate = schedules.exploration_rate(self)
        if self.recipe.warm_start and not replay.size() and not self._n_updates:
            rollout.replay_advice(self)
        callback.on_training_start(locals(), globals())
        with tuned_for(self.q_net):
            rollout.run_until(self, total, callback, log_interval)
        callback.on_training_end()
        self.panel.log.sync()
        if not self._n_updates:
            warnings.warn(
                f"{self.num_timesteps:,} steps were too few to reach the first update "
                f"(learning_starts={self.learning_starts:,}), so the network is untrained",
                stacklevel=2,
            )
        return self

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        self._td_errors = run_updates(self, gradient_steps, batch_size)
        self._n_updates += gradient_steps

    def _on_step(self) -> None:
        schedules.sync_target(self)
        self.exploration_rate = schedules.exploration_rate(self)

    def dump_logs(self) -> None:
        record = self.logger.record
        record("rollout/exploration_rate", self.exploration_rate)
        if (errors := self._td_errors) is not None:
            loss = torch.nn.functional.smooth_l1_loss(errors, 0 * errors, reduction="sum")
            record("train/loss", loss.item() / len(errors))
            record("train/learning_rate", self.policy.optimizer.param_groups[0]["lr"])
            record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.panel.record(record, self.num_timesteps)
        for seat, trust in zip(self.panel.seats, self.memory.trust, strict=False):
            record(f"teacher/trust/{seat.name}", trust, exclude="stdout")
        super().dump_logs()

    def predict(
        self,
        observation: Obs,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Primitive actions only: no teacher is ever called. Greedy unless told otherwise."""
        masks = None if action_masks is None else np.asarray(action_masks, bool)
        actions, batched = self.policy.greedy(observation, masks)
        if not deterministic:
            # Not from the learner's generator: predicting must not change a seeded run.
            rng = self.action_space.np_random
            random = random_allowed(rng, (len(actions), self.q_net.n_actions), masks)
            exploring = rng.random(len(actions)) < self.exploration_rate
            actions = np.where(exploring, random + self.action_space.start, actions)
        return (actions if batched else actions.squeeze(axis=0)), state

    def save(
        self,
        path: Source,  # type: ignore[override]
        exclude: Iterable[str] | None = None,
        include: Iterable[str] | None = None,
    ) -> None:
        """Write the model and its advice, atomically and without pickle. Teachers are not saved.

        `exclude` takes "advice" and "training" (optimiser and target network); `include` takes
        "replay_buffer".
        """
        saving.save(self, path, set(exclude or ()), set(include or ()))

    def checkpoint_state(self) -> dict[str, Any]:
        """All that a run needs to carry on, beside its advice log."""
        return saving.model_state(self, {"advice"}, {"replay_buffer"})

    @classmethod
    def load(  # type: ignore[override]
        cls,
        path: Source,
        env: GymEnv | str | None = None,
        device: torch.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Read a saved model. Pass `env` and `teachers` to train on; other arguments override."""
        return saving.load(cls, path, env, device, (custom_objects or {}) | kwargs)

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: torch.device | str = "auto"
    ) -> None:
        if not isinstance(load_path_or_dict, dict):
            other = self.load(load_path_or_dict, device=device, policy_kwargs=self.policy_kwargs)
            load_path_or_dict = other.get_parameters()
        super().set_parameters(load_path_or_dict, exact_match, device)

    def save_replay_buffer(self, path: Source) -> None:  # type: ignore[override]
        saving.save_replay(self, path)

    def load_replay_buffer(self, path: Source, truncate_last_traj: bool = True) -> None:  # type: ignore[override]
        saving.load_replay(self, path)


def _policy_class(policy: str | type[BasePolicy]) -> Any:
    if policy in (*DQN.policy_aliases, *DQN.policy_aliases.values()):
        return QueryPolicy
    if isinstance(policy, str):
        raise unknown("policy", policy, DQN.policy_aliases)
    if not issubclass(policy, QueryPolicy):
        raise InputError(f"{policy.__name__} must subclass active_il.networks.policy.QueryPolicy")
    return policy
