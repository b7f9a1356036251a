"""Real processes, stopped in every way. They are forked from a warm one to save the imports."""

import multiprocessing
import os
import resource
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from active_il import QueryDQN
from active_il.advice.log import AdviceLog
from active_il.cli.main import main
from active_il.experiments.folder import RunFolder
from tests import toys
from tests.toys import scalars

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["tests.experiments.test_recovery", "active_il.experiments.deep_run", "torch._dynamo"]
)
TRAIN = "train cartpole --teacher tests.toys:billed --no-stop-when-solved --eval-every 0 --out run"


def command(line, folder, state, file_limit):
    os.chdir(folder)
    os.environ["XDG_STATE_HOME"] = state
    for number in (signal.SIGINT, signal.SIGHUP):  # the tests may be running under nohup
        signal.signal(number, signal.SIG_DFL)
    if file_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    sys.exit(main(line.split()))


def start(line, file_limit=None):
    arguments = line, Path.cwd(), os.environ["XDG_STATE_HOME"], file_limit
    process = PROCESSES.Process(target=command, args=arguments, daemon=True)
    process.start()
    return process


def billed():
    data = Path("bill").read_bytes() if Path("bill").exists() else b""
    return [data[i : i + 17] for i in range(0, len(data), 17)]


def logged(log):
    return [answer.obs.tobytes() + bytes([answer.action]) for answer in log.answers]


def wait_for_answers(process, count):
    deadline = time.monotonic() + 120
    while len(billed()) < count:
        assert process.is_alive()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_fifty_kills_lose_nothing(cli):
    rng, kept = np.random.default_rng(0), []
    line = f"{TRAIN} --method early --budget 100000 --checkpoint-seconds 0.02"
    for _ in range(50):
        process = start(line)
        if kept and rng.random() < 0.2:
            time.sleep(rng.uniform(0, 0.3))  # while it starts up
        else:
            wait_for_answers(process, len(billed()) + rng.integers(1, 40))
            time.sleep(rng.uniform(0, 0.05))
        process.kill()
        process.join()
        answers = logged(AdviceLog.read("run"))
        assert answers[: len(kept)] == kept
        kept, line = answers, "resume run"
    budget = len(AdviceLog.read("run").queries) + 25
    assert cli(f"resume run --budget {budget} --steps {budget + 50}")[0] == 0
    log = AdviceLog.read("run")
    assert len(billed()) <= RunFolder("run").read_summary().queries == budget
    # An answer can be missing only if the kill came before the teacher returned it.
    cut_short = {query.obs.tobytes() for query in log.queries if query.action is None}
    assert {answer[:16] for answer in set(billed()) - set(logged(log))} <= cut_short
    assert len(cut_short) <= 50
    model = QueryDQN.load("run/checkpoint.zip", "cartpole")
    assert model.replay_buffer.size() == model.num_timesteps == budget + 50
    steps = [step for step, _ in scalars("run")["teacher/queries"]]
    assert steps == sorted(set(steps))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_leaves_a_checkpoint_and_the_schedules_carry_on(cli, number):
    line = f"{TRAIN} --method query-paper --budget 150 --steps 1200"
    process = start(line)
    wait_for_answers(process, 30)
    os.kill(process.pid, number)
    process.join()
    assert process.exitcode == 128 + number
    assert 30 <= QueryDQN.load("run/checkpoint.zip").n_queries == len(billed())
    assert cli("resume run")[0] == 0
    assert logged(AdviceLog.read("run")) == billed()
    cli(line.replace("--out run", "--out straight"))
    a, b = (QueryDQN.load(f"{name}/checkpoint.zip", "cartpole") for name in ("run", "straight"))
    for name in ("exploration_rate", "n_updates", "n_queries", "counters"):
        assert getattr(a, name) == getattr(b, name)


def hanging(obs):
    if len(billed()) == 5:
        Path("hung").touch()
        time.sleep(600)
    return toys.billed(obs)


def test_a_hung_teacher_obeys_a_signal():
    process = start(f"{TRAIN} --method early".replace("tests.toys:billed", f"{__name__}:hanging"))
    while not Path("hung").exists():
        assert process.is_alive()
        time.sleep(0.002)
    process.terminate()
    process.join(60)
    assert process.exitcode == 128 + signal.SIGTERM
    assert QueryDQN.load("run/checkpoint.zip").n_queries == 6
    assert logged(AdviceLog.read("run")) == billed()


@pytest.mark.parametrize("limit", [3000, 100_000])  # the log fills up, or the checkpoint does
def test_a_full_disk(cli, limit):
    process = start(f"{TRAIN} --method early --budget 100 --steps 200", limit)
    process.join()
    assert process.exitcode == 1
    assert logged(AdviceLog.read("run")) == billed() != []
    assert cli("resume run")[0] == 0
    assert len(billed()) == RunFolder("run").read_summary().queries == 100


@pytest.mark.parametrize("method", ["early", "efd"])
def test_a_teacher_that_raises(cli, method):
    Path("broken").touch()
    code, _, error = cli(f"{TRAIN} --method {method} --budget 40 --steps 900")
    assert code == 2
    assert "'tests.toys:billed' raised ConnectionError" in error
    assert "active-il resume run" in error
    Path("broken").unlink()
    assert cli("resume run")[0] == 0
    assert logged(AdviceLog.read("run")) == billed()
    assert RunFolder("run").read_summary().queries == 40


def test_tensorboard_shows_one_curve_after_a_crash(cli):
    cli(f"{TRAIN} --steps 100")
    earlier = Path("run/checkpoint.zip").read_bytes()
    cli("resume run --steps 150")
    Path("run/checkpoint.zip").write_bytes(earlier)
    cli("resume run --steps 250")
    assert [step for step, _ in scalars("run")["teacher/queries"]] == [50, 100, 150, 200, 250]
