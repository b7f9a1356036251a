"""QuerySAC: a soft actor-critic that learns when to pay for a teacher's action."""

import math
import os
import re
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import SAC
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from stable_baselines3.common.utils import update_learning_rate
from stable_baselines3.sac.policies import SACPolicy

from active_il.asking.view import View
from active_il.deep import methods, sac_settings
from active_il.deep.sac_update import SACUpdate, Temperature
from active_il.deep.saving import SavingLearner
from active_il.envs.observations import Obs
from active_il.errors import InputError, as_list, check_number
from active_il.networks.optimizer import load_optimizer
from active_il.networks.sac_policy import QuerySACPolicy
from active_il.networks.stored import load_weights, to_state_dict

METHODS = {name: methods.METHODS[name] for name in ("query", "early", "random", "dagger")}
# A continuous action takes more answers to copy, and its copy goes on improving for longer.
METHODS["query"] = replace(METHODS["query"], defaults={"query_rate": 0.2, "plateau": 0.1})
METHODS["sac"] = methods.METHODS["dqn"]
GUIDED_ENTROPY = 2.0  # taken off the target entropy of each action's dimension


class QuerySAC(SavingLearner, SAC):
    """SB3's SAC with one query option for each teacher.

    It takes SAC's arguments, and the same ones about teachers as `QueryDQN`. Those left as None
    get their defaults; docs/continuous-control.md lists them.

    :param method: `query`, `sac`, `early`, `random`, `dagger`, or an `AskRule`
    """

    NAME, METHODS, ACTIONS, POLICY = "QuerySAC", METHODS, spaces.Box, QuerySACPolicy
    OWN_SETTINGS, IMITATION_SETTINGS = sac_settings.SACSettings, sac_settings.CloningSettings
    DEFAULTS: ClassVar = {"images": sac_settings.IMAGES, "vectors": sac_settings.VECTORS}
    policy_aliases: ClassVar = dict.fromkeys(SAC.policy_aliases, QuerySACPolicy)
    policy: QuerySACPolicy

    def __init__(
        self,
        policy: str | type[SACPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        buffer_size: int | None = None,
        learning_starts: int | None = None,
        batch_size: int | None = None,
        tau: float | None = None,
        gamma: float | None = None,
        train_freq: int | tuple[int, str] | None = None,
        gradient_steps: int | None = None,
        action_noise: None = None,
        replay_buffer_class: None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int | None = None,
        ent_coef: str | float | None = None,
        target_update_interval: int | None = None,
        target_entropy: str | float | None = None,
        use_sde: bool | None = None,
        sde_sample_freq: int | None = None,
        use_sde_at_warmup: bool | None = None,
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
        given = {k: v for k, v in locals().items() if k not in ("self", "settings")}
        if action_noise is not None:
            raise InputError("QuerySAC explores by its policy's own noise; leave action_noise out")
        if method == "sac" or not (as_list(teachers) or as_list(advice)):
            given |= {k: v for k, v in sac_settings.UNGUIDED.items() if given[k] is None}
        self._construct(given, settings)

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        policy, averaging = self.policy, self.own_settings.averaging
        self._calibrate()
        rate = self.lr_schedule(self._current_progress_remaining)
        for optimizer in self.update.optimizers.values():
            update_learning_rate(optimizer, rate)
        prices = np.array([teacher.cost / policy.reward_scale for teacher in self.pool.teachers])
        weights = self._answer_weights() * bool(self.imitation_settings.imitation_weight)
        if self.target_entropy == "auto":
            # While there are answers to imitate, noise only carries the student away from them.
            size = math.prod(self.action_space.shape or ())
            self._temperature.entropy = -size * (1 + GUIDED_ENTROPY * self.guidance)
        if policy.has_modes:
            policy.set_training_mode(True)
        for _ in range(gradient_steps):
            tau = self.tau * ((self._n_updates + 1) % self.target_update_interval == 0)
            self.update.step(batch_size, tau, self.replay, prices, self.answers, weights)
            self._n_updates += 1
        if policy.has_modes:
            policy.set_training_mode(False)
        if policy.actor_average is not None:
            span = min(averaging, self._n_updates / 3)  # forget the start soon
            policy.actor_average.follow(policy.actor, min(gradient_steps / span, 1.0))

    def predict(
        self,
        observation: Obs,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """No teacher is ever called. Deterministic unless told otherwise."""
        return self.policy.predict(observation, state, episode_start, deterministic)

    def dump_logs(self) -> None:
        self.logger.record("train/ent_coef", self._temperature.log_value.exp().item())
        super().dump_logs()

    def _propose(self, masks: None) -> tuple[View | None, np.ndarray]:  # type: ignore[override]
        actor, obs, view = self.policy.acting, self._last_obs, None
        at_random = self._warming_up and not self.use_sde_at_warmup
        noise = self.update.noise(self.n_envs)
        drawing = self.recipe.reinforce and not at_random
        if drawing and self.use_sde and self._new_noise_due():
            actor.reset_noise(self.n_envs)
        modes, features, leads, *drawn = actor.act(obs, noise if drawing else None)
        if self.asker.needs_view:
            values = self.policy.critic.judge(obs, modes)
            view = self._view(
                values=values,
                option_values=values.max(axis=1, keepdims=True) + leads,
                features=features,
                actions=modes.copy(),
                masks=None,
                exploring=np.full(self.n_envs, at_random),
            )
        if at_random:
            return view, self.rng.uniform(-1, 1, noise.shape).astype(np.float32)
        return view, drawn[0] if drawing else modes

    def _new_noise_due(self) -> bool:
        """As in SB3: after each round of updates, and every `sde_sample_freq` steps."""
        step, every = self.num_timesteps // self.n_envs, self.sde_sample_freq
        return self.counters.ticks < self.n_envs or (every > 0 and step % every == 0)

    def _network_arguments(self) -> dict[str, Any]:
        own = self.own_settings
        return {
            "averaged": own.averaging > 0,
            "scaled": own.scale_rewards,
            "keeps_best": own.keep_best,
        }

    def _create_aliases(self) -> None:
        super()._create_aliases()
        self._temperature = self._new_temperature()
        self.ent_coef_optimizer = self._temperature.optimizer
        self.log_ent_coef = self._temperature.log_value

    def _new_temperature(self) -> Temperature:
        learned = re.fullmatch(r"auto(?:_(\d*\.?\d+(?:e-?\d+)?))?", str(self.ent_coef))
        value = float(learned[1] or 1) if learned else self.ent_coef
        check_number('ent_coef, unless it is "auto" or "auto_FIRST",', value)
        entropy = self.target_entropy
        entropy = -math.prod(self.action_space.shape or ()) if entropy == "auto" else entropy
        check_number('target_entropy, unless it is "auto",', entropy, -math.inf)
        log_value = (
            torch.full((1,), float(value), device=self.device).log().requires_grad_(bool(learned))
        )
        optimizer = learned and torch.optim.Adam([log_value], self.lr_schedule(1), fused=True)
        return Temperature(log_value, float(entropy), optimizer)

    def _make_update(self, normalize: Any) -> SACUpdate:
        parts = self._temperature, self.recipe, self.imitation_settings, self.rng, normalize
        return SACUpdate(self.policy, *parts)

    def _training_state(self) -> dict[str, Any]:
        networks = {name: getattr(self, name) for name in ("actor", "critic", "critic_target")}
        state = {name: network.state_dict() for name, network in networks.items()}
        optimizers = {name: each.state_dict() for name, each in self.update.optimizers.items()}
        return state | {"optimizers": optimizers, "log_ent_coef": self.log_ent_coef}

    def _restore_networks(self, state: dict[str, Any], renumbering: list[int]) -> None:
        """A new teacher's option starts afresh, and with another number of them the optimisers."""
        policy, training = self.policy, to_state_dict(state.get("training", {}))
        load_weights(policy.acting, to_state_dict(state["weights"]), renumbering)
        load_weights(policy.actor, training.get("actor") or policy.acting.state_dict(), renumbering)
        if not training:
            self.counters.largest_reward = 0.0
            return
        for name in ("critic", "critic_target"):
            getattr(policy, name).load_state_dict(training[name])
        if self.ent_coef_optimizer is not None:
            self._temperature.log_value.data.copy_(training["log_ent_coef"])
        for name, optimizer in self.update.optimizers.items():
            if name in training["optimizers"] and state["head"] == policy.head:
                load_optimizer(optimizer, training["optimizers"][name])
