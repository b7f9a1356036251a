"""The open questions. Each has an id of its own and closes once, so no answer is doubled."""

import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any

from active_il.web.pictures import Picture


@dataclass(frozen=True)
class Prompt:
    """One question, as a person sees it.

    :param clip: the frames that lead up to the state, which is the last of them
    :param marks: parts of the picture to outline: left, top, width and height as shares of it
    :param allowed: which discrete actions may be chosen, if not all
    :param student: the action that the student would take
    :param skip: the label of the button that gives no action, if there is one
    :param repeat: whether a key that is still held from the last question answers this one
    :param value: questions of higher value are shown first
    :param revise: takes a corrected answer; without it, the answer cannot be changed
    """

    clip: Sequence[Picture]
    headline: str
    text: str = ""
    marks: dict[str, tuple[float, float, float, float]] = field(default_factory=dict)
    allowed: list[bool] | None = None
    student: Any = None
    skip: str | None = None
    repeat: bool = False
    value: float = 0.0
    revise: Callable[[Any], None] | None = None


class Withdrawn(Exception):
    """The question was closed before the person answered it."""


@dataclass(eq=False)
class Ticket:
    """An open question. Its `reply` becomes an action, None for a skip, or an exception."""

    prompt: Prompt
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    reply: Future = field(default_factory=Future)
    earlier: Any = None  # the answer that this one is to correct

    def describe(self) -> dict[str, Any]:
        shown = ("clip", "headline", "text", "marks", "allowed", "student", "skip", "repeat")
        parts = {name: getattr(self.prompt, name) for name in shown}
        return parts | {"id": self.id, "earlier": self.earlier}


class Questions:
    """Keeps the `capacity` most valuable questions. The caller holds a lock."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.open: list[Ticket] = []
        self.last: tuple[Ticket, Any] | None = None  # the latest answer, which can be corrected
        self._shown: list[Ticket] = []  # a correction lies on top of the question it interrupts

    def has_room(self, value: float) -> bool:
        """Whether a question of this value would stay, were it added."""
        full = len(self.open) >= self.capacity
        return not full or any(value > ticket.prompt.value for ticket in self._unseen())

    def add(self, prompt: Prompt) -> Ticket:
        ticket = Ticket(prompt)
        self.open.append(ticket)
        if len(self.open) > self.capacity:
            self.close(min(self._unseen(), key=_value), Withdrawn())
        return ticket

    def show(self) -> Ticket | None:
        """The question on the page. It stays there until it closes, whatever arrives meanwhile."""
        if not self._shown and self.open:
            self._shown.append(max(self.open, key=_value))
        return self._shown[-1] if self._shown else None

    def answer(self, ticket_id: str, action: Any) -> bool:
        """Whether the answer was taken. An action of None skips the question."""
        ticket = next((ticket for ticket in self._shown if ticket.id == ticket_id), None)
        if ticket is None:
            return False
        prompt = ticket.prompt
        if not (prompt.skip if action is None else not prompt.allowed or prompt.allowed[action]):
            return False
        if action is not None and prompt.revise:
            if ticket.earlier not in (None, action):
                prompt.revise(action)
            self.last = ticket, action
        self._remove(ticket)
        ticket.reply.set_result(action)
        return True

    def reopen(self, ticket_id: str) -> None:
        """Show the latest answered question again, if that is the one that the page means."""
        correcting = any(ticket.earlier is not None for ticket in self._shown)
        if self.last and self.last[0].id == ticket_id and not correcting:
            ticket, action = self.last
            text = "Choose again. A correction costs nothing."
            words = {"headline": "Change your last answer", "text": text, "skip": "Keep my answer"}
            self._shown.append(Ticket(replace(ticket.prompt, **words), earlier=action))  # type: ignore[arg-type]

    def close(self, ticket: Ticket, reason: Exception) -> None:
        if not ticket.reply.done():
            self._remove(ticket)
            ticket.reply.set_exception(reason)

    def close_all(self, reason: type[Exception]) -> None:
        for ticket in [*self.open, *self._shown]:
            self.close(ticket, reason())
        self.last = None

    def _unseen(self) -> list[Ticket]:
        return [ticket for ticket in self.open if ticket not in self._shown]

    def _remove(self, ticket: Ticket) -> None:
        for tickets in (self.open, self._shown):
            if ticket in tickets:
                tickets.remove(ticket)


def _value(ticket: Ticket) -> float:
    return ticket.prompt.value
