"""Shows the states that one run asked about: images as images, and the rest as a plot."""

import math
from collections import Counter
from typing import Any

import numpy as np
from gymnasium import spaces
from matplotlib.figure import Figure

from active_il.advice.log import AdviceLog
from active_il.advice.records import Query
from active_il.envs.observations import leaves
from active_il.networks.encodings import choose_encodings, planes_shape
from active_il.report.drawing import COLOURS, canvas

PICTURES, POINTS, _COLUMNS = 18, 2000, 6


def draw_states(log: AdviceLog) -> tuple[Figure, str] | None:
    """A figure and its caption, or None if the run asked nothing."""
    asked = questions(log)
    if not asked:
        return None
    images = [
        e for e in choose_encodings(log.observation_space) if e["kind"] in ("picture", "grid")
    ]
    if images:
        caption = (
            "States spread evenly over its questions. Red: the student would have done otherwise."
        )
        return _pictures(spread(asked, PICTURES), images[0], log.observation_space), caption
    asked = spread(asked, POINTS)
    batch = log.packer.unpack_batch([query.packed_obs for query in asked])
    if isinstance(log.observation_space, spaces.Discrete):
        return _most_asked(batch), "The states that it asked about most often."
    caption = (
        "Each question, placed by the numbers of its observation that say most about the answer. "
        "At a hollow point the student would have done the same."
    )
    return _scatter(asked, batch, log.action_space), caption


def questions(log: AdviceLog) -> list[Query]:
    """Those that this run paid for, less any whose record was lost."""
    return [query for query in log.queries if query.charged and query.packed_obs]


def spread(asked: list[Query], count: int) -> list[Query]:
    return [asked[round(i)] for i in np.linspace(0, len(asked) - 1, min(count, len(asked)))]


def value_text(value: Any, most: int = 8) -> str:
    """An action or an observation, briefly."""
    if isinstance(value, dict):
        return "; ".join(f"{key}: {value_text(part, most)}" for key, part in value.items())
    array = np.asarray(value)
    if value is None or array.ndim > 1:
        return "" if value is None else " x ".join(map(str, array.shape))
    numbers = [f"{x:.3g}" if isinstance(x, float) else str(x) for x in array.reshape(-1).tolist()]
    return ", ".join(numbers[:most] + ["..."] * (len(numbers) > most))


def _differs(query: Query) -> bool | None:
    """Whether the student would have chosen another Discrete action, if that is known."""
    if query.action is None or query.student_action is None or np.ndim(query.action):
        return None
    return bool(query.action != query.student_action)


def _pictures(asked: list[Query], encoding: dict[str, Any], space: spaces.Space) -> Figure:
    key, rows = encoding["key"], math.ceil(len(asked) / _COLUMNS)
    images = np.array([_picture(leaves(query.obs)[key], encoding) for query in asked], float)
    is_grid = encoding["kind"] == "grid"
    # One scale for all, so that the same thing has the same colour.
    low, high = (0, 255) if leaves(space)[key].dtype == np.uint8 else (images.min(), images.max())
    low, high = (images.min(), images.max()) if is_grid else (low, high)
    images = np.nan_to_num((images - low) / ((high - low) or 1)).clip(0, 1)
    figure = Figure((8, 1.7 * rows), layout="constrained")
    for i, (query, image) in enumerate(zip(asked, images, strict=True)):
        axes = figure.add_subplot(rows, _COLUMNS, i + 1)
        axes.imshow(
            image, "viridis" if is_grid else "gray", vmin=0, vmax=1, interpolation="nearest"
        )
        answer = query.status if query.action is None else f"teacher {value_text(query.action, 2)}"
        own = (
            "" if query.student_action is None else f"student {value_text(query.student_action, 2)}"
        )
        choices = ("\n" if np.ndim(query.action) else ", ").join(filter(None, [own, answer]))
        colour = "#b42318" if _differs(query) else "black"
        axes.set_title(f"step {query.step:,}\n{choices}", fontsize=7, color=colour)
        axes.set_axis_off()
    return figure


def _picture(array: np.ndarray, encoding: dict[str, Any]) -> np.ndarray:
    last = encoding["channels_last"]
    planes = (np.moveaxis(array, -1, -3) if last else array).reshape(
        planes_shape(array.shape, last)
    )
    planes, numbers = planes.astype(float), np.arange(1, len(planes) + 1).reshape(-1, 1, 1)
    if encoding["kind"] == "grid":  # flags show as the number of their plane
        return (planes * numbers).max(axis=0) if np.isin(planes, (0, 1)).all() else planes[0]
    if len(planes) % 3 == 0:
        return np.moveaxis(planes[-3:], 0, -1)
    # Older frames of a stack are fainter, so that motion leaves a trail.
    return np.average(planes[-8:], axis=0, weights=2.0 ** numbers[:8, 0, 0])


def _most_asked(states: np.ndarray) -> Figure:
    figure, axes = canvas(2.6)
    names, counts = zip(*Counter(states.tolist()).most_common(25), strict=True)
    axes.bar(list(map(str, names)), counts)
    axes.set(xlabel="state", ylabel="questions")
    axes.yaxis.get_major_locator().set_params(integer=True)
    return figure


def _scatter(asked: list[Query], batch: Any, actions: spaces.Space) -> Figure:
    parts = {key or "obs": x.reshape(len(asked), -1) for key, x in leaves(batch).items()}
    names = [f"{key}[{i}]" for key, part in parts.items() for i in range(part.shape[1])]
    numbers = np.nan_to_num(np.concatenate(list(parts.values()), axis=1).astype(float))
    answers = np.array(
        [np.nan if q.action is None else np.ravel(q.action)[0] for q in asked], float
    )
    discrete = isinstance(actions, spaces.Discrete)
    common = [a for a, _ in Counter(answers[~np.isnan(answers)]).most_common(10)]
    targets = answers[:, None] == common if discrete else np.nan_to_num(answers)[:, None]
    chosen = _most_telling(numbers, targets.astype(float))
    columns = [(numbers[:, i], names[i]) for i in chosen]
    (x, x_name), (y, y_name) = [(np.array([q.step for q in asked]), "step"), *columns][-2:]
    figure, axes = canvas(3.4)
    axes.set(xlabel=x_name, ylabel=y_name)
    rest = ~np.isin(answers, common) if discrete else np.isnan(answers)
    if discrete:
        agreed = np.array([_differs(query) is False for query in asked])
        for action, colour in zip(sorted(common), COLOURS, strict=False):
            here, style = answers == action, {"color": colour, "ms": 4, "alpha": 0.8}
            axes.plot(x[here & agreed], y[here & agreed], "o", mfc="none", **style)
            axes.plot(
                x[here & ~agreed], y[here & ~agreed], "o", label=f"answer {action:g}", **style
            )
    else:
        points = axes.scatter(x[~rest], y[~rest], 16, answers[~rest], cmap="coolwarm")
        figure.colorbar(points, label="answer[0]")
    if rest.any():
        axes.plot(x[rest], y[rest], "x", color="grey", ms=4, label="another answer, or none")
    if discrete or rest.any():
        figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    return figure


def _most_telling(numbers: np.ndarray, targets: np.ndarray) -> list[int]:
    """Up to two columns, each the best linear predictor of what the ones before it leave."""
    x, y = numbers - numbers.mean(axis=0), targets - targets.mean(axis=0)
    chosen: list[int] = []
    for _ in range(min(2, x.shape[1])):
        norms = np.linalg.norm(x, axis=0)
        units = x / np.where(norms > 1e-9, norms, np.inf)
        gains = ((units.T @ y) ** 2).sum(axis=1) + 1e-9 * (norms > 1e-9)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        unit = units[:, chosen[-1:]]
        x, y = x - unit @ (unit.T @ x), y - unit @ (unit.T @ y)
    return sorted(chosen)
