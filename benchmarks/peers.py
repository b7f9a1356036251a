"""Speed beside the peers, each case in a fresh process, in turn. Run it on an idle machine.

python benchmarks/peers.py [--repeats N] [--device cuda] [NAME ...]
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

CASES = Path(__file__).with_name("cases.py")
# Each row's first case is ours; the others are what it is compared with.
ROWS = {
    "pong-equal-work": ("nature_ours", "nature_sb3"),
    "cartpole-equal-work": ("cartpole_ours", "cartpole_sb3", "cartpole_sbx"),
    "sac-equal-work": ("sac_ours", "sac_sb3"),
    "pong-default": ("pong_alone",),
    "pong-default-with-teacher": ("pong_taught",),
    "pong-evaluation": ("evaluation", "bare_emulator"),
    "efd-frogger4x": ("efd", "dense_efd"),
}
COMMANDS = {"help": ["--help"], "mistyped-option": ["train", "pong", "--techer", "pong"]}


def rate(case: str, device: str) -> float:
    result = subprocess.run([sys.executable, CASES, case, device], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{case} failed (the peers need the `bench` extra):\n{result.stderr}")
    return json.loads(result.stdout.splitlines()[-1])


def seconds(arguments: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("active-il"), *arguments], capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*ROWS, *COMMANDS])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    rows = {name: ROWS[name] for name in options.names if name not in COMMANDS}
    rates = {case: [] for cases in rows.values() for case in cases}
    for _ in range(options.repeats):
        for case, measured in rates.items():
            measured.append(rate(case, options.device))
            print(f"{case}: {measured[-1]:,.0f}", file=sys.stderr)
    median = {case: statistics.median(measured) for case, measured in rates.items()}
    for name, (ours, *peers) in rows.items():
        ratios = [f"{median[ours] / median[p]:.2f}x {p} ({median[p]:,.0f})" for p in peers]
        print(f"{name:28}{median[ours]:8,.0f} steps/s  " + ", ".join(ratios))
    for name in COMMANDS.keys() & options.names:
        print(f"{name:28}{statistics.median(seconds(COMMANDS[name]) for _ in range(7)):8.2f} s")


if __name__ == "__main__":
    main()
