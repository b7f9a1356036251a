import multiprocessing.util
import os
import signal
import tempfile
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from active_il.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
multiprocessing.util.get_temp_dir()  # now, since each test's temporary folder is removed after it


@pytest.fixture(autouse=True)
def own_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    with tempfile.TemporaryDirectory() as scratch:  # for recovery files; short, for Ray's sockets
        monkeypatch.setenv("TMPDIR", scratch)
        monkeypatch.setattr(tempfile, "tempdir", scratch)
        yield


@pytest.fixture
def zoo():
    path = os.environ.get("ACTIVE_IL_ZOO")
    if not path:
        pytest.skip("set ACTIVE_IL_ZOO to a copy of DLR-RM/rl-trained-agents")
    return Path(path)


@pytest.fixture
def cli(capsys):
    """Runs a command line, and returns its exit code, output and errors."""

    def run(line, *more):
        try:
            code = main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run
