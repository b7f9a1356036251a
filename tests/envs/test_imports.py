import importlib
import pickle
import sys
from pathlib import Path

import cloudpickle
import gymnasium as gym
import pytest

from active_il import make_env
from active_il.envs.imports import import_named
from active_il.errors import InputError


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes modules into a working folder that is not on the path, and forgets them after."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in ("", ".")])

    def write(**files):
        for name, text in files.items():
            file = Path(name.replace("__in__", "/") + ".py")
            file.parent.mkdir(exist_ok=True)
            file.write_text(text)

    yield write
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]


def test_a_named_module_imports_its_siblings_at_once_and_later(write):
    write(
        my_main="import my_a\nfrom my_pack.b import B\n"
        "def total():\n    import my_late\n    return my_a.A + B + my_late.C",
        my_a="A = 1",
        my_pack__in__b="from my_a import A\nB = 10 * A",
        my_late="C = 100",
    )
    path = list(sys.path)
    assert import_named("my_main", "a test").total() == 111
    assert sys.path == path


def test_no_library_runs_a_stray_file_even_while_a_named_module_imports_it(write, monkeypatch):
    write(
        my_stray="open('ran', 'w').close()",
        site__in__my_library="try:\n    import my_stray\nexcept ImportError:\n    pass",
        my_main="import my_library",
    )
    monkeypatch.syspath_prepend("site")
    import_named("my_main", "a test")
    import_named("my_library", "a test")
    with pytest.raises(ImportError):
        importlib.import_module("my_stray")
    assert "my_library" in sys.modules and not Path("ran").exists()


def test_its_functions_reach_a_worker_that_cannot_import_it(write):
    write(my_main="import my_a\ndef act(x):\n    return x + my_a.one()", my_a="def one(): return 1")
    sent = cloudpickle.dumps(import_named("my_main", "a test").act)
    for name in ("my_main", "my_a"):
        del sys.modules[name]
        Path(f"{name}.py").unlink()
    assert pickle.loads(sent)(1) == 2


def test_a_task_may_name_its_entry_point_in_a_sibling(write):
    write(
        my_tasks="import gymnasium\ngymnasium.register('Mine-v0', 'my_env:Mine')",
        my_env="from gymnasium.envs.classic_control import CartPoleEnv as Mine",
    )
    assert make_env("my_tasks:Mine-v0").reset().shape == (1, 4)
    del gym.registry["Mine-v0"]


@pytest.mark.parametrize("text", ["def (", "import my_missing", "raise SystemExit(3)"])
def test_a_broken_module_gets_one_message(write, text):
    write(my_main=text)
    with pytest.raises(InputError, match="cannot import 'my_main' for a test"):
        import_named("my_main", "a test")
