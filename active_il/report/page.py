"""`active-il report`: one self-contained page, its figures as files, and a CSV of the runs."""

import base64
import warnings
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import compress
from pathlib import Path
from string import Template

import matplotlib
from matplotlib.figure import Figure

from active_il.advice.log import AdviceLog
from active_il.errors import InputError
from active_il.experiments.tables import public_names
from active_il.report import figures
from active_il.report.comparisons import Verdict, each_against_each
from active_il.report.drawing import MAX_GROUPS
from active_il.report.groups import Group, group_runs, most_varied
from active_il.report.runs import read_runs
from active_il.report.tables import (
    HEADINGS,
    UNFINISHED_HEADINGS,
    budget_findings,
    table_row,
    unfinished_row,
    write_runs,
)

LEARNING = {
    "learning-curves": figures.learning_curves,
    "steps-against-queries": figures.steps_against_queries,
}
PAYING = {"score-against-queries": figures.score_against_queries}
SWEPT = {
    "score-against-budget": figures.score_against_budget,
    "queries-against-cost": figures.queries_against_cost,
}
ASKING = {"query-timing": figures.query_timing, "heat-maps": figures.heat_maps}
GALLERIES, QUESTIONS, _MOST_IN_FULL = 4, 12, 6
_PAIRS = (
    "Each cell gives the steps or episodes that the row saves on the column in solving the task"
)
_PAIRS_IN_BRIEF = "Each cell says how many times as fast as the column the row solves the task"
_COLOURED = (
    " or, where neither solves it, the difference in last score. It is coloured if the difference "
    "is significant at 5% after Holm's correction for all pairs. Point at it for the test."
)


def write_report(paths: Sequence[str | Path], out: str | Path) -> list[Path]:
    """Returns the paths of the page, the CSV and the folder of figures."""
    page = Path(out)
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report's name must end in .html, not {page.name!r}")
    runs, unread = read_runs(paths)
    table, pictures = page.with_suffix(".csv"), page.with_name(f"{page.stem}-figures")
    pictures.mkdir(parents=True, exist_ok=True)
    tasks = group_runs(runs)
    links = (f'<a href="#task-{i}">{escape(task)}</a>' for i, task in enumerate(tasks, 1))
    body = [f"<nav>{''.join(links)}</nav>"] if len(tasks) > 1 else []
    with matplotlib.rc_context(figures.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables have every name
        for i, (task, groups) in enumerate(tasks.items(), 1):
            body += [f'<h2 id="task-{i}">{escape(task)}</h2>', *_task(groups, pictures / f"{i}-")]
    if unread:
        rows = [(str(path), why) for path, why in unread.items()]
        body += ["<h2>Runs with nothing to show</h2>", _table(("Folder", "Why"), rows)]
    template = Template(files(__package__).joinpath("page.html").read_text("utf-8"))
    title = "One run" if len(runs) == 1 else f"{len(runs):,} runs compared"
    page.write_text(template.substitute(title=title, body="\n".join(body)), "utf-8", "replace")
    write_runs(table, [group for groups in tasks.values() for group in groups])
    return [page, table, pictures]


def _task(groups: list[Group], prefix: Path) -> Iterator[str]:
    yield _table(HEADINGS, [table_row(group, groups) for group in groups])
    if repeats := sum(len(group.repeats) for group in groups):
        yield _text(
            f"Runs left out: {repeats:,}. Each repeats a seed that is counted above, and differs "
            "at most in settings that its method ignores."
        )
    shown = most_varied(groups, MAX_GROUPS)
    if len(shown) < len(groups):
        yield _text(f"The curves and the table of pairs show {len(shown)} of these rows.")
    yield from _figures(LEARNING, shown, prefix)
    findings = budget_findings(groups)
    yield from _part(
        "What the answers bought",
        [_table(("Method", "Finding"), findings)] if findings else [],
        _figures(PAYING, shown, prefix),
        _figures(SWEPT, groups, prefix),
    )
    yield from _part("Each method against each other", _pairs(shown))
    yield from _part(
        "When and where it asked", _figures(ASKING, shown, prefix), _galleries(groups, prefix)
    )
    rows = [unfinished_row(r, g) for g in groups for r in g.runs + g.repeats if not r.finished]
    if rows:
        yield "<h3>Unfinished runs</h3>"
        yield _text("They count above as far as they got. Carry on with: active-il resume FOLDER")
        yield _table(UNFINISHED_HEADINGS, rows)


def _part(heading: str, *contents: Iterable[str]) -> list[str]:
    items = [item for content in contents for item in content]
    return [f"<h3>{heading}</h3>", *items] if items else []


def _pairs(groups: list[Group]) -> Iterator[str]:
    verdicts, numbers = each_against_each(groups), range(len(groups))
    if not verdicts:
        return
    brief = len(groups) > _MOST_IN_FULL
    numbered = [f"{i}. {group.label}" for i, group in enumerate(groups, 1)]
    names = numbered if brief else [group.label for group in groups]
    rows = [_cells("th", ["", *((str(i + 1) for i in numbers) if brief else names)])]
    for i, name in enumerate(names):
        cells = (
            _verdict(verdicts.get((i, j)), f"{name} against {names[j]}", brief) for j in numbers
        )
        rows.append(f"<tr><th>{escape(name)}</th>{''.join(cells)}</tr>")
    yield _text((_PAIRS_IN_BRIEF if brief else _PAIRS) + _COLOURED)
    yield f"<div class=wide><table class=pairs>{''.join(rows)}</table></div>"


def _verdict(verdict: Verdict | None, pair: str, brief: bool) -> str:
    if verdict is None:
        return "<td></td>"
    kind = ("behind", "level", "ahead")[verdict.lead * verdict.significant + 1]
    text = escape(verdict.brief if brief else str(verdict)).replace("; ", "<br>")
    title = escape(f"{pair}: {verdict}")
    return f'<td class={kind} title="{title}">{text}</td>'


def _galleries(groups: list[Group], prefix: Path) -> Iterator[str]:
    """One run from each of a few groups, other methods before other settings."""
    asking = [group for group in groups if any(run.summary.queries for run in group.runs)]
    for number, group in enumerate(most_varied(asking, GALLERIES), 1):
        from active_il.report import gallery  # it imports torch

        run = next(run for run in group.runs if run.summary.queries)
        name = f"{group.label}, seed {run.summary.seed}"
        try:
            log = AdviceLog.read(run.folder.path)
            drawn = gallery.draw_states(log)
        except InputError as error:
            yield _text(f"{name}: {error}")
            continue
        if drawn is None:
            continue
        yield f"<h4>States asked about by {escape(name)}</h4>"
        yield _figure(drawn[0], Path(f"{prefix}states-{number}.png"), drawn[1])
        asked, text = gallery.spread(gallery.questions(log), QUESTIONS), gallery.value_text
        teachers = public_names(query.teacher for query in asked)
        rows = [
            [
                f"{q.step:,}",
                teachers[q.teacher],
                q.reason,
                text(q.student_action),
                text(q.action) or q.status,
                text(q.obs),
            ]
            for q in asked
        ]
        table = _table(("Step", "Teacher", "Reason", "Student", "Answer", "Observation"), rows)
        yield f"<details><summary>Some of its questions</summary>{table}</details>"


def _figures(drawers: dict, groups: list[Group], prefix: Path) -> Iterator[str]:
    for name, draw in drawers.items():
        if (figure := draw(groups)) is not None:
            yield _figure(figure, Path(f"{prefix}{name}.png"), draw.__doc__ or "")


def _figure(figure: Figure, file: Path, caption: str) -> str:
    figure.savefig(file, dpi=130)
    source = "data:image/png;base64," + base64.b64encode(file.read_bytes()).decode()
    image = f'<img alt="{file.stem}" src="{source}">'
    return f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>"


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Empty columns are left out."""
    kept = [any(column) for column in zip(*rows, strict=True)]
    cells = _cells("th", compress(headings, kept))
    cells += "".join(_cells("td", compress(row, kept)) for row in rows)
    return f"<div class=wide><table>{cells}</table></div>"


def _cells(tag: str, texts: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"


def _text(text: str) -> str:
    return f"<p>{escape(text)}</p>"
