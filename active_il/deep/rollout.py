"""The training loop: act, step the environments while updating, store."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from active_il.deep import schedules
from active_il.deep.chooser import Choice
from active_il.deep.replay import Step
from active_il.envs.make import read_masks
from active_il.envs.observations import Obs, leaves, map_obs, take
from active_il.errors import InputError

if TYPE_CHECKING:
    from active_il.deep.query_dqn import QueryDQN


def run_until(
    model: QueryDQN, total: int, callback: BaseCallback, log_interval: int | None
) -> None:
    """Step until `total`, or until a callback says stop. Its last step is stored either way."""
    env = model.env
    assert env is not None
    masks = read_masks(env) if env.has_attr("action_masks") else None
    going, in_rollout = True, False
    while going and model.num_timesteps < total:
        if not in_rollout:
            callback.on_rollout_start()
        obs = model.raw_obs
        choice = model.chooser.choose(obs, masks, schedules.epsilon(model))
        actions = choice.actions + model.q_net.action_space.start
        env.step_async(actions)
        _pay_updates(model)  # a native or subprocess environment is stepping meanwhile
        new_obs, rewards, dones, infos = env.step_wait()
        model.num_timesteps += env.num_envs
        masks = None if masks is None else read_masks(env)
        _store(model, obs, choice, new_obs, rewards, dones, infos, masks)
        finished = int(dones.sum())
        model._episode_num += finished
        if finished:
            model._update_info_buffer(infos, dones)
        model._update_current_progress_remaining(model.num_timesteps, model._total_timesteps)
        model._on_step()
        in_rollout = not schedules.owe_updates(model, finished)
        callback.update_locals(locals() | {"self": model, "buffer_actions": choice.actions})
        going = callback.on_step()
        if finished and log_interval and model._episode_num % log_interval < finished:
            model.dump_logs()
        if not in_rollout:
            callback.on_rollout_end()
    if going:  # otherwise the caller keeps exactly the weights that it stopped for
        _pay_updates(model)


def _pay_updates(model: QueryDQN) -> None:
    if owed := model.counters.updates_owed:
        pretraining = model.recipe.warm_start and not model.n_updates
        model.counters.updates_owed = 0
        model.train(owed + pretraining * model.extras.pretrain_updates, model.batch_size)


def _store(
    model: QueryDQN,
    obs: Obs,
    choice: Choice,
    new_obs: Obs,
    rewards: np.ndarray,
    dones: np.ndarray,
    infos: list[dict[str, Any]],
    masks: np.ndarray | None,
) -> None:
    normalizer = model.get_vec_normalize_env()
    model._last_obs, model._last_episode_starts = new_obs, dones
    if normalizer is not None:
        model._last_original_obs = normalizer.get_original_obs()
        rewards = normalizer.get_original_reward()
    next_obs, terminated = model.raw_obs, dones.copy()
    if dones.any():
        next_obs = map_obs(np.copy, next_obs)
        for i in dones.nonzero()[0].tolist():
            terminated[i] = not infos[i].get("TimeLimit.truncated", False)
            if (last := infos[i].get("terminal_observation")) is not None:
                last = last if normalizer is None else normalizer.unnormalize_obs(last)
                for key, array in leaves(next_obs).items():
                    array[i] = leaves(last)[key]
    for answer in choice.followed:
        i = answer.env
        ending = terminated[i], dones[i] and not terminated[i]
        model.panel.record_outcome(answer, float(rewards[i]), *ending, take(next_obs, i))
    if "life_lost" in infos[0]:  # nothing is bootstrapped across a lost life
        terminated |= [info["life_lost"] for info in infos]
    next_masks = None if masks is None else masks & ~dones[:, None]
    rewards = learning_rewards(model, rewards)
    acted = choice.actions, choice.teachers, choice.continued
    model.replay.add(Step(obs, *acted, rewards, next_obs, terminated, dones, next_masks))
    model.chooser.end_step(choice.teachers, dones)


def learning_rewards(model: QueryDQN, rewards: np.ndarray) -> np.ndarray:
    """Clip rewards if asked to, and keep the network's unit at the largest one seen."""
    largest = float(np.abs(rewards).max())
    if not np.isfinite(largest):
        raise InputError(f"the environment gave the reward {largest}; rewards must be finite")
    if model.extras.clip_rewards:
        return np.sign(rewards)
    if model.extras.scale_rewards and largest > model.counters.largest_reward:
        model.counters.largest_reward = largest
        for network in model.policy.networks:
            network.unit = largest
    return rewards


def replay_advice(model: QueryDQN) -> None:
    """Put the recorded transitions of earlier advice in the replay, dealt across its lanes."""
    log, lanes = model.panel.log, model.n_envs
    steps = [(a, a.outcome) for episode in log.episodes() for a in episode if a.outcome]
    rows = len(steps) // lanes
    masked = model.env is not None and model.env.has_attr("action_masks")
    for row in range(rows):
        answers, outcomes = zip(*steps[row::rows][:lanes], strict=True)
        obs, next_obs = (
            log.from_rows(log.unpack_bytes([item.packed_obs for item in items]))
            for items in (answers, outcomes)
        )
        terminated = np.array([outcome.terminated for outcome in outcomes])
        step = Step(
            obs,
            np.array([answer.action for answer in answers]),
            np.full(lanes, -1),
            np.zeros(lanes, bool),
            learning_rewards(model, np.array([outcome.reward for outcome in outcomes])),
            next_obs,
            terminated,
            terminated | [outcome.truncated for outcome in outcomes],
            np.zeros((lanes, model.q_net.n_actions), bool) if masked else None,
        )
        model.replay.add(step)
    model.replay.cut()
