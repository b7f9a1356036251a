"""QueryDQN: a DQN that learns when to pay for a teacher's action."""

import os
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from stable_baselines3.common.utils import update_learning_rate
from stable_baselines3.dqn.policies import DQNPolicy

from active_il.asking.view import View
from active_il.deep import methods, settings, td
from active_il.deep.dqn_update import DQNUpdate
from active_il.deep.saving import SavingLearner
from active_il.envs.masks import as_masks, masks_of_evaluation
from active_il.envs.observations import Obs
from active_il.imitation.losses import ImitationSettings
from active_il.maths.choice import best_allowed, random_allowed
from active_il.networks.optimizer import load_optimizer
from active_il.networks.policy import QueryPolicy
from active_il.networks.q_network import OptionNetwork
from active_il.networks.stored import load_weights, to_state_dict


class QueryDQN(SavingLearner, DQN):
    """SB3's DQN with one query option for each teacher.

    It takes DQN's arguments. Those left as None get the defaults for images or for vectors, and
    `train_freq` counts steps over all environments. docs/query-dqn.md lists the other settings.

    :param teachers: paths, bundled names, SB3 models, functions, classes or `Teacher`s
    :param query_cost: the price of a query, in reward, for teachers without their own (0.01)
    :param query_budget: the most queries over the model's life, across saves and loads
    :param method: `query`, `query-paper`, `dqn`, one of the baselines, or an `AskRule`
    :param advice: earlier advice to start from at no cost: run folders, logs, models or `minari:ID`
    :param advice_log: a file that each answer is written to as it arrives
    """

    NAME, METHODS, ACTIONS, POLICY = "QueryDQN", methods.METHODS, spaces.Discrete, QueryPolicy
    OWN_SETTINGS, IMITATION_SETTINGS = settings.DQNSettings, ImitationSettings
    DEFAULTS: ClassVar = {"images": settings.IMAGES, "vectors": settings.VECTORS}
    policy_aliases: ClassVar = dict.fromkeys(DQN.policy_aliases, QueryPolicy)
    _more_progress = ("exploration_rate",)
    policy: QueryPolicy
    q_net: OptionNetwork
    q_net_target: OptionNetwork
    action_space: spaces.Discrete

    def __init__(
        self,
        policy: str | type[DQNPolicy],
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
        query_cost: float | None = None,
        query_budget: int | None = None,
        method: Any = "query",
        advice: Any = (),
        advice_log: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        self._construct(
            {k: v for k, v in locals().items() if k not in ("self", "settings")}, settings
        )

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        own, policy = self.own_settings, self.policy
        self._calibrate()
        # Imitation bears longer steps than the TD loss alone.
        boost = 1 if own.rate_boost == 1 else 1 + (own.rate_boost - 1) * self.guidance
        update_learning_rate(
            policy.optimizer, boost * self.lr_schedule(self._current_progress_remaining)
        )
        weights = self._answer_weights() * bool(self.imitation_settings.imitation_weight)
        sizes = gradient_steps, batch_size, self.max_grad_norm
        self.update.run(*sizes, self.replay, self.options(), self.answers, weights)
        self._n_updates += gradient_steps
        if policy.q_net_average is not None:
            span = min(own.averaging, self._n_updates / 3)  # forget the start soon
            policy.q_net_average.follow(self.q_net, min(gradient_steps / span, 1.0))

    def options(self) -> td.Options:
        teachers = self.pool.teachers
        return td.Options(
            np.array([teacher.cost / self.policy.reward_scale for teacher in teachers]),
            np.array([teacher.terms.termination for teacher in teachers]),
            np.array([self.pool.remaining(index) > 0 for index in range(len(teachers))], bool),
            bootstrapped=self.recipe.options == "paper",
        )

    def predict(
        self,
        observation: Obs,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Primitive actions only: no teacher is ever called. Greedy unless told otherwise."""
        action_masks = masks_of_evaluation() if action_masks is None else action_masks
        values, batched = self.policy.values_for(observation)
        masks = None if action_masks is None else as_masks(action_masks, *values.shape)
        actions = best_allowed(values, masks)
        if not deterministic:
            # Not from the learner's generator: predicting must not change a seeded run.
            rng = self.action_space.np_random
            random = random_allowed(rng, values.shape, masks)
            actions = np.where(rng.random(len(actions)) < self.exploration_rate, random, actions)
        actions = actions + self.action_space.start
        return (actions if batched else actions.squeeze(axis=0)), state

    def dump_logs(self) -> None:
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
        super().dump_logs()

    def _propose(self, masks: np.ndarray | None) -> tuple[View | None, np.ndarray]:
        shape = self.n_envs, self.q_net.n_actions
        exploring = self.rng.random(self.n_envs) < (
            1.0 if self._warming_up else self.exploration_rate
        )
        view, actions, needed = None, np.zeros(self.n_envs, np.int64), self.asker.needs_view
        if needed or not exploring.all():
            outputs, features = self.policy.look(self._last_obs)
            values = outputs[:, : shape[1]]
            actions = best_allowed(values, masks)
        if needed:
            if masks is not None:
                worst = np.where(masks, values, np.inf).min(axis=1, keepdims=True)
                values = np.where(masks, values, worst)
            seen = {"values": values, "option_values": outputs[:, shape[1] :], "features": features}
            view = self._view(**seen, actions=actions.copy(), masks=masks, exploring=exploring)
        if exploring.any():
            actions[exploring] = random_allowed(self.rng, shape, masks)[exploring]
        return view, actions

    def _on_step(self) -> None:
        if syncs := self.counters.syncs_due(self.n_envs, self.target_update_interval):
            self.q_net_target.follow(self.q_net, 1 - (1 - self.tau) ** syncs)
        self._update_exploration()

    def _start_schedules(self, total: int, *, restart: bool) -> None:
        if restart or self.counters.exploration_steps is None:
            fraction = self.exploration_fraction
            span = self.own_settings.exploration_steps if fraction is None else fraction * total
            self.counters.exploration_steps = span
        self._update_exploration()

    def _update_exploration(self) -> None:
        """SB3's linear schedule. It waits while the student imitates, and a trial needs none."""
        span, final = self.counters.exploration_steps, self.exploration_final_eps
        weights = self.asker.weights
        left = max(1 - min(self.num_timesteps, weights.steps_alone) / span, 0.0) if span else 0.0
        if left and (weights.on_trial or self.guidance):
            left = 0.0
        self.exploration_rate = final + left * (self.exploration_initial_eps - final)

    def _network_arguments(self) -> dict[str, Any]:
        own = self.own_settings
        anchored = self.recipe.options != "paper"
        return {
            "anchored": anchored,
            "averaged": own.averaging > 0,
            "scaled": own.scale_rewards,
            "keeps_best": own.keep_best,
        }

    def _make_update(self, normalize: Any) -> DQNUpdate:
        parts = self.recipe, self.own_settings, self.imitation_settings, self.rng, normalize
        return DQNUpdate(self.policy, *parts)

    def _training_state(self) -> dict[str, Any]:
        parts: dict[str, Any] = {"target": self.q_net_target, "optimizer": self.policy.optimizer}
        if self.policy.player is not self.q_net:
            parts["online"] = self.q_net
        return {name: part.state_dict() for name, part in parts.items()}

    def _restore_networks(self, state: dict[str, Any], renumbering: list[int]) -> None:
        """A new teacher's option starts afresh, and with another number of them the optimiser."""
        training = state.get("training", {})
        same_kind = state["head"]["anchored"] == self.policy.head["anchored"]
        for network in self.policy.networks:
            role = {self.q_net: "online", self.q_net_target: "target"}.get(network)
            weights = to_state_dict(training.get(role, state["weights"]))
            scale = float(weights.pop("reward_scale", state.get("unit", 1.0)))  # version 1: unit
            load_weights(network, weights, renumbering if same_kind else [])
            network.reward_scale.fill_(scale)
        if training and state["head"]["n_options"] == self.policy.head["n_options"]:
            load_optimizer(self.policy.optimizer, to_state_dict(training["optimizer"]))
