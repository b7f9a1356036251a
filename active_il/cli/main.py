"""Parses the command line. Heavy imports wait until a command runs."""

import signal
import sys
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress

import tyro

from active_il.cli import commands
from active_il.cli.options import with_bare_flags_filled
from active_il.errors import InputError, Interrupted, TeacherError

COMMANDS = {
    "train": commands.Train,
    "resume": commands.Resume,
    "evaluate": commands.Evaluate,
    "play": commands.Play,
    "sweep": commands.Sweep,
    "report": commands.Report,
    "export": commands.Export,
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit codes: 0 done, 1 a run failed, 2 bad input, 128 + N stopped by signal N."""
    started = time.monotonic()
    command = tyro.extras.subcommand_cli_from_dict(
        COMMANDS,  # type: ignore[arg-type]
        prog="active-il",
        description="Reinforcement learning with a teacher whose advice costs something.",
        args=with_bare_flags_filled(sys.argv[1:] if arguments is None else arguments),
        config=(tyro.conf.UseAppendAction,),
    )
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            return command.run(started) or 0
    except (InputError, TeacherError) as error:
        _say(f"error: {error}", *getattr(error, "__notes__", ()))
        return 2
    except OSError as error:
        _say(f"error: {error}", *getattr(error, "__notes__", ()))
        return 1
    except KeyboardInterrupt as stop:
        _say("stopped", *getattr(stop, "__notes__", ()))
        return 128 + (stop.signal if isinstance(stop, Interrupted) else signal.SIGINT)


def _say(*lines: str) -> None:
    with suppress(OSError):  # after a hang-up there is no terminal
        print(*lines, sep="\n", file=sys.stderr)
