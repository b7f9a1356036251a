"""Demonstration queries: which states to connect, and learning from the answer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from active_il.envs.observations import Obs
from active_il.linear import kernels
from active_il.maths.leverage import leverages
from active_il.teachers.teacher import Request

if TYPE_CHECKING:
    from active_il.linear.efd import EfD


class Visit(NamedTuple):
    """One of the student's own transitions."""

    snapshot: Any
    x: np.ndarray
    action: int


def starting_point(inverses: np.ndarray, episode: list[Visit]) -> int:
    """Eq. 6: the step of this episode whose leverage is nearest to the episode's mean."""
    h = np.array([leverages(inverses[visit.action], visit.x[None])[0] for visit in episode])
    return int(np.abs(h - h.mean()).argmin())


def query(model: EfD, episode: list[Visit], reason: str) -> None:
    """Ask for a demonstration towards the episode's newest state.

    Outside a `World` no earlier state can be restored, so the teacher takes over from here.
    """
    left = model.settings.demonstrations - model.n_demonstrations
    world = model.world
    if world is None:
        if model.game.over:
            return
        given = demonstrate(model, Request(None, None, reason, left))
    else:
        start, target = episode[starting_point(model.head.inverses, episode)][0], episode[-1][0]
        if start[:2] == target[:2]:
            return
        here, game = world.snapshot(), model.game
        model.game = game._replace(obs=world.restore(start), over=False)
        try:
            given = demonstrate(model, Request(start[:2], target[:2], reason, left))
        finally:
            world.restore(here)
            model.game = game
        record = {"episode": model.n_episodes, "reason": reason, "actions": given}
        model.requests.append(record | {"start": start[:2], "target": target[:2]})
    model.quiet_until = model.num_timesteps + model.settings.self_play


def demonstrate(model: EfD, request: Request) -> int:
    """Let the teacher play from `model.game`, and return how many actions it gave."""
    panel, world, number = model.panel, model.world, model.n_demonstrations
    env = model.env if request.target is None else world
    assert env is not None
    length = model.settings.demonstration_length if request.reason else np.inf
    given = 0
    while given < length and not model.game.over:
        if world is not None and world.cell == request.target:
            break
        request = request._replace(given=given)
        answer = panel.ask_for(request, model.game.obs, number, model.num_timesteps, model.mask())
        if answer is None:
            break
        given += 1
        obs, reward, terminated, truncated, _ = env.step(answer.action + model.first_action)
        model.num_timesteps += 1
        model.game = model.game.after(obs, reward, terminated or truncated)
        panel.record_outcome(answer, float(reward), terminated, truncated, obs)
    learn_from_advice(model)
    return given


def learn_from_advice(model: EfD) -> None:
    """Update on the answers not yet learned from, and fit the demonstration policy to them all."""
    log, head = model.panel.log, model.head
    if len(model.advice_rows) == len(log.answers):
        return
    model.advice_rows += [
        _features(model, a.packed_obs) for a in log.answers[len(model.advice_rows) :]
    ]
    everything = np.ones(len(head.weights), bool)
    for i in range(model.answers_learned, len(log.answers)):
        answer = log.answers[i]
        # The masks after an advised step are not logged, so with masks only its label is used.
        if (outcome := answer.outcome) and (outcome.terminated or not model.has_masks):
            ending = outcome.reward, outcome.terminated, _features(model, outcome.packed_obs)
            head.update(model.advice_rows[i], answer.action, *ending, everything)
    model.answers_learned = len(log.answers)
    model.n_demonstrations = len({a.env for a in log.answers if a.charged})
    head.imitate(np.array(model.advice_rows), np.array([a.action for a in log.answers]), model.rng)


def demonstrate_first(model: EfD) -> None:
    """The `lfd` baseline: whole demonstrations, whose policy becomes the first greedy policy."""
    while model.can_ask:
        model.new_game()
        left = model.settings.demonstrations - model.n_demonstrations
        if not demonstrate(model, Request(None, None, "", left)):
            break
    model.head.weights[:] += model.head.tables[kernels.DEMONSTRATED]
    model.new_game()


def _features(model: EfD, packed: bytes) -> np.ndarray:
    obs: Obs = model.panel.log.unpack(packed)
    return model.features.of(obs)
