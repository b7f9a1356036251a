"""The three ways in which a person teaches through the page."""

import time
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from active_il.errors import NotAsked
from active_il.teachers.screen import Screen
from active_il.teachers.teacher import Demonstration, Progress, Question, Source
from active_il.web.desk import QUEUE_LENGTH
from active_il.web.pictures import Picture

CLIP_FRAMES = 10
FILMED_ENVS = 8  # each costs a drawing at every step, and nobody can answer for more
_WHY = {
    "doubt": "The student cannot predict what you would do here.",
    "leverage": "High leverage: the student has rarely been there.",
    "discrepancy": "High discrepancy: the student was surprised by what happened there.",
}


class Person(Source):
    name = identity = "human"
    uses_env = watches = True

    def __init__(self, screen: Screen) -> None:
        self.screen = screen

    def open(self) -> None:
        self.screen.page.open()

    def watch(self, progress: Progress) -> None:
        self.screen.check_present()
        self.screen.follow(progress)

    def close(self) -> None:
        self.screen.report()
        self.screen.page.close()


class Answering(Person):
    """Training waits for each answer."""

    def prepare(self, question: Question) -> Question:
        self.open()  # it may be called as a plain function, outside any training
        wanted = question.demonstration
        notes = [] if wanted is None else [f"Demonstrations left: {wanted.left:,}"]
        self.screen.report(question.budget_left, notes=notes)
        return question._replace(view=[self.screen.picture(question.env_index)])

    def answer(self, question: Question) -> Any:
        if question.demonstration is not None:
            return self._demonstrate(question, question.demonstration)
        text = "Training waits for you to choose the best action here."
        skip = None if question.student_action is None else "Skip"  # somebody has to act
        return self.screen.ask(question, "What would you do?", text=text, skip=skip)

    def _demonstrate(self, question: Question, wanted: Demonstration) -> Any:
        cells = {"start": wanted.start, "target": wanted.target}
        marks = {name: self.screen.cell_box(cell) for name, cell in cells.items() if cell}
        action = self.screen.ask(
            question,
            "Lead to the target" if marks else "Take over",
            text=_WHY.get(question.reason, "Play one whole episode as well as you can."),
            marks=marks,
            skip="End this demonstration" if wanted.given else "Skip",
        )
        if action is None:
            raise NotAsked  # ending a demonstration is free
        return action


class Queued(Person):
    """Training goes on, and the most valuable questions wait, each with a clip."""

    # One worker more than the queue holds brings the question that pushes a worse one out.
    asks = {"background": True, "workers": QUEUE_LENGTH + 1}  # noqa: RUF012

    def __init__(self, screen: Screen) -> None:
        super().__init__(screen)
        self._clips = defaultdict[int, deque[Picture]](lambda: deque(maxlen=CLIP_FRAMES))
        self._steps = 0

    def start_episode(self, question: Question) -> None:
        self._clips.pop(question.env_index, None)
        self._film(question.env_index)

    def watch(self, progress: Progress) -> None:
        super().watch(progress)
        self._steps += 1
        if progress.budget_left <= 0:
            return self._clips.clear()
        for index in (~progress.dones).nonzero()[0].tolist():
            self._film(index)

    def prepare(self, question: Question) -> Question:
        if not self.screen.desk.has_room(question.score):
            raise NotAsked
        if question.demonstration is not None:  # EfD calls `watch` only between episodes
            return question._replace(view=[self.screen.picture(question.env_index)])
        # The very first questions would fill the queue with stills of the opening screen.
        if self._steps < CLIP_FRAMES or not (clip := self._clips.get(question.env_index)):
            raise NotAsked
        return question._replace(view=list(clip))

    def answer(self, question: Question) -> Any:
        screen, revise = self.screen, question.revise
        return screen.ask(
            question,
            "What would you do?",
            text="Choose the best action for the last frame. Training goes on meanwhile.",
            skip="Skip",
            value=question.score,
            revise=revise and (lambda action: revise(screen.to_env(action))),
        )

    def _film(self, index: int) -> None:
        """Drawing is slow, so it stops while a full queue waits for somebody to come."""
        desk = self.screen.desk
        if index < FILMED_ENVS and (desk.watched or desk.n_open < QUEUE_LENGTH):
            self._clips[index].append(self.screen.picture(index))
        else:
            self._clips.pop(index, None)


class Watching(Person):
    """The student plays the first environment in real time, until the person holds an action."""

    volunteers = True

    def __init__(self, screen: Screen) -> None:
        super().__init__(screen)
        self._held: Any = None
        self._advised = self._spent = False
        self._shown_at = 0.0

    def takeover(self) -> Sequence[int]:
        desk = self.screen.desk
        if not desk.visited.is_set():
            print("Training starts when that page is open.", flush=True)
            while not desk.visited.wait(0.2):
                pass
        self._held = desk.tick()
        return () if self._held is None else (0,)

    def prepare(self, question: Question) -> Question:
        if not self.screen.allows(question, self._held):
            raise NotAsked
        self._advised = True
        self.screen.answers += 1
        return question._replace(view=self._held)

    def answer(self, question: Question) -> Any:
        return self.screen.to_env(question.view)

    def watch(self, progress: Progress) -> None:
        super().watch(progress)
        screen, desk, now = self.screen, self.screen.desk, time.monotonic()
        if desk.real_time or (desk.watched and now > self._shown_at + 1 / desk.fps):
            desk.show(screen.picture(0), screen.to_page(progress.actions[0]), yours=self._advised)
            self._shown_at = now
        was_spent, self._spent, self._advised = self._spent, progress.budget_left <= 0, False
        if self._spent and not was_spent:
            screen.report()
            desk.hurry()
        if self._spent:  # `takeover` keeps time no longer, and the person may still watch
            desk.tick()
