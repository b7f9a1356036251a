"""Everything that changes with a run's progress: exploration, imitation, updates and syncs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit

if TYPE_CHECKING:
    from active_il.deep.query_dqn import QueryDQN


@dataclass
class Counters:
    """Where the schedules stand. Saved with the model, so that a restart changes none of them."""

    ticks: int = 0  # steps or episodes towards the next round of updates
    steps_waiting: int = 0
    updates_owed: int = 0
    steps_since_sync: int = 0
    calibrate_at: int = 0  # in updates
    exploration_steps: float | None = None
    largest_reward: float = 0.0


def reliance(model: QueryDQN) -> float:
    """From 0 to 1: how far the student is guided by advice that it trusts."""
    strength, memory = imitation_strength(model), model.memory
    return strength and math.sqrt(strength) * float(memory.trust[memory.counts > 0].max())


def learning_rate(model: QueryDQN) -> float:
    """Imitation bears longer steps than the TD loss alone."""
    rate, boost = model.lr_schedule(model._current_progress_remaining), model.extras.rate_boost
    return rate if boost == 1 else rate * (1 + (boost - 1) * reliance(model))


def exploration_rate(model: QueryDQN) -> float:
    """SB3's linear schedule, scaled down as far as there is trusted advice to follow."""
    span = model.counters.exploration_steps
    left = max(1 - model.num_timesteps / span, 0.0) if span else 0.0
    if left:
        left *= 1 - reliance(model)
    final = model.exploration_final_eps
    return final + left * (model.exploration_initial_eps - final)


def start_afresh(model: QueryDQN) -> None:
    """For a student left with no advice to trust: win back what imitating it has cost."""
    if model.counters.exploration_steps:
        model.counters.exploration_steps += model.num_timesteps
    # Noisy labels gave large gradients, whose memory would shorten Adam's steps for a long time.
    model.policy.optimizer.state.clear()


def epsilon(model: QueryDQN) -> float:
    """The exploration rate, but for a warm-up at random where there is no advice to imitate."""
    guided = model.recipe.imitation and model.memory.size
    warming_up = model.num_timesteps < model.learning_starts and not guided
    return 1.0 if warming_up else model.exploration_rate


def imitation_strength(model: QueryDQN) -> float:
    """From 1 to 0: answers give way as the student's own experience outgrows them."""
    recipe, answers = model.recipe, model.memory.size
    if not (recipe.imitation and answers and model.extras.imitation_weight):
        return 0.0
    if not recipe.reinforce or recipe.warm_start:
        return 1.0
    return min(model.extras.advice_worth * answers / max(model.num_timesteps, 1), 1.0) ** 2


def sync_target(model: QueryDQN) -> None:
    """Count a step of every environment towards the next update of the target network."""
    counters = model.counters
    steps = counters.steps_since_sync + model.n_envs
    syncs, counters.steps_since_sync = divmod(steps, model.target_update_interval)
    if syncs:
        model.q_net_target.follow(model.q_net, 1 - (1 - model.tau) ** syncs)


def owe_updates(model: QueryDQN, finished: int) -> bool:
    """Count `train_freq` over all environments, so that their number does not change the ratio."""
    assert isinstance(model.train_freq, TrainFreq)
    by_step = model.train_freq.unit == TrainFrequencyUnit.STEP
    counters = model.counters
    recording = model.recipe.warm_start and model.can_ask
    learned = 0 if recording else min(model.n_envs, model.num_timesteps - model.learning_starts)
    if learned <= 0:
        return False
    counters.steps_waiting += learned
    counters.ticks += learned if by_step else finished
    rounds, counters.ticks = divmod(counters.ticks, model.train_freq.frequency)
    if rounds:
        asked = model.gradient_steps
        counters.updates_owed += rounds * asked if asked >= 0 else counters.steps_waiting
        counters.steps_waiting = 0
    return rounds > 0
