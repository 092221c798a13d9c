"""Measures the selection of attacks beside HiGHS: `python3 benches/selection.py DATA [PART ...]`.

DATA holds a folder for each instance, with catalogue.json, observed.json and expected.json.
The parts are `solvers` and `paper`; the default is both. It needs `pip install -r benches/requirements.txt`.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import highspy
import numpy as np

from learner import PROGRAM, ROOT, table


def detect(folder: Path, flags: str) -> Any:
    command = f"detect observed.json --catalogue catalogue.json --threads 1 --json {flags}".split()
    return json.loads(subprocess.run([PROGRAM, *command], cwd=folder, capture_output=True, check=False).stdout)


def highs(folder: Path, seconds: float) -> float:
    attacks = json.loads((folder / "catalogue.json").read_text())["attacks"]
    seen = json.loads((folder / "observed.json").read_text())
    rows = {event: row for row, event in enumerate(seen)}
    solver = highspy.Highs()
    for option, value in {"output_flag": False, "threads": 1, "time_limit": seconds, "mip_rel_gap": 0.0}.items():
        solver.setOptionValue(option, value)
    for count in seen.values():
        solver.addRow(-highspy.kHighsInf, count, 0, [], [])
    for attack in attacks:
        needs = attack["needs"]
        solver.addCol(-attack["weight"], 0, 1, len(needs), [rows[event] for event in needs], list(needs.values()))
    solver.changeColsIntegrality(len(attacks), np.arange(len(attacks)), [highspy.HighsVarType.kInteger] * len(attacks))
    solver.run()
    return max(0.0, -float(solver.getInfo().objective_function_value))


def solvers(data: Path) -> Iterator[list[str]]:
    instances = sorted(folder for folder in data.iterdir() if folder.name != "paper")
    for name, folders in groupby(instances, lambda folder: re.sub(r"-\d+$", "", folder.name)):
        gaps = []
        for folder in folders:
            best = json.loads((folder / "expected.json").read_text())["best_value"]
            ours = [detect(folder, f"--seconds 0.1 --seed {seed}") for seed in range(1, 6)]
            values = [mean(one["value"] for one in ours), highs(folder, 1.0), ours[0]["upper_bound"]]
            gaps.append([100 * (value / best - 1) for value in values])
        yield [name, *(f"{gap:+.3f}" for gap in np.mean(gaps, axis=0))]


def main() -> None:
    data, parts = Path(sys.argv[1]), sys.argv[2:] or ["solvers", "paper"]
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    if "solvers" in parts:
        table("Instances | Riskband, 0.1 s | HiGHS, 1 s | Riskband's upper bound", solvers(data))
    if "paper" in parts:
        with ThreadPoolExecutor(2) as pool:
            runs = pool.map(lambda seed: detect(data / "paper", f"--method paper-ga --seed {seed}"), range(1, 31))
            found = [len(one["verdicts"]) for one in runs]
        table("Attacks that paper-ga finds | Standard deviation", iter([[f"{mean(found):.1f}", f"{stdev(found):.1f}"]]))


if __name__ == "__main__":
    main()
