"""The version of model files and checkpoints, and the migration of earlier ones."""

from typing import Any

from active_il.errors import InputError
from active_il.storage.archive import Source, read_archive

MODEL_KIND, MODEL_VERSION = "model", 2

# Settings of QueryDQN that version 1 files and configs may name. They no longer do anything.
RETIRED_SETTINGS = ("advice_worth", "bonus", "stakes", "trickle", "lead_in", "check_after", "ridge")


def read_model_file(source: Source, *, skip: tuple[str, ...] = ()) -> dict[str, Any]:
    """A model's state in today's layout, less the keys in `skip`. `version` stays the file's."""
    state = read_archive(source, MODEL_KIND, MODEL_VERSION, skip=skip)
    if state["version"] == 1:
        try:
            _upgrade_version_1(state)
        except (LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{source} is damaged: {type(error).__name__}: {error}") from error
    return state


def _upgrade_version_1(state: dict[str, Any]) -> None:
    panel = state.pop("panel")
    count, paid = panel["n_queries"], panel["total_cost"]
    state["teachers"] = [seat | {"identity": ""} for seat in panel["seats"]]
    charges = [["", "", paid / count, count]] if count else []  # only the totals were kept
    state["ledger"] = {"budget": panel["budget"], "charges": charges}
    state.pop("evidence", None)
    for name in RETIRED_SETTINGS if state["learner"] == "QueryDQN" else ():
        state["arguments"].pop(name, None)
