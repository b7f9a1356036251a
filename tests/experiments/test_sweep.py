import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from stable_baselines3 import PPO

from active_il.advice.log import AdviceLog
from active_il.errors import InputError
from active_il.experiments.cluster import gpu_share, placement
from active_il.experiments.config import Config
from active_il.experiments.folder import RunFolder
from active_il.experiments.grid import expand

BASE = 'task = "cartpole"\nmethod = "early"\nsteps = 120\nbudget = 40\nstop-when-solved = false\n'


def test_every_combination_gets_a_safe_name_of_its_own():
    grid = {"teacher": ["a/b", "a_b", ["../x", "y"]], "learner": {"gamma": [0.9, 0.5]}, "seed": 3}
    configs = expand({"task": "cartpole", "learner": {"tau": 0.1}, "sweep": grid})
    assert len(configs) == 6
    assert not any("/" in name for name in configs)
    assert configs["learner.gamma=0.5,seed=3,teacher=a_b"].learner == {"tau": 0.1, "gamma": 0.5}
    for grid, cause in (
        ({"sed": [1]}, "did you mean 'seed'"),
        ({"seed": []}, "empty"),
        ({}, "needs a"),
    ):
        with pytest.raises(InputError, match=cause):
            expand({"task": "cartpole", "sweep": grid})


def test_a_killed_worker_a_failure_and_a_second_pass(cli):
    Path("grid.toml").write_text(
        BASE + '[sweep]\nteacher = ["tests.toys:deadly", "cartpole", "gone.zip"]'
    )
    code, out, _ = cli("sweep grid.toml --jobs 2")
    assert code == 1
    assert "failed: teacher=gone.zip: teacher gone.zip does not exist" in out
    summaries = sorted(Path("runs/grid").glob("*/summary.json"))
    assert [RunFolder(file.parent).read_summary().queries for file in summaries] == [40, 40]
    assert Path("died").exists()
    assert Path("bill").stat().st_size == 39 * 17  # the call that was cut short counted
    Path("grid.toml").write_text(BASE + '[sweep]\nteacher = ["tests.toys:deadly", "cartpole"]')
    untouched = summaries[0].stat().st_mtime_ns
    summaries[1].unlink()
    assert cli("sweep grid.toml")[0] == 0
    assert (summaries[0].stat().st_mtime_ns, summaries[1].exists()) == (untouched, True)
    Path("grid.toml").write_text("seed = 5\n" + Path("grid.toml").read_text())
    assert "other settings" in cli("sweep grid.toml")[1]


def test_ctrl_c_leaves_a_checkpoint_and_imports_nothing_from_the_working_folder():
    grid = BASE.replace("40", "9000").replace("120", "9000") + "eval-every = 0\n"
    Path("grid.toml").write_text(grid + '[sweep]\nteacher = ["tests.toys:billed"]\nseed = [0, 1]')
    for name in ("gym", "tensorflow", "pickle", "runpy"):
        Path(f"{name}.py").write_text("open('imported', 'w').close()")
    sweep = subprocess.Popen(
        [Path(sys.executable).with_name("active-il"), "sweep", "grid.toml", "--jobs", "1"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not Path("bill").exists():
        assert sweep.poll() is None
        time.sleep(0.01)
    os.killpg(sweep.pid, signal.SIGINT)  # as a terminal does
    error = sweep.communicate(timeout=120)[1]
    assert (sweep.returncode, "Traceback" in error) == (130, False)
    (folder,) = map(RunFolder, Path("runs/grid").iterdir())
    assert folder.read_checkpoint_summary().queries == len(AdviceLog.read(folder.path).queries) > 0
    assert not Path("imported").exists()


def test_a_sweep_knows_released_folders_and_moved_teachers(cli):
    released = Path(__file__).parents[1] / "released/version1/query"
    shutil.copytree(released, "runs/old/seed=0")
    settings = "[learner]\nstakes = 1.0\nbuffer_size = 400\npolicy_kwargs.net_arch = [16]\n"
    head = 'task = "cartpole"\nteacher = "cartpole"\nsteps = 200\nstop-when-solved = false\n'
    Path("old.toml").write_text(f"{head}budget = 40\n{settings}[sweep]\nseed = [0]")
    assert cli("sweep old.toml")[::2] == (0, "1 runs were finished already\n")
    Path("old.toml").write_text(f"{head}{settings}[sweep]\nseed = [0]")
    assert "other settings (budget)" in cli("sweep old.toml")[1]

    shutil.copy(released / "model.zip", "a.zip")
    assert cli("train cartpole --teacher a.zip --steps 20 --out runs/new/seed=0")[0] == 0
    Path("a.zip").rename("b.zip")
    grid = 'task = "cartpole"\nsteps = 20\nteacher = "{}"\n[sweep]\nseed = [0]'
    Path("new.toml").write_text(grid.format("b.zip"))
    assert cli("sweep new.toml")[0] == 0
    shutil.copy("runs/new/seed=0/model.zip", "a.zip")
    Path("new.toml").write_text(grid.format("a.zip"))
    assert "has been replaced" in cli("sweep new.toml")[1]


def test_ray_runs_share_the_gpus():
    assert [gpu_share(*sizes) for sizes in ((0, 4), (4, 2), (2, 8), (2, 5))] == [0, 1, 0.25, 0.3333]
    for device, share, expected in (
        ("auto", 0.5, (0.5, "cuda")),
        ("auto", 0, (0, "cpu")),
        ("cpu", 0.5, (0, "cpu")),
        ("cuda:3", 0.5, (0.5, "cuda")),
    ):
        assert placement(Config("pong", device=device), share) == expected
    assert placement(Config("frogger1x", method="efd"), 1) == (0, "cpu")


# The nodes see an empty folder where the driver's files are, and the head has no CPU to run on.
CLUSTER = """
set -e
ip link set lo up
export RAY_USAGE_STATS_ENABLED=0 RAY_AUTH_MODE=token
export RAY_AUTH_TOKEN=$(head -c 16 /dev/urandom | base32)
node() {
  unshare --mount sh -c 'mount -t tmpfs none "$PWD" && cd / && exec "$@"' - "$1/ray" start \\
    --node-ip-address 127.0.0.1 --disable-usage-stats --object-store-memory 200000000 "${@:2}"
}
node "$1" --head --port 6390 --num-cpus 0 --include-dashboard false --temp-dir "$2"
node "$1" --address 127.0.0.1:6390 --num-cpus 1
"$1/python" -m active_il.cli sweep grid.toml --ray 127.0.0.1:6390
"""
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
DIES_ONCE = """
import os
from bills import BILL
from active_il import AskRule

class Always(AskRule):
    def score(self, view):
        return view.values[:, 0]

def teach(obs):
    with open(BILL, "ab") as bill:
        bill.write(b".")
    if os.path.getsize(BILL) == 3:
        os.kill(os.getpid(), 9)
    return 0
"""


def test_a_two_node_ray_cluster_with_no_shared_disk():
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.call([*ISOLATED, "true"]):
        pytest.skip("needs Linux network namespaces and iproute2")
    PPO("MlpPolicy", "CartPole-v1").save("agent")
    Path("grid.toml").write_text(
        BASE
        + '[[sweep]]\nteacher = ["agent.zip", "mine:teach"]\n'
        + '[[sweep]]\nteacher = "random"\nmethod = "mine:Always"'
    )
    with tempfile.TemporaryDirectory() as scratch:  # short, as socket paths must be
        Path("mine.py").write_text(DIES_ONCE)
        Path("bills.py").write_text(f"BILL = '{scratch}/bill'")
        command = [*ISOLATED, "bash", "-c", CLUSTER, "-", Path(sys.executable).parent, scratch]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stdout + result.stderr
        assert Path(scratch, "bill").stat().st_size == 40
    by_rule, *folders = [RunFolder(path) for path in sorted(Path("runs/grid").iterdir())]
    assert by_rule.read_summary().queries > 0
    assert folders[0].read_config().teacher == (str(Path("agent.zip").absolute()),)
    assert [folder.read_summary().queries for folder in folders] == [40, 40]
    assert [len(AdviceLog.read(folder.path).answers) for folder in folders] == [40, 39]
    assert all(folder.model.exists() for folder in folders)
