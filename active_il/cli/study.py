"""The command line that the study scripts share: run some named sweeps, and report on them."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from active_il.errors import unknown
from active_il.experiments.sweep import sweep

FIRST_REPORT_SEED = 100  # lower seeds are for tuning


def seeds(count: int) -> list[int]:
    return list(range(FIRST_REPORT_SEED, FIRST_REPORT_SEED + count))


def run_studies(
    name: str, studies: Callable[[bool], dict[str, dict[str, Any]]], about: str
) -> Path:
    """Returns the folder that holds the runs and report.html.

    :param studies: gives each part's sweep table, in full or, if told to be quick, cut short.
        A teacher `part:NAME` is the model from that part's only run.
    """
    parser = argparse.ArgumentParser(
        description=about, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help="by default, all")
    parser.add_argument("--quick", action="store_true", help="a few short runs, to see it work")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--ray", metavar="ADDRESS")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    root = options.out or Path("runs") / (f"{name}-quick" if options.quick else name)
    tables = studies(options.quick)
    failures: dict[str, str] = {}
    for part in set(options.parts) - tables.keys():
        parser.error(str(unknown("part", part, tables)))

    def run_part(part: str) -> None:
        table = tables[part]
        if (teacher := str(table.get("teacher"))).startswith("part:"):
            run_part(earlier := teacher.removeprefix("part:"))
            table = table | {"teacher": str(next((root / earlier).glob("*/")))}
        failures.update(sweep(table, str(root / part), options.jobs, options.ray)[1])

    for part in options.parts or tables:
        run_part(part)
    if failures:
        raise SystemExit("\n".join(f"failed: {run}: {why}" for run, why in failures.items()))

    from active_il.report.groups import group_runs, read_runs
    from active_il.report.page import table_row, write_report

    for task, groups in group_runs(read_runs([root])[0]).items():
        print(task, *("  " + " | ".join(table_row(group, groups)) for group in groups), sep="\n")
    print("Wrote", write_report([root], root / "report.html")[0])
    return root
