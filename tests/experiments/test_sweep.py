import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from stable_baselines3 import PPO

from active_il.errors import InputError
from active_il.experiments.folder import RunFolder
from active_il.experiments.grid import expand
from active_il.teachers.advice import AdviceLog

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
import os, time
calls = 0
def teach(obs):
    global calls
    calls += 1
    if calls == 15 and not os.path.exists({mark!r}):
        open({mark!r}, "w").close()
        time.sleep(5)
        os.kill(os.getpid(), 9)
    return 0
"""


def test_a_two_node_ray_cluster_with_no_shared_disk():
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.call([*ISOLATED, "true"]):
        pytest.skip("needs Linux network namespaces and iproute2")
    PPO("MlpPolicy", "CartPole-v1").save("agent")
    Path("grid.toml").write_text(BASE + '[sweep]\nteacher = ["agent.zip", "mine:teach"]')
    with tempfile.TemporaryDirectory() as scratch:  # short, as socket paths must be
        Path("mine.py").write_text(DIES_ONCE.format(mark=f"{scratch}/died"))
        command = [*ISOLATED, "bash", "-c", CLUSTER, "-", Path(sys.executable).parent, scratch]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stdout + result.stderr
        assert Path(scratch, "died").exists()
    folders = [RunFolder(path) for path in sorted(Path("runs/grid").iterdir())]
    assert folders[0].read_config().teacher == (str(Path("agent.zip").absolute()),)
    assert [folder.read_summary().queries for folder in folders] == [40, 40]
    assert [len(AdviceLog.read(folder.path).answers) for folder in folders] == [40, 39]
    assert all(folder.model.exists() for folder in folders)
