"""Generated problems for the learner's benchmark. Their test rows have no wrong labels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

TEST_ROWS = 10_000
Draw = Callable[[np.random.Generator, int], pd.DataFrame]


@dataclass
class Problem:
    name: str
    definition: dict[str, Any]
    train: pd.DataFrame
    test: pd.DataFrame


def problem(name: str, draw: Draw, bands: int, seed: int, rows: int, noise: float, **options: Any) -> Problem:
    """`draw` gives attributes and a band number. The share `noise` of training bands is drawn again."""
    random = np.random.default_rng(seed)
    train, test = draw(random, rows), draw(random, TEST_ROWS)
    train["band"] = np.where(random.random(rows) < noise, random.integers(bands, size=rows), train.band)
    names = np.array(["allow", *(f"band-{band}" for band in range(1, bands - 1)), "deny"])
    kinds = {"f": "number", "b": "boolean"}
    attributes = {column: {"type": kinds.get(train[column].dtype.kind, "category")} for column in train.columns[:-1]}
    definition = {
        "attributes": {column: attribute | options.get(column, {}) for column, attribute in attributes.items()},
        "bands": [{"name": str(band)} for band in names],
        "costs": {"under": 1, "over": 1},
    }
    return Problem(name, definition, train.assign(band=names[train.band]), test.assign(band=names[test.band]))


def fuzzy_band(sl: Any, ol: Any) -> Any:
    temptation = 10.0 ** (ol - sl) / (11 - ol)
    return np.clip(np.floor(np.log10(10.0**ol / (1 + np.exp(-3 * (temptation - 4))))), 0, 9).astype(int)


def fuzzy(name: str, seed: int, rows: int = 500, noise: float = 0.0, skew: float = 1.0) -> Problem:
    """Fuzzy MLS. With `skew` above 1, training subjects are mostly high and objects mostly low."""

    def draw(random: np.random.Generator, count: int) -> pd.DataFrame:
        power = skew if count == rows else 1.0
        sl, ol = (9 - 9 * random.random(count) ** power).round(4), (9 * random.random(count) ** power).round(4)
        return pd.DataFrame({"sl": sl, "ol": ol, "band": fuzzy_band(sl, ol)})

    bounds = {"min": 0, "max": 10}
    return problem(name, draw, 10, seed, rows, noise, sl=bounds, ol=bounds)


def without_a_band(seed: int) -> Problem:
    whole = fuzzy("Fuzzy MLS, band 4 unseen", seed, noise=0.1)
    return Problem(whole.name, whole.definition, whole.train[whole.train.band != "band-4"], whole.test)


def formula(name: str, seed: int, ranges: dict[str, tuple[float, float]], risk: str, cuts: list[float]) -> Problem:
    def draw(random: np.random.Generator, count: int) -> pd.DataFrame:
        rows = pd.DataFrame({name: random.uniform(*span, count).round(3) for name, span in ranges.items()})
        return rows.assign(band=np.searchsorted(cuts, rows.eval(risk)))

    return problem(name, draw, len(cuts) + 1, seed, 600, 0.1)


def mixed(seed: int, rows: int = 3_000, extra: int = 0) -> Problem:
    """Two rules ahead of a formula with a table, and `extra` attributes that mean nothing."""

    def draw(random: np.random.Generator, count: int) -> pd.DataFrame:
        user, owner, site = (random.integers(size, size=count) for size in (12, 12, 8))
        trust, value, blocked = random.uniform(1, 5, count), random.uniform(0, 100, count), random.random(count) < 0.05
        band = np.searchsorted([15, 30, 50], value / trust + np.array([0, 0, 4, -6, 10, 2, 20, -3])[site])
        columns = {"user": user, "owner": owner, "site": site, "trust": trust.round(2), "value": value.round(1)}
        for index in range(extra):
            columns[f"other{index}"] = random.random(count).round(3) if index % 2 else random.integers(50, size=count)
        band = np.where(blocked, 3, np.where(user == owner, 0, band))
        return pd.DataFrame(columns | {"blocked": blocked, "band": band})

    return problem("rules, formula and table", draw, 4, seed, rows, 0.05)


def approvals(seed: int) -> Problem:
    def draw(random: np.random.Generator, count: int) -> pd.DataFrame:
        role, team, other, action = (random.integers(size, size=count) for size in (6, 10, 10, 4))
        amount, mfa = random.lognormal(6, 1.5, count).round(2), random.random(count) < 0.7
        small = (team == other) & (amount < 1000) | (role >= 4) & mfa & (amount < 5000)
        band = ~(small | (action == 0) & (role != 1) & (amount < 250))
        columns = {"role": role, "subject.team": team, "resource.team": other, "action": action}
        return pd.DataFrame(columns | {"amount": amount, "mfa": mfa, "band": band.astype(int)})

    return problem("rules with thresholds", draw, 2, seed, 2_000, 0.1)


ALL: dict[str, Callable[[int], Problem]] = {
    "fuzzy 10": lambda seed: fuzzy("Fuzzy MLS, 10% wrong labels", seed, noise=0.1),
    "fuzzy 20": lambda seed: fuzzy("Fuzzy MLS, 20% wrong labels", seed, noise=0.2),
    "fuzzy skewed": lambda seed: fuzzy("Fuzzy MLS, skewed sample", seed, noise=0.1, skew=2.0),
    "fuzzy unseen": without_a_band,
    "formula product": lambda seed: formula(
        "likelihood × impact ÷ controls",
        seed,
        {"likelihood": (0, 1), "impact": (1, 1000), "controls": (1, 5), "other": (0, 1)},
        "likelihood * impact / controls",
        [10, 40, 120, 300],
    ),
    "formula distance": lambda seed: formula(
        "distance from a usual hour",
        seed,
        {"hour": (0, 24), "amount": (1, 5000), "tenure": (0, 20)},
        "abs(hour - 13) / 3 + log(amount) - sqrt(tenure)",
        [5, 7, 9],
    ),
    "mixed": mixed,
    "approvals": approvals,
}
