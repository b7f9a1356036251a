"""The training loop that QueryDQN and QuerySAC share: look, ask, step, store and update."""

import warnings
from typing import Any, Self

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.vec_env import DummyVecEnv

from active_il.advice.ledger import Ledger
from active_il.asking.asker import Choice
from active_il.asking.clone import PretrainingSettings
from active_il.asking.view import View
from active_il.deep.demonstrations import replay_advice
from active_il.deep.learner import ABSENT_RULE, Learner
from active_il.deep.replay import Step
from active_il.deep.rollout import Rollout, Transition
from active_il.envs.actions import to_env
from active_il.envs.observations import take
from active_il.errors import InputError, check_number
from active_il.imitation.returns import Episode
from active_il.maths.options import NO_TEACHER
from active_il.networks.runtime import tuned_for
from active_il.networks.tensors import to_tensors
from active_il.teachers.statistics import statistics_of
from active_il.teachers.teacher import DEFAULT_COST, Progress

CALIBRATION_ROWS = 128


class TrainingLearner(Learner):
    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        check_number("total_timesteps", total_timesteps)
        self.replay.reserve(total_timesteps)
        assert self.rollout is not None
        if self.statistics and not statistics_of(self.env):
            raise InputError(
                "this model was trained on normalised observations; to train it on, wrap the "
                "environment in its VecNormalize"
            )
        with self.pool.session():
            self._check_ready()
            if reset_num_timesteps and self._last_obs is None:  # a new run, perhaps of a new task
                self.asker.weights.forget_returns()
            fresh = reset_num_timesteps or self._last_obs is None
            name = tb_log_name or type(self).__name__
            total, callback = self._setup_learn(
                total_timesteps, callback, reset_num_timesteps, name, progress_bar
            )
            if fresh:
                self._start(self.rollout)
            self._update_current_progress_remaining(self.num_timesteps, max(total, 1))
            self._start_schedules(total, restart=reset_num_timesteps)
            self.pool.start_rate_at(self.num_timesteps)
            callback.on_training_start(locals(), globals())
            with tuned_for(self.policy.n_trained_weights * self.batch_size):
                self._run_until(total, self.rollout, callback, log_interval)
        self.asker.take_in()
        with self.ledger.naming_recovery():
            callback.on_training_end()
        if not self._n_updates:
            warnings.warn(
                f"{self.num_timesteps:,} steps were too few to reach the first update "
                f"(learning_starts={self.learning_starts:,}), so the network is untrained",
                stacklevel=2,
            )
        return self

    def dump_logs(self) -> None:
        record = self.logger.record
        for name, loss in self.update.losses.items():
            record(f"train/{name}", float(loss))
        if self.update.losses:
            record("train/learning_rate", self.policy.optimizer.param_groups[0]["lr"])
            record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.pool.record(record, self.num_timesteps)
        self.asker.record(record, self.policy.reward_scale)
        super().dump_logs()

    @property
    def guidance(self) -> float:
        """From 0 to 1: the largest weight of any answers that the student imitates."""
        if not (self.recipe.imitation and self.imitation_settings.imitation_weight):
            return 0.0
        return float(self._answer_weights()[self.answers.counts > 0].max(initial=0))

    def _answer_weights(self) -> np.ndarray:
        return self.asker.weights.of(self.answers.identities)

    def _check_ready(self) -> None:
        self.asker.take_in()
        if not (self.recipe.reinforce or self.pool.can_ask or len(self.answers)):
            raise InputError(f"{self.method} learns only by imitation; give a teacher or advice")
        if self.method == ABSENT_RULE and self.rule is None and self.pool.can_ask:
            raise InputError(
                "this model asks by a rule of its user's, and a file never brings code with it; "
                "pass that rule, or another method, to load as method="
            )

    def _start(self, rollout: Rollout) -> None:
        """The environments have just been reset."""
        obs, self._last_obs = self._last_obs, None  # reset them again if this fails
        rollout.start(obs)
        self.asker.turns = {}
        for env in range(self.n_envs):
            self.pool.start_episode(rollout.question(env))
        if self.recipe.warm_start and not self.replay.size() and not self._n_updates:
            replay_advice(self.ledger.log, self.replay, masked=rollout.masks is not None)
        self._last_obs = obs

    def _run_until(
        self, total: int, rollout: Rollout, callback: BaseCallback, log_interval: int | None
    ) -> None:
        """Step until `total`, or until a callback says stop. Its last step is stored either way."""
        env, going, in_rollout = rollout.env, True, False
        # Updating between the choice and the step lets other processes or threads step meanwhile.
        stepping_apart = not (isinstance(env.unwrapped, DummyVecEnv) or self.pool.is_watched)
        overlap = stepping_apart or self.recipe.options == "paper"
        self._follow_rewards()
        while going and self.num_timesteps < total:
            if not overlap:
                self._pay_updates()
            if not in_rollout:
                callback.on_rollout_start()
            view, own = self._propose(rollout.masks)
            choice = self.asker.choose(view, own, self.policy.reward_scale, rollout.question)
            actions, self._last_obs = to_env(choice.actions, self.action_space), None
            env.step_async(actions)
            try:
                self._pay_updates()
            finally:
                new_obs, rewards, dones, infos = env.step_wait()
            step = rollout.advance(new_obs, rewards, dones, infos, choice.teachers != NO_TEACHER)
            self._keep(choice, step, new_obs, dones, infos)
            in_rollout = not self._owe_updates(finished := len(step.episodes))
            for episode in step.episodes:
                self.pool.start_episode(rollout.question(episode.env))
            if self.pool.is_watched:
                self.pool.watch(Progress(self.num_timesteps, dones, actions, self._recent_score()))
            callback.update_locals(locals() | {"buffer_actions": choice.actions})
            going = callback.on_step()
            if finished and log_interval and self._episode_num % log_interval < finished:
                self.dump_logs()
            if not in_rollout:
                callback.on_rollout_end()
        if going:  # otherwise the caller keeps exactly the weights that it stopped for
            self._pay_updates()

    def _keep(
        self, choice: Choice, step: Transition, new_obs: Any, dones: np.ndarray, infos: list[dict]
    ) -> None:
        acted = choice.actions, choice.teachers, choice.continued
        ending = step.next_obs, step.terminated | step.life_lost, dones
        self.replay.store(
            Step(step.obs, *acted, step.rewards, *ending, step.masks, step.next_masks)
        )
        self.num_timesteps += self.n_envs
        self._episode_num += len(step.episodes)
        self._last_obs, self._last_episode_starts = new_obs, dones
        _note_outcomes(self.ledger, choice, step, dones)
        self._follow_rewards()
        self.asker.end_step(choice.teachers, dones)
        if step.episodes:
            self._update_info_buffer(infos, dones)
        for episode in step.episodes:
            self._end_episode(episode)
        self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
        self._on_step()

    def _end_episode(self, episode: Episode) -> None:
        is_best = self.asker.end_episode(episode)
        if (kept := self.policy.kept) is not None:
            if is_best:
                kept.copy_from(self.policy.acting)
            kept.in_use.fill_(self.asker.weights.best.is_ahead)

    def _follow_rewards(self) -> None:
        """Keep the network's reward scale at the largest reward seen."""
        counters, largest = self.counters, self.replay.largest_reward
        if not self.own_settings.scale_rewards or 0 < counters.largest_reward >= largest:
            return
        if largest:
            # The first reward only names the scale. The paper's method lets Q follow the scale.
            keep = bool(
                counters.largest_reward and self._n_updates and self.recipe.options != "paper"
            )
            self.policy.set_reward_scale(largest, keep_values=keep)
            counters.largest_reward = largest
        elif not self._n_updates:  # until then, only a price says what a reward may be
            cost = max((teacher.cost for teacher in self.pool.teachers), default=0)
            self.policy.set_reward_scale(cost / DEFAULT_COST or 1.0)

    def _owe_updates(self, finished: int) -> bool:
        recording = self.recipe.warm_start and self.pool.can_ask
        steps = 0 if recording else min(self.n_envs, self.num_timesteps - self.learning_starts)
        return self.counters.owe_updates(steps, finished, self.train_freq, self.gradient_steps)  # type: ignore[arg-type]

    def _pay_updates(self) -> None:
        if owed := self.counters.updates_owed:
            if self.recipe.warm_start and not self._n_updates:
                owed += self._settings[PretrainingSettings].pretrain_updates
            self.counters.updates_owed = 0
            self.train(owed, self.batch_size)

    def _calibrate(self) -> None:
        """Fit the networks' input scaling to the replay, if that is due."""
        if self.counters.calibration_due(self._n_updates):
            sample = self.update.normalize(self.replay.draw(CALIBRATION_ROWS, self.rng).obs)
            for network in self.policy.networks:
                network.calibrate(to_tensors(sample, self.device))

    @property
    def _warming_up(self) -> bool:
        """Whether to act at random, for want of both updates and advice to imitate."""
        return self.num_timesteps < self.learning_starts and not self.guidance

    def _recent_score(self) -> float | None:
        scores = [episode["r"] for episode in list(self.ep_info_buffer or ())[-10:]]
        return float(np.mean(scores)) if scores else None

    def _view(self, **facts: Any) -> View:
        """:param facts: the fields that come from the network"""
        steps, starts = np.full(self.n_envs, self.num_timesteps), self._last_episode_starts
        if not facts["option_values"].size:
            facts["option_values"] = np.zeros((self.n_envs, 0))
        return View(obs=self._last_obs, step=steps, starts=starts, **facts)  # type: ignore[arg-type]

    def _propose(self, masks: np.ndarray | None) -> tuple[View | None, np.ndarray]:
        """The student's view, if the asker needs one, and what it would do, exploring included."""
        raise NotImplementedError

    def _start_schedules(self, total: int, *, restart: bool) -> None:
        """`learn` is about to run until this step."""


def _note_outcomes(ledger: Ledger, choice: Choice, step: Transition, dones: np.ndarray) -> None:
    for env, answer in choice.followed.items():
        ending = step.terminated[env], dones[env] and not step.terminated[env]
        ledger.log.add_outcome(answer, step.rewards[env], *ending, take(step.next_obs, env))
