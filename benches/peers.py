"""The other learners that the benchmark runs beside Riskband."""

import time
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from pyoperon.sklearn import SymbolicRegressor
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from generated import Problem


def last_within(scores: Any, wrong: Any, rate: float) -> float:
    """The highest score up to which the share of wrong answers, with one more counted, is within `rate`."""
    order = np.argsort(scores)
    passing = np.flatnonzero((np.cumsum(wrong[order]) + 1) <= rate * np.arange(2, len(order) + 2))
    return float(scores[order[passing[-1]]]) if len(passing) else -np.inf


def lightgbm_with_review(problem: Problem, wrong_allow: float, wrong_deny: float, seed: int) -> tuple[Any, Any]:
    """Which test rows LightGBM decides, and which it denies, with thresholds from five folds."""
    both = pd.concat([problem.train, problem.test]).drop(columns="band").astype("category")
    train, test = both.iloc[: len(problem.train)], both.iloc[len(problem.train) :]
    denied = (problem.train.band == "deny").to_numpy()
    settings: dict[str, Any] = {"learning_rate": 0.03, "colsample_bytree": 0.5, "min_data_per_group": 10}
    model = lightgbm.LGBMClassifier(n_estimators=300, random_state=seed, verbose=-1, **settings)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    held = cross_val_predict(model, train, denied, cv=folds, method="predict_proba")[:, 1]
    risk = np.asarray(model.fit(train, denied).predict_proba(test))[:, 1]
    allows, denies = risk <= last_within(held, denied, wrong_allow), -risk <= last_within(-held, ~denied, wrong_deny)
    return allows | denies, denies


def operon_row_nodes_a_second(problem: Problem) -> float:
    """Operon's whole search on one thread without constant tuning, which is its fastest rate."""
    bands = [band["name"] for band in problem.definition["bands"]]
    rows, targets = problem.train[["sl", "ol"]].to_numpy(), problem.train.band.map(bands.index).to_numpy(float)
    symbols = "add,sub,mul,div,fmin,fmax,exp,log,sqrt,abs,constant,variable"
    evaluations = 300_000 if len(rows) <= 1_000 else 30_000
    model = SymbolicRegressor(
        allowed_symbols=symbols, optimizer_iterations=0, max_evaluations=evaluations, n_threads=1, random_state=1
    )
    started = time.process_time()
    model.fit(rows, targets)
    seconds = time.process_time() - started
    length = np.mean([individual.Genotype.Length for individual in model.individuals_])
    return float(model.stats_["evaluation_count"] * length * len(rows) / seconds)
