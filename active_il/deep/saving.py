"""The learners' files. They hold JSON and arrays only, so opening one cannot run code."""

from collections import deque
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, ClassVar, Self

import numpy as np
import torch
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.utils import check_for_correct_spaces, get_system_info

from active_il.advice.members import load_members
from active_il.advice.storing import ADVICE_ARGUMENTS, pool_state, restore_pool, write_model
from active_il.deep import replay
from active_il.deep.learner import ABSENT_RULE
from active_il.deep.schedules import Counters, TabulatedSchedule
from active_il.deep.training import TrainingLearner
from active_il.envs.observations import space_from_data, space_to_data
from active_il.errors import InputError
from active_il.imitation.returns import Best
from active_il.maths.options import NO_TEACHER
from active_il.networks.encodings import upgrade_head
from active_il.networks.stored import (
    load_weights,
    read_model,
    rebuilding,
    resolve_classes,
    to_data,
    to_state_dict,
)
from active_il.storage.archive import Source, read_archive, write_archive
from active_il.teachers.statistics import statistics_of

_PROGRESS = (
    *("num_timesteps", "n_envs", "_n_updates", "_episode_num"),
    *("_total_timesteps", "_current_progress_remaining"),
)
# SB3's users pass these to `load` to get round unpickling. None of them is stored.
_NEVER_STORED = ("lr_schedule", "exploration_schedule", "clip_range")


class SavingLearner(TrainingLearner):
    NAME: ClassVar[str]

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
        exclude, include = ({x} if isinstance(x, str) else set(x or ()) for x in (exclude, include))
        for name in include - {"replay_buffer"}:
            raise InputError(f'save can include only "replay_buffer", not {name!r}')
        state = self._state(training="training" not in exclude, with_replay=bool(include))
        write_model(path, state, self.pool, with_advice="advice" not in exclude)

    def checkpoint_state(self) -> dict[str, Any]:
        """All that a run needs to carry on."""
        return self._state(training=True, with_replay=True) | pool_state(self.pool)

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
        if print_system_info:
            get_system_info()
        if not force_reset:
            raise InputError("a file holds no episode in progress; leave force_reset out")
        given = {
            k: v for k, v in ((custom_objects or {}) | kwargs).items() if k not in _NEVER_STORED
        }
        state = read_model(path, cls.NAME)
        with rebuilding(path):
            about_advice = {name: given.pop(name) for name in ADVICE_ARGUMENTS if name in given}
            model = cls._unbuilt(state, path, env, device, given)
            model._restore(state, path, given, about_advice)
        return model

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: torch.device | str = "auto"
    ) -> None:
        if not isinstance(load_path_or_dict, dict):
            other = self.load(load_path_or_dict, device=device, policy_kwargs=self.policy_kwargs)
            load_path_or_dict = other.get_parameters()
        super().set_parameters(load_path_or_dict, exact_match, device)
        self.counters.largest_reward = self.policy.reward_scale
        self.asker.weights.forget_returns()

    def save_replay_buffer(self, path: Source) -> None:  # type: ignore[override]
        write_archive(path, replay.KIND, replay.VERSION, self.replay.get_state())

    def load_replay_buffer(self, path: Source, truncate_last_traj: bool = True) -> None:  # type: ignore[override]
        state = read_archive(path, replay.KIND, replay.VERSION)
        with rebuilding(path):
            self.replay.set_state(state)
            self.replay.renumber_teachers(self._renumbering or list(range(len(self.pool.teachers))))

    _renumbering: list[int] | None = None  # where the saved model's teachers are in the pool now

    def _state(self, *, training: bool, with_replay: bool) -> dict[str, Any]:
        arguments = self.settings() | {
            **{
                name: getattr(self, name)
                for name in ("tensorboard_log", "verbose", "seed", "method")
            },
            "query_cost": None if self._stated_cost is None else float(self._stated_cost),
            "stats_window_size": self._stats_window_size,
            "replay_buffer_kwargs": self.replay_options,
        }
        if callable(rate := self.learning_rate):
            arguments["learning_rate"] = TabulatedSchedule.of(rate).values
        state = {
            "learner": self.NAME,
            "observation_space": space_to_data(self.observation_space),
            "action_space": space_to_data(self.action_space),
            "policy": to_data({"policy_class": self.policy_class, "kwargs": self.policy_kwargs}),
            "transposed": self.transposed,
            "head": self.policy.head,
            "weights": to_data(self.policy.player.state_dict()),
            "statistics": statistics_of(self.env) or self.statistics,
            "arguments": to_data(arguments),
            "progress": {name: getattr(self, name) for name in (*_PROGRESS, *self._more_progress)},
            "counters": asdict(self.counters),
            "generator": self.rng.bit_generator.state,
            "recent_episodes": [{k: float(e[k]) for k in "rl"} for e in self.ep_info_buffer or ()],
        }
        if training:
            state["training"] = to_data(self._training_state())
            if self.policy.kept is not None:  # "weights" holds one of these two
                other = self.policy.acting if self.policy.kept.in_use else self.policy.kept.network
                state["kept"] = to_data(
                    {"in_use": bool(self.policy.kept.in_use), "other": other.state_dict()}
                )
            state["asking"] = to_data(self.asker.get_state())
        return state | ({"replay": self.replay.get_state()} if with_replay else {})

    @classmethod
    def _unbuilt(
        cls, state: dict[str, Any], path: Source, env: Any, device: Any, given: dict[str, Any]
    ) -> Self:
        """The model with its settings and spaces, and no parts yet."""
        stored = state["arguments"]
        unread = cls.setting_names() - cls.setting_names(given.get("method", stored["method"]))
        if "learning_rate" in given:
            unread.add("rate_boost")
        arguments = {name: value for name, value in stored.items() if name not in unread} | given
        if "method" not in given and stored["method"] not in cls.METHODS:
            arguments["method"] = ABSENT_RULE  # never a name to import
        if isinstance(arguments["learning_rate"], np.ndarray):
            arguments["learning_rate"] = TabulatedSchedule(arguments["learning_rate"])
        if "policy_kwargs" not in given:
            arguments["policy_kwargs"] = resolve_classes(state["policy"]["kwargs"], path)
        policy = arguments.pop("policy_class", None)
        policy = policy or resolve_classes(state["policy"]["policy_class"], path, "policy_class")
        arguments.pop("advice_log", None)  # a file does not choose where to write
        model = cls(policy, env, device=device, _init_setup_model=False, **arguments)  # type: ignore[call-arg]
        spaces = [space_from_data(state[key]) for key in ("observation_space", "action_space")]
        model.statistics = {} if statistics_of(model.env) else state["statistics"]
        if model.env is None:
            model.observation_space, model.action_space = spaces
            model.n_envs = state["progress"]["n_envs"]
            model.transposed = state.get("transposed", [])
            return model
        try:
            check_for_correct_spaces(model.env, *spaces)
        except ValueError as error:
            raise InputError(f"{path} was trained on another environment: {error}") from error
        return model

    def _restore(
        self,
        state: dict[str, Any],
        path: Source,
        given: dict[str, Any],
        about_advice: dict[str, Any],
    ) -> None:
        names = {*_PROGRESS, *self._more_progress} - {"n_envs"}
        vars(self).update({name: state["progress"][name] for name in names})
        members = None
        if self.env is not None and self.seed is not None:  # new episodes, not the first ones again
            sequence = np.random.SeedSequence([self.seed, self.num_timesteps])
            self.env.seed(int(sequence.generate_state(1)[0] >> 1))
        if "teachers" in given:
            if self.env is None:
                raise InputError("teachers are checked against an environment; pass env= too")
            seed = None if self.seed is None else self.seed + self.num_timesteps
            teachers = given["teachers"] if self.recipe.asks else ()
            members = load_members(teachers, self.env, self._stated_cost, seed, str(self.device))
        self.pool = restore_pool(state, path, members, about_advice)
        self.pool.start_rate_at(self.num_timesteps)
        self._renumbering = [self._place_of(teacher) for teacher in state["teachers"]]
        self.counters = Counters(**state["counters"])
        spans = given.keys() & {"exploration_fraction", "exploration_steps"}
        if any(given[name] != state["arguments"][name] for name in spans):
            self.counters.exploration_steps = None
        self.ep_info_buffer = deque(state["recent_episodes"], self._stats_window_size)
        self.ep_success_buffer = deque(maxlen=self._stats_window_size)
        head = upgrade_head(state["head"], space_from_data(state["observation_space"]))
        self._setup_model(encodings=head["encodings"])
        self._restore_networks(state, self._renumbering)
        asking = state.get("asking", {})
        if self.method != state["arguments"]["method"] or (
            self.method == ABSENT_RULE and not self.rule
        ):
            asking.pop("strategy", None)
        self.asker.set_state(asking)
        self._restore_kept(state)
        self.rng.bit_generator.state = state["generator"]
        if "replay" in state and self.env is not None:
            self.replay.set_state(state["replay"])
            self.replay.renumber_teachers(self._renumbering)

    def _restore_kept(self, state: dict[str, Any]) -> None:
        if (kept := self.policy.kept) is None or "kept" not in state:
            self.asker.weights.best = Best()
            return
        in_use, other = state["kept"]["in_use"], to_state_dict(state["kept"]["other"])
        kept.in_use.fill_(in_use)
        if in_use:
            load_weights(kept.network, to_state_dict(state["weights"]), self._renumbering or [])
        load_weights(self.policy.acting if in_use else kept.network, other, self._renumbering or [])

    def _place_of(self, saved: dict[str, Any]) -> int:
        """What was learned of a teacher goes by its identity; version 1 has only its name."""
        key = "identity" if saved["identity"] else "name"
        present = [getattr(teacher, key) for teacher in self.pool.teachers]
        return present.index(saved[key]) if saved[key] in present else NO_TEACHER

    _more_progress: ClassVar[tuple[str, ...]] = ()

    def _training_state(self) -> dict[str, Any]:
        """The optimisers, and every network but the one that acts."""
        raise NotImplementedError

    def _restore_networks(self, state: dict[str, Any], renumbering: list[int]) -> None:
        raise NotImplementedError
