"""Solves large purpose models beside Storm and QuantEcon, and audits a million logged steps.

purposes.py RISKBAND [solve] [memory] [audit]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import quantecon
import scipy.sparse
import stormpy

ACTIONS = 4
RUNS = 3


@dataclass
class Model:
    """For each state and action: three successors, their probabilities in hundredths, and a reward."""

    name: str
    to: Any
    shares: Any
    rewards: Any

    def matrix(self) -> Any:
        rows = len(self.rewards)
        places = (np.repeat(np.arange(rows), 3), self.to.ravel())
        return scipy.sparse.csr_matrix((self.shares.ravel() / 100, places), shape=(rows, rows // ACTIONS))

    def write(self, path: Path, discount: float) -> None:
        matrix = self.matrix()
        with path.open("w") as file:
            file.write(f'{{"discount": {discount}, "purposes": ["p"], "transitions": [')
            for row, reward in enumerate(self.rewards.tolist()):
                span = slice(*matrix.indptr[row : row + 2])
                pairs = zip(matrix.indices[span].tolist(), matrix.data[span].tolist(), strict=True)
                to = ", ".join(f'"s{state}": {share:.2f}' for state, share in pairs)
                head = f'{"," * (row > 0)}\n{{"state": "s{row // ACTIONS}", "action": "a{row % ACTIONS}"'
                file.write(f'{head}, "to": {{{to}}}, "rewards": {{"p": {reward}}}}}')
            file.write("]}")


def grid(side: int, again: bool = False) -> Model:
    """A move slips to each side one time in ten. The far corner pays, and keeps you or sends you back."""
    x, y = np.divmod(np.arange(side * side), side)
    ends = [
        np.clip(x + dx, 0, side - 1) * side + np.clip(y + dy, 0, side - 1)
        for dx, dy in ((1, 0), (0, 1), (-1, 0), (0, -1))
    ]
    to = np.stack([np.stack([ends[(action + slip) % 4] for slip in (0, 1, 3)], 1) for action in range(ACTIONS)], 1)
    rewards = np.zeros((side * side, ACTIONS))
    to[-1], rewards[-1] = 0 if again else side * side - 1, 1
    shares = np.tile([80, 10, 10], (rewards.size, 1))
    return Model("grid with restart" if again else "slippery grid", to.reshape(-1, 3), shares, rewards.ravel())


def scattered(name: str, states: int, successors: Callable[[Any, Any], Any]) -> Model:
    random, rows = np.random.default_rng(1), states * ACTIONS
    shares = 1 + random.multinomial(97, random.dirichlet(np.ones(3), rows))
    return Model(name, successors(random, np.arange(rows) // ACTIONS), shares, random.random(rows).round(3))


def mixing(states: int) -> Model:
    return scattered("random", states, lambda random, own: random.integers(states, size=(len(own), 3)))


def layered(states: int, width: int = 1_000) -> Model:
    """Each layer leads to the next, and the last stays where it is."""

    def successors(random: Any, own: Any) -> Any:
        onward = (own[:, None] // width + 1) * width + random.integers(width, size=(len(own), 3))
        return np.where(onward < states, onward, own[:, None])

    return scattered("layered", states, successors)


def run(*command: Any) -> tuple[Any, Any]:
    """The JSON that a command prints, and the resources that it used."""
    with tempfile.TemporaryFile() as out:
        usage = os.wait4(subprocess.Popen([*map(str, command), "--json"], stdout=out).pid, 0)[2]
        out.seek(0)
        return json.load(out), usage


def fastest(work: Callable[[], Any]) -> tuple[float, Any]:
    times: list[float] = []
    while len(times) < RUNS and sum(times) < 10:
        started, result = time.perf_counter(), work()
        times.append(time.perf_counter() - started)
    return min(times), result


def with_quantecon(model: Model, discount: float) -> tuple[float, Any]:
    states, actions = np.divmod(np.arange(len(model.rewards)), ACTIONS)
    problem = quantecon.markov.DiscreteDP(model.rewards, model.matrix(), discount, states, actions)
    return fastest(lambda: problem.solve("modified_policy_iteration", epsilon=1e-6, max_iter=10**6).v)


def with_storm(model: Model, discount: float) -> tuple[float, Any]:
    matrix, states = model.matrix(), len(model.rewards) // ACTIONS
    builder = stormpy.datastructures.SparseMatrixBuilder(force_dimensions=False, has_custom_row_grouping=True)
    for row in range(len(model.rewards)):
        if row % ACTIONS == 0:
            builder.new_row_group(row)
        for place in range(*matrix.indptr[row : row + 2]):
            builder.add_next_value(row, int(matrix.indices[place]), float(matrix.data[place]))
    labels = stormpy.models.StateLabeling(states)
    labels.add_label("init")
    labels.add_label_to_state("init", 0)
    rewards = {"p": stormpy.models.SparseRewardModel(optional_state_action_reward_vector=model.rewards.tolist())}
    built = stormpy.models.SparseMdp(stormpy.models.SparseModelComponents(builder.build(), labels, rewards))
    question = stormpy.parse_property(f"Rmax=? [Cdiscount={discount}]")
    seconds, result = fastest(lambda: stormpy.model_checking(built, question))
    return seconds, np.array([result.get_value(state) for state in range(states)])


def solve(riskband: str, file: Path) -> None:
    print("model, discount, riskband, on one thread, storm, quantecon, ratio, proved error, off storm, off quantecon")
    for model in grid(316), mixing(100_000), layered(100_000), grid(316, again=True):
        for discount in 0.95, 0.999:
            model.write(file, discount)
            runs = [
                [run(riskband, "purpose", "solve", "--model", file, "--threads", threads)[0] for _ in range(RUNS)]
                for threads in (os.cpu_count(), 1)
            ]
            own, alone = (min(answer["seconds"] for answer in answers) for answers in runs)
            values = np.array(
                [runs[0][0]["values"]["p"][f"s{state}"] for state in range(len(model.rewards) // ACTIONS)]
            )
            peers = with_storm(model, discount), with_quantecon(model, discount)
            times = [f"{seconds:.3f}" for seconds in (own, alone, peers[0][0], peers[1][0])]
            errors = [runs[0][0]["error"]["p"], *(np.abs(values - theirs).max() for _, theirs in peers)]
            ratio = min(seconds for seconds, _ in peers) / own
            print(
                model.name,
                discount,
                *times,
                f"{ratio:.1f}",
                *(f"{error:.0e}" for error in errors),
                sep=", ",
                flush=True,
            )


def memory(riskband: str, file: Path) -> None:
    """GNU time measures it, since a child of this process would inherit its peak."""
    for model in mixing(1_000_000), grid(1_000):
        model.write(file, 0.95)
        command = ["/usr/bin/time", "-f", f"{model.name}: %M KiB, %e s in all", riskband, "purpose", "solve"]
        print(f"{run(*command, '--model', file)[0]['seconds']:.2f} s to solve", flush=True)


def audit(riskband: str, file: Path) -> None:
    """Cases of 20 steps in a random model, where one step in a hundred is drawn at random."""
    model, random, log = mixing(1_000), np.random.default_rng(2), file.with_suffix(".csv")
    model.write(file, 0.95)
    solution = run(riskband, "purpose", "solve", "--model", file, "--actions")[0]["actions"]["p"]
    best = np.array([int(solution[f"s{state}"]["optimal"][0][1:]) for state in range(1_000)])
    states = random.integers(1_000, size=50_000)
    with log.open("w") as out:
        out.write("case,state,action,actor,time\n")
        for step in range(20):
            actions = np.where(
                random.random(len(states)) < 0.01, random.integers(ACTIONS, size=len(states)), best[states]
            )
            for case, (state, action) in enumerate(zip(states, actions, strict=True)):
                out.write(f"c{case},s{state},a{action},u{case % 500},2026-03-01 {step:02}:{case % 60:02}:00\n")
            states = model.to[states * ACTIONS + actions, random.integers(3, size=len(states))]
    for name, more in ("with states", []), ("without", ["--column", "state="]):
        report, usage = run(riskband, "purpose", "audit", log, "--model", file, "--only-for", "p", *more)
        print(f"{name}: {report['steps']} steps, {usage.ru_utime + usage.ru_stime:.2f} CPU s, {report['outcomes']}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in solve, memory, audit:
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(sys.argv[1], Path(folder) / "model.json")
