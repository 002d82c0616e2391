"""UCI Census-Income (KDD), by class of worker and by industry."""

from dataclasses import replace
from io import BytesIO

import pandas as pd

from lifelong_fair import About, DataFile, TableBenchmark

URL = "https://archive.ics.uci.edu/static/public/117/census+income+kdd.zip"
CHECKSUMS = {
    "data": "3676a81db7d3528f3f8b9f3c699d0f0aa28db45e6e994fa0b8ed38327539ee86",
    "test": "98402b1ab879573d0a7f38a699a40258080e25e33d3401e7bf9c96d3fa0fab8c",
}
COLUMNS = """
    age class_of_worker industry_code occupation_code education wage_per_hour in_education
    marital_status industry occupation race hispanic_origin sex union_member unemployment_reason
    employment_status capital_gains capital_losses dividends tax_filer previous_region
    previous_state household_detail household_summary weight moved_msa moved_region
    moved_within_region same_house previous_sunbelt employer_size parents_present father_country
    mother_country birth_country citizenship own_business veterans_questionnaire veterans_benefits
    weeks_worked year income
"""
CODES = ("industry_code", "occupation_code", "own_business", "veterans_benefits")


def read_census(*contents: bytes) -> pd.DataFrame:
    """Both files, without the sampling weight."""
    text = BytesIO(b"".join(contents))
    frame = pd.read_csv(text, names=COLUMNS.split(), skipinitialspace=True, keep_default_na=False)
    return (
        frame.drop(columns="weight")
        .astype(dict.fromkeys(CODES, str))
        .astype(dict.fromkeys(CODES, "category"))
    )


class CensusKdd(TableBenchmark):
    """Income over $50K, by sex, across 6 classes of worker."""

    about = About(
        source=URL,
        licence="CC BY 4.0",
        citation="US Census Bureau, Census-Income (KDD), doi:10.24432/C5N30T",
        task_sizes=(108099, 4330, 11617, 4913, 12725, 6394),
        group_shares={"Female": 0.472, "Male": 0.528},
        weaknesses="From 1994 and 1995. Private employees are three quarters of the rows, so the "
        "labelled task dominates every mean. Wage, gains and dividends are parts of income.",
    )
    files = tuple(
        DataFile(f"census_income_kdd/census-income.{part}", sha256, URL)
        for part, sha256 in CHECKSUMS.items()
    )
    label = "income"
    positive = "50000+."
    sensitive = "sex"
    task = "class_of_worker"
    min_task_rows = 200

    def read(self, *contents: bytes) -> pd.DataFrame:
        frame = read_census(*contents)
        unpaid = ["Not in universe", "Never worked", "Without pay"]
        return frame[~frame["class_of_worker"].isin(unpaid)]


class CensusIndustry(CensusKdd):
    """Income over $50K, by sex, across 22 industries."""

    about = replace(
        CensusKdd.about,
        task_sizes=(
            25782,
            4481,
            8636,
            1776,
            9051,
            12510,
            2472,
            9164,
            289,
            5815,
            13460,
            10291,
            6987,
            888,
            6686,
            4393,
            1440,
            6788,
            3771,
            6420,
            1748,
            5418,
        ),
        group_shares={"Female": 0.473, "Male": 0.527},
        weaknesses="From 1994 and 1995. Some industries have almost no positives, or few women. "
        "Wage, gains and dividends are parts of income.",
    )
    task = "industry"

    def read(self, *contents: bytes) -> pd.DataFrame:
        frame = read_census(*contents)
        kept = ~frame["industry"].isin(["Not in universe or children", "Armed Forces"])
        # The finer code would name the task.
        return frame[kept].drop(columns="industry_code")
