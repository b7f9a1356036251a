"""Algorithm 1's loop (Subramanian et al.): the student's steps, and the teacher's in between."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from active_il.advice.records import Query
from active_il.linear.demonstrations import Demonstrations, Visit, question_about, starting_point
from active_il.linear.game import Game
from active_il.linear.head import LinearHead
from active_il.linear.methods import Method
from active_il.signals import check_signals
from active_il.teachers.teacher import Progress


class Rollout:
    """Plays and learns. Its counts go on from one call to the next."""

    game: Game
    stored_game: Any = None  # its state, which a model loaded with no environment passes on

    def __init__(
        self, method: Method, head: LinearHead, asking: Demonstrations, rng: np.random.Generator
    ) -> None:
        self.method, self.head, self.asking, self.rng = method, head, asking, rng
        self.settings, self.pool = head.settings, asking.pool
        self.steps = self.episodes = 0
        self.is_seeded = False  # whether `lfd` has had its demonstrations
        self.recent: deque[tuple[float, int]] = deque(maxlen=100)  # scores and lengths
        self._visits: list[Visit] = []

    @property
    def has_game(self) -> bool:
        return hasattr(self, "game")

    @property
    def epsilon(self) -> float:
        return self.settings.epsilon / (1 + self.episodes / self.settings.epsilon_decay)

    def catch_up(self) -> None:
        """Take in the answers that were not given in a step of this loop."""
        self.asking.catch_up(self.game.has_masks)
        if self.asking.wanted is None:
            self.head.policy.fit(self.rng)

    def play(self, last_step: float, on_step: Callable[[], bool] | None) -> bool:
        """To the end of the episode, or to `last_step`. False if `on_step` says stop."""
        if self.game.is_broken:
            self._new_game()
        if self.method.demonstrations == "first" and not self.is_seeded:
            self._demonstrate_first()
        self._announce()
        game, head, asking, epsilon = self.game, self.head, self.asking, self.epsilon
        draw, world = self.rng.random, game.world
        may_ask = self.method.demonstrations == "queried" and asking.can_ask
        while not game.over and self.steps < last_step:
            check_signals()
            is_due = may_ask and asking.wanted is None and self.steps >= asking.quiet_until
            if is_due and head.is_in_doubt(game.x, game.mask):
                asking.open("doubt", self.episodes)
            answer = None
            if asking.wanted is not None:
                answer = asking.ask(game, self.steps, self.rng)
                may_ask = asking.can_ask
            if answer is not None:
                self._carry_out(answer)
            else:
                action, snapshot = (
                    head.choose(game.x, game.mask, epsilon, draw()),
                    world and world.snapshot(),
                )
                if may_ask and world and not self.method.plans:
                    self._visits.append(Visit(snapshot, game.x, action))
                transition = game.step(action, snapshot or (-1, -1))
                self.steps += 1
                influence = head.update(transition)
                if may_ask and asking.wanted is None and self.steps >= asking.quiet_until:
                    may_ask = self._ask_if_influential(*influence)
            if on_step is not None and not on_step():
                return False
        return True

    def end_episode(self) -> None:
        self.recent.append((self.game.score, self.game.length))
        self.episodes += 1
        if self.pool.teachers and self.pool.teachers[0].terms.background:
            self.catch_up()
        else:
            self.asking.close(self.steps, self.rng)
        self._new_game()
        if self.pool.is_watched:
            score = float(np.mean([score for score, _ in self.recent]))
            self.pool.watch(
                Progress(self.steps, np.ones(1, bool), np.array([self.game.action]), score)
            )

    def _ask_if_influential(self, leverage: float, discrepancy: float) -> bool:
        """Returns whether more demonstrations can be had."""
        novel = leverage > self.settings.leverage_threshold
        if not novel and abs(discrepancy) <= self.settings.discrepancy_threshold:
            return True
        reason = "leverage" if novel else "discrepancy"
        if self._visits:
            self._connect(reason)
        elif not self.game.over:
            self.asking.open(reason, self.episodes)
        return self.asking.can_ask

    def _connect(self, reason: str) -> None:
        """Section 4.3: a demonstration from a familiar state of the episode to its newest."""
        visits, world = self._visits, self.game.world
        start = visits[starting_point(self.head.inverses, visits)].snapshot
        ends = (
            (int(start[0]), int(start[1])),
            (int(visits[-1].snapshot[0]), int(visits[-1].snapshot[1])),
        )
        if world is not None and ends[0] != ends[1]:
            with self.game.visiting(start):
                self.pool.start_episode(question_about(self.game, self.steps))
                self.asking.open(reason, self.episodes, ends)
                self._demonstrate(lambda: world.cell == ends[1])

    def _demonstrate_first(self) -> None:
        """The `lfd` baseline: whole episodes, whose policy becomes the first greedy policy."""
        while self.asking.can_ask:
            self._new_game()
            self._announce()
            self.asking.open("", self.episodes)
            self._demonstrate(lambda: False)
            if not self.game.length:
                break
        self.head.values[:] += self.head.policy.weights
        self.is_seeded = True
        self._new_game()

    def _demonstrate(self, has_arrived: Callable[[], bool]) -> None:
        try:
            while self.asking.wanted is not None and not (self.game.over or has_arrived()):
                if (answer := self.asking.ask(self.game, self.steps, self.rng)) is not None:
                    self._carry_out(answer)
        finally:
            self.asking.close(self.steps, self.rng)

    def _carry_out(self, answer: Query) -> None:
        game = self.game
        transition = game.step(int(answer.action) - game.first_action)
        self.steps += 1
        ending = transition.reward, game.terminated, game.truncated, game.obs
        self.pool.ledger.log.add_outcome(answer, *ending)
        self.head.update(transition)

    def _new_game(self) -> None:
        self._visits = []
        self.game.reset()

    def _announce(self) -> None:
        if not self.game.is_announced:
            self.pool.start_episode(question_about(self.game, self.steps))
            self.game.is_announced = True
