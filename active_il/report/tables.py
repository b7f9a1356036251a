"""The report's tables, as rows of text, and its CSV."""

import statistics
from pathlib import Path

from active_il.experiments.tables import write_csv
from active_il.report.comparisons import compare, reference_for, score_text
from active_il.report.curves import enough_budget, enough_queries
from active_il.report.groups import Group, series_over
from active_il.report.runs import Run

HEADINGS = (
    "Method",
    "Solved",
    "To solve",
    "Queries to solve",
    "Paid",
    "Score",
    "Against no teacher",
)
UNFINISHED_HEADINGS = ("Folder", "Method", "Seed", "Got to", "Queries", "Latest score")
_CSV_FIELDS = (
    *("task", "method", "seed", "solved", "steps_to_solve", "episodes_to_solve"),
    *("queries_to_solve", "steps", "episodes", "queries", "query_cost", "demonstrations", "score"),
    *("wall_seconds", "cpu_seconds"),
)


def table_row(group: Group, groups: list[Group]) -> list[str]:
    """The cells under `HEADINGS`."""
    summaries, scores = [run.summary for run in group.runs], group.scores()
    solved = f"{sum(summary.solved for summary in summaries)} of {len(summaries)}"
    unfinished = sum(not run.finished for run in group.runs)
    reference = reference_for(group, groups)
    verdict = reference and compare(group, reference)
    return [
        group.label,
        f"{solved} ({unfinished} unfinished)" if unfinished else solved,
        f"{group.sample(group.unit)} {group.unit}",
        str(group.sample("queries")) if group.has_teacher else "0",
        f"{statistics.median(summary.query_cost for summary in summaries):,.2f}",
        score_text(statistics.median(scores)) if scores else "",
        f"{verdict} ({reference.label})" if reference and verdict else "",
    ]


def budget_findings(groups: list[Group]) -> list[tuple[str, str]]:
    """A label and a sentence: from a sweep of budgets where there is one, else from the curves."""
    findings, swept = [], set()
    for label, series in series_over(groups, "budget").items():
        if enough := enough_budget(series):
            swept |= {group.label for group in series}
            budget, most = enough.config.budget, series[-1].config.budget
            if budget == most:
                findings.append(
                    (label, f"More answers still paid at the largest budget, {most:,}.")
                )
            else:
                text = (
                    f"Answers stopped paying past a budget of {budget:,}; {most:,} did no better."
                )
                findings.append((label, text))
    for group in groups:
        used = statistics.median(run.summary.queries for run in group.runs)
        if group.label in swept or not used:
            continue
        if (sample := enough_queries(group)) is None:
            text = f"Its evaluations show no rise in score over {used:,.0f} queries."
        elif sample.median().censored:
            text = f"Its score was still rising after {sample.median().value:,.0f} queries."
        elif sample.median().value >= used and not group.sample(group.unit).median().censored:
            text = f"It solved the task on {sample} queries. Sweep the budget to see if fewer do."
        else:
            text = f"Answers stopped paying after {sample} of the {used:,.0f} queries made."
        findings.append((group.label, text))
    return findings


def unfinished_row(run: Run, group: Group) -> list[str]:
    summary, planned = run.summary, getattr(run.config, group.unit)
    got = f"{getattr(summary, group.unit):,}" + (f" of {planned:,}" if planned else "")
    return [
        str(run.folder.path),
        group.label,
        str(summary.seed),
        f"{got} {group.unit}",
        f"{summary.queries:,}",
        "" if summary.score is None else score_text(summary.score),
    ]


def write_runs(path: Path, groups: list[Group]) -> None:
    rows = (
        [
            *(str(run.folder.path), group.label),
            *(" + ".join(run.config.teacher), _costs(run)),
            *(getattr(run.summary, name) for name in _CSV_FIELDS),
            *(run.finished, counted),
        ]
        for group in groups
        for counted, runs in ((True, group.runs), (False, group.repeats))
        for run in runs
    )
    write_csv(
        path, ["folder", "group", "teacher", "cost", *_CSV_FIELDS, "finished", "counted"], rows
    )


def _costs(run: Run) -> str:
    return " + ".join(map(str, run.config.cost))
