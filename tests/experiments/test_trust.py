"""A folder that someone else made never chooses what is imported."""

import shutil
import sys
from pathlib import Path

import pytest
import tomli_w

MARKING = "open('imported', 'w').close()\ndef teach(obs): return 0\n"
TRAIN = "train cartpole --steps 20 --eval-every 0 --method early"


@pytest.fixture(autouse=True)
def planted(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    Path("planted.py").write_text(MARKING)
    yield
    sys.modules.pop("planted", None)


def forget():
    sys.modules.pop("planted", None)
    Path("imported").unlink()


@pytest.mark.parametrize(
    "names",
    [
        {"teacher": "planted:teach"},
        {"task": "planted:CartPole-v1"},
        {"wrapper": "planted:teach(a=1)"},
        {"method": "planted:Rule"},
        {"teacher": "cartpole", "observe": "planted:teach"},
        {"teacher": "cartpole", "observe": "planted"},
    ],
)
@pytest.mark.parametrize("head", [{}, {"version": 1}, {"version": 2, "signatures": ["0" * 32]}])
def test_a_received_config_imports_nothing(cli, names, head):
    received = Path("runs/grid/seed=0")
    received.mkdir(parents=True)
    (received / "advice.log").touch()
    (received / "config.toml").write_text(tomli_w.dumps(head | {"task": "cartpole"} | names))
    for line in (f"resume {received}", f"train --config {received}/config.toml"):
        code, _, error = cli(line)
        assert (code, "--trust planted" in error) == (2, True)
    Path("grid.toml").write_text('task = "cartpole"\n[sweep]\nseed = [0]')
    assert "other settings" in cli("sweep grid.toml")[1]
    cli("report runs"), cli(f"evaluate {received} --task cartpole"), cli(f"export {received} a.zip")
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    "names",
    [
        {"env": {"wrappers": ["planted:teach"]}},
        {"learner": {"method": "planted:Rule"}},
        {"learner": {"custom_objects": {"teachers": "planted:teach"}}},
    ],
)
def test_code_cannot_be_named_among_the_arguments(cli, names):
    Path("config.toml").write_text(tomli_w.dumps({"task": "cartpole"} | names))
    code, _, error = cli("resume .")
    assert (code, "cannot be set through" in error) == (2, True)
    assert not Path("imported").exists()


def test_own_runs_resume_and_others_need_their_module_named(cli, monkeypatch, tmp_path):
    assert cli(f"{TRAIN} --teacher planted:teach --out run")[0] == 0
    assert str(tmp_path) not in sys.path
    Path("run").rename("moved")
    assert cli("resume moved --steps 22")[0] == 0
    forget()

    # The signature is of no use beside another module of the same name.
    shutil.copytree("moved", "theirs/run")
    shutil.copy("planted.py", "theirs")
    monkeypatch.chdir("theirs")
    assert cli("resume run --steps 24")[0] == 2
    assert not Path("imported").exists()

    monkeypatch.chdir(tmp_path)
    for number, consent in enumerate(("--trust planted", "--teacher planted:teach")):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / f"another user {number}"))
        assert cli("resume moved --steps 24")[0] == 2
        assert not Path("imported").exists()
        assert cli(f"resume moved --steps 24 {consent}")[0] == 0
        assert cli("resume moved --steps 26")[0] == 0
        forget()


def test_a_config_that_the_user_wrote_needs_no_consent(cli):
    Path("config.toml").write_text('teacher = "planted:teach"')
    assert cli(f"{TRAIN} --config config.toml")[0] == 0
    assert Path("imported").exists()
