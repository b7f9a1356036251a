"""Puts the recorded transitions of earlier advice in a replay, as DQfD starts from them."""

import numpy as np

from active_il.advice.log import AdviceLog
from active_il.deep.replay import OptionReplay, Step
from active_il.envs.actions import from_env
from active_il.maths.options import NO_TEACHER


def replay_advice(log: AdviceLog, replay: OptionReplay, *, masked: bool) -> None:
    """They are dealt across the replay's environments. The masks after a step are not known."""
    count = replay.n_envs
    steps = [(a, a.outcome) for episode in log.episodes() for a in episode if a.outcome]
    rows = len(steps) // count
    for row in range(rows):
        answers, outcomes = zip(*steps[row::rows][:count], strict=True)
        obs, next_obs = (
            log.packer.unpack_batch([item.packed_obs for item in items])
            for items in (answers, outcomes)
        )
        terminated = np.array([outcome.terminated for outcome in outcomes])
        step = Step(
            obs,
            from_env(np.array([answer.action for answer in answers]), log.action_space),
            np.full(count, NO_TEACHER),
            np.zeros(count, bool),
            np.array([outcome.reward for outcome in outcomes]),
            next_obs,
            terminated,
            terminated | [outcome.truncated for outcome in outcomes],
        )
        if masked:
            every = np.arange(log.action_space.n)  # type: ignore[attr-defined]
            masks = np.array([~np.isin(every, answer.masked) for answer in answers])
            step = step._replace(masks=masks, next_masks=np.zeros_like(masks))
        replay.store(step)
    replay.cut()
