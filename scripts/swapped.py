"""Benchmarks with the two groups' names exchanged, for ``scores.py --benchmarks swapped:NAME``."""

import pandas as pd

from lifelong_fair.benchmarks import adult, law_school


class LawSchool(law_school.LawSchool):
    def read(self, *contents: bytes) -> pd.DataFrame:
        return super().read(*contents).replace({"race": {"black": "white", "white": "black"}})


class Adult(adult.Adult):
    def read(self, *contents: bytes) -> pd.DataFrame:
        return super().read(*contents).replace({"sex": {"Female": "Male", "Male": "Female"}})
