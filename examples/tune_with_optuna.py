"""Chooses a strategy's options on validation rows with Optuna, and then tests them on new seeds."""

import argparse

import optuna

import lifelong_fair as lf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--benchmark", default="adult")
parser.add_argument("--trials", type=int, default=20)
arguments = parser.parse_args()


def fair_accuracy(options: dict[str, float], seeds: range, part: str) -> float:
    strategy = {"name": "fair_projection", **options}
    runs = [lf.run(arguments.benchmark, strategy, seed=seed, probes=False) for seed in seeds]
    return lf.pool(runs, part=part)["fair_accuracy"].value or 0.0


def objective(trial: optuna.Trial) -> float:
    options = {
        "fairness_weight": trial.suggest_float("fairness_weight", 1, 1000, log=True),
        "ridge": trial.suggest_float("ridge", 0.001, 1, log=True),
    }
    return fair_accuracy(options, range(100, 102), "validation")


study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(objective, n_trials=arguments.trials)
print(f"{study.best_params} has {study.best_value:.3f} on validation rows.")
print(f"On the test rows of other seeds: {fair_accuracy(study.best_params, range(3), 'test'):.3f}")
