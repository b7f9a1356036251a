"""The window: a picture on the left, and beside it the question, the keys and what is left."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from active_il.errors import InputError, Interrupted, TeacherLeft
from active_il.gui.keys import KeyMap

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_VIDEO_X11_WMCLASS", "active_il")
import pygame

TITLE = "active_il"
SIZE, SIDEBAR, MARGIN = (960, 680), 320, 20
CHORD_MS = 50  # keys pressed within this of each other count as pressed together
SKIP, STOP = "tab", "escape"
BACK, PANEL, INK, FAINT = "#14171c", "#1f242c", "#eef1f5", "#a3adba"
START, TARGET = "#4cc3ff", "#ff4fd8"


@dataclass
class Prompt:
    """:param marks: for each colour, the part of the picture to outline, as shares of its size"""

    picture: np.ndarray
    headline: str
    text: str
    status: list[str]
    can_skip: bool = False
    marks: dict[str, tuple[float, float, float, float]] = field(default_factory=dict)


def check_display() -> None:
    """SDL falls back to an invisible screen, where a person would be waited for for ever."""
    try:
        pygame.display.init()
        driver = pygame.display.get_driver()
    except pygame.error:
        driver = "no"
    if driver in ("no", "offscreen", "dummy") and os.environ.get("SDL_VIDEODRIVER") != driver:
        pygame.display.quit()
        raise InputError(
            "a human teacher needs a display, and there is none; "
            "run this on a desktop, or over `ssh -X`"
        )


class Window:
    """Opens at the first prompt. Closing it, or Esc, raises `TeacherLeft`."""

    def __init__(self, keys: KeyMap) -> None:
        check_display()
        self.keys = keys
        self._screen: pygame.Surface | None = None

    def ask(self, prompt: Prompt, *, repeat: bool = False) -> int | None:
        """Wait for an action. None means skip. Unless `repeat`, earlier keys are ignored."""
        self._draw(prompt)
        pygame.key.set_repeat(*((180, 70) if repeat else (0,)))
        pygame.event.clear(pygame.KEYDOWN)
        with _stoppable():
            while True:
                key = self._handle(pygame.event.wait(100), prompt)
                if key == SKIP and prompt.can_skip:
                    return None
                if key is not None and (action := self._action(key)) is not None:
                    return action

    def poll(self, prompt: Prompt, seconds: float) -> int | None:
        """Show a frame for a moment, and return the action tapped or held meanwhile, if any."""
        self._draw(prompt)
        pygame.time.wait(int(1000 * seconds))
        tapped = {self._handle(event, prompt) for event in pygame.event.get()}
        return self.keys.action(self._held() | {key for key in tapped if key})

    def rest(self, prompt: Prompt) -> None:
        """Say that nothing is asked for now."""
        self._draw(replace(prompt, headline="Training..."))

    def close(self) -> None:
        self._screen = None
        pygame.display.quit()

    def _handle(self, event: pygame.Event, prompt: Prompt) -> str | None:
        key = pygame.key.name(event.key) if event.type == pygame.KEYDOWN else None
        if event.type in (pygame.QUIT, pygame.WINDOWCLOSE) or key == STOP:
            self.close()
            raise TeacherLeft
        if event.type in (pygame.WINDOWSIZECHANGED, pygame.WINDOWEXPOSED):
            self._draw(prompt)
        return key

    def _action(self, key: str) -> int | None:
        if self.keys.has_chords:
            pygame.time.wait(CHORD_MS)
            others = {pygame.key.name(event.key) for event in pygame.event.get(pygame.KEYDOWN)}
            if (action := self.keys.action({key} | others | self._held())) is not None:
                return action
        return self.keys.action({key})

    def _held(self) -> set[str]:
        pressed, names = pygame.key.get_pressed(), set().union(*self.keys.chords)
        return {name for name in names if pressed[pygame.key.key_code(name)]}

    def _draw(self, prompt: Prompt) -> None:
        if self._screen is None or not pygame.display.get_init():
            pygame.display.init()
            pygame.font.init()
            pygame.display.set_caption(TITLE)
            self._screen = pygame.display.set_mode(SIZE, pygame.RESIZABLE)
            self._fonts = {size: pygame.font.Font(None, size) for size in (22, 24, 34)}
        screen = self._screen
        screen.fill(BACK)
        width, height = screen.get_size()
        area = pygame.Rect(0, 0, width - SIDEBAR, height).inflate(-2 * MARGIN, -2 * MARGIN)
        if min(area.size) > 0:
            self._draw_picture(screen, prompt, area)
        self._draw_sidebar(screen, prompt, width - SIDEBAR)
        pygame.display.flip()

    def _draw_picture(self, screen: pygame.Surface, prompt: Prompt, area: pygame.Rect) -> None:
        picture = pygame.surfarray.make_surface(prompt.picture.swapaxes(0, 1))
        box = picture.get_rect().fit(area)
        enlarged = box.width >= 2 * picture.get_width()  # keep a game's pixels crisp
        scale = pygame.transform.scale if enlarged else pygame.transform.smoothscale
        screen.blit(scale(picture.convert(), box.size), box)
        for colour, (left, top, across, down) in prompt.marks.items():
            corner = box.left + left * box.width, box.top + top * box.height
            mark = pygame.Rect(corner, (across * box.width, down * box.height)).inflate(6, 6)
            pygame.draw.rect(screen, colour, mark, 3, border_radius=6)

    def _draw_sidebar(self, screen: pygame.Surface, prompt: Prompt, edge: int) -> None:
        screen.fill(PANEL, (edge, 0, SIDEBAR, screen.get_height()))
        left, y = edge + MARGIN, MARGIN + 4

        def write(text: str, size: int, colour: str, indent: int = 0) -> int:
            room = SIDEBAR - 2 * MARGIN - indent
            drawn = self._fonts[size].render(text, True, colour, wraplength=room)
            screen.blit(drawn, (left + indent, y))
            return drawn.get_height()

        y += write(prompt.headline, 34, INK) + 10
        y += write(prompt.text, 24, FAINT) + 14
        for colour in prompt.marks:
            pygame.draw.rect(screen, colour, (left, y - 1, 18, 18), 3, border_radius=4)
            y += write("start" if colour == START else "target", 22, INK, 28) + 10
        y += 10
        legend = [*self.keys.legend, *[("Tab", "skip this one")] * prompt.can_skip]
        legend.append(("Esc", "stop teaching"))
        bottom = screen.get_height() - MARGIN - 24 * len(prompt.status)
        step = min(32, (bottom - y) // len(legend))
        for key, meaning in legend:
            pygame.draw.rect(screen, "#39414e", (left, y - 4, 84, step - 8), border_radius=5)
            write(key, 22, INK, 9)
            write(meaning, 22, FAINT, 98)
            y += step
        y = bottom
        for line in prompt.status:
            y += write(line, 24, INK) + 6


@contextmanager
def _stoppable() -> Iterator[None]:
    """A run puts signals off until its next step, which never comes while a person is away."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop(number: int, frame: object) -> None:
        raise Interrupted(number)

    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
