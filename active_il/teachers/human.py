"""A person as the teacher: how they teach, and where their page is served."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from active_il.errors import InputError, check_number, unknown, whole_number
from active_il.teachers.teacher import Source

MODES = ("wait", "queue", "watch")


@dataclass(frozen=True)
class Human:
    """A person who teaches from a browser. `"human:queue"` is short for `Human("queue")`.

    :param mode: "wait" stops training for each answer, "queue" keeps questions open while it goes
        on, and "watch" shows the student in real time and lets the person take over
    :param port: the page's port on 127.0.0.1; by default a free one
    :param fps: steps a second in clips and in real time; by default the environment's, up to 15
    :param open_browser: whether to open the page, on a machine that has a browser
    """

    mode: str = "wait"
    _: KW_ONLY
    port: int | None = None
    fps: float | None = None
    open_browser: bool = True

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise unknown("way of teaching", str(self.mode), MODES)
        if self.port is not None:
            object.__setattr__(self, "port", whole_number("the port", self.port, 0, 65535))
        if self.fps is not None:
            check_number("fps", self.fps, 0.01, 240)
        if not isinstance(self.open_browser, bool):
            raise InputError(f"open_browser must be true or false, not {self.open_browser!r}")


def as_human(spec: Any, port: int | None = None) -> Human | None:
    """The person that `human`, `human:MODE` or a `Human` names, or None for any other teacher."""
    if isinstance(spec, str) and spec.partition(":")[0] == "human":
        spec = Human(spec.partition(":")[2] or "wait")
    if not isinstance(spec, Human):
        return None
    return spec if port is None else replace(spec, port=port)


def human_source(spec: Human | str, env: Any) -> Source:
    from active_il.teachers.people import Answering, Queued, Watching
    from active_il.teachers.screen import Screen

    human = as_human(spec)
    assert human is not None
    screen = Screen(env, human.mode, human.port, human.fps, human.open_browser)
    return {"wait": Answering, "queue": Queued, "watch": Watching}[human.mode](screen)
