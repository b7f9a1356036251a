"""`active-il report`: one self-contained page, its figures as files, and a CSV of the runs."""

import base64
import csv
import math
import statistics
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

import matplotlib

from active_il.errors import InputError
from active_il.report import figures
from active_il.report.groups import Group, group_runs, read_runs, reference_for
from active_il.report.statistics import log_rank

FIGURES = {
    "learning-curves": figures.learning_curves,
    "steps-against-queries": figures.steps_against_queries,
    "queries-against-cost": figures.queries_against_cost,
    "query-timing": figures.query_timing,
    "heat-maps": figures.heat_maps,
}
_HEADINGS = (
    "Method",
    "Solved",
    "To solve",
    "Queries to solve",
    "Paid",
    "Score",
    "Against no teacher",
)
_CSV_FIELDS = (
    *("task", "method", "seed", "solved", "steps_to_solve", "episodes_to_solve"),
    *("queries_to_solve", "steps", "episodes", "queries", "query_cost", "demonstrations", "score"),
    *("wall_seconds", "cpu_seconds"),
)


def write_report(paths: Sequence[str | Path], out: str | Path) -> list[Path]:
    """Returns the paths of the page, the CSV and the folder of figures."""
    page = Path(out)
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report's name must end in .html, not {page.name!r}")
    runs, unfinished = read_runs(paths)
    table, pictures = page.with_suffix(".csv"), page.with_name(f"{page.stem}-figures")
    pictures.mkdir(parents=True, exist_ok=True)
    tasks = group_runs(runs)
    body = [
        _section(task, groups, pictures, i) for i, (task, groups) in enumerate(tasks.items(), 1)
    ]
    if unfinished:
        items = "".join(f"<li>{escape(str(path))}</li>" for path in unfinished)
        body.append(f"<h2>Unfinished runs</h2><p>Resume these to count them.</p><ul>{items}</ul>")
    template = Template(files(__package__).joinpath("page.html").read_text("utf-8"))
    page.write_text(
        template.substitute(runs=f"{len(runs):,}", body="\n".join(body)), "utf-8", "replace"
    )
    _write_csv(table, [group for groups in tasks.values() for group in groups])
    return [page, table, pictures]


def table_row(group: Group, groups: list[Group]) -> list[str]:
    """The cells under `_HEADINGS`."""
    summaries, sample = [run.summary for run in group.runs], group.sample(group.unit)
    scores = [summary.score for summary in summaries if summary.score is not None]
    verdict = ""
    if reference := reference_for(group, groups):
        alone = reference.sample(group.unit)
        p, ours, theirs = log_rank(sample, alone), sample.median(), alone.median()
        saved = theirs.value - ours.value
        # A censored side bounds the difference in one direction only.
        if not (ours.censored if saved >= 0 else theirs.censored):
            bound = " more than" if ours.censored or theirs.censored else ""
            verdict = f"{'saves' if saved >= 0 else 'loses'}{bound} {abs(saved):,.0f}; "
        verdict += ("no test" if math.isnan(p) else f"p = {p:.2g}") + f" ({reference.label})"
    return [
        group.label,
        f"{sum(summary.solved for summary in summaries)} of {len(summaries)}",
        f"{sample} {group.unit}",
        str(group.sample("queries")) if group.has_teacher else "0",
        f"{statistics.median(summary.query_cost for summary in summaries):,.2f}",
        f"{statistics.median(scores):,.1f}" if scores else "",
        verdict,
    ]


def _section(task: str, groups: list[Group], pictures: Path, number: int) -> str:
    rows = [_cells("th", _HEADINGS), *(_cells("td", table_row(g, groups)) for g in groups)]
    parts = [f"<h2>{escape(task)}</h2>", f"<div class=wide><table>{''.join(rows)}</table></div>"]
    if len(groups) > figures.MAX_GROUPS:
        parts.append(f"<p>The figures show the first {figures.MAX_GROUPS} rows.</p>")
    with matplotlib.rc_context(figures.STYLE):
        for name, draw in FIGURES.items():
            if (figure := draw(groups)) is None:
                continue
            file = pictures / f"{number}-{name}.png"
            figure.savefig(file, dpi=130)
            source = "data:image/png;base64," + base64.b64encode(file.read_bytes()).decode()
            caption = escape(draw.__doc__ or "")
            image = f'<img alt="{name}" src="{source}">'
            parts.append(f"<figure>{image}<figcaption>{caption}</figcaption></figure>")
    return "\n".join(parts)


def _cells(tag: str, texts: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"


def _write_csv(path: Path, groups: list[Group]) -> None:
    with path.open("w", newline="", encoding="utf-8-sig", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(["folder", "group", "teacher", "cost", *_CSV_FIELDS])
        for group in groups:
            for run in group.runs:
                config = run.config
                row = [str(run.folder.path), group.label, " + ".join(config.teacher)]
                row.append(" + ".join(map(str, config.cost)))
                writer.writerow(map(_as_text, row + [getattr(run.summary, f) for f in _CSV_FIELDS]))


def _as_text(value: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value
