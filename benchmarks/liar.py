"""LIAR: political statements that PolitiFact rated."""

import csv
from io import BytesIO

import pandas as pd

from lifelong_fair import About, DataFile, TableBenchmark

URL = "https://sites.cs.ucsb.edu/~william/data/liar_dataset.zip"
SHA256 = {
    "train": "23ef8cb7ff57b25c941100d0744039cebc595d65a67ea190f72b330a658d8c36",
    "valid": "8dd3d7ed1a11e78ed7df090c9eddb0f91147f895850c78d49dd7b4e88fd09a16",
    "test": "ee41e2c741e0019216952625145af8c4aa8c8d3057ec68284b134267bb845e6f",
}
# The speaker gives away the party, and the speaker's counts of ratings include this one.
COLUMNS = {1: "rating", 2: "statement", 3: "subjects", 7: "party"}


class Liar(TableBenchmark):
    """A statement rated half-true or better, by party, from its text alone, across 14 subjects."""

    about = About(
        source=URL,
        licence="for research only; the statements' copyright stays with their sources",
        citation='Wang (2017), "Liar, Liar Pants on Fire": A New Benchmark Dataset for Fake News '
        "Detection, ACL",
        task_sizes=(933, 240, 585, 291, 525, 401, 266, 437, 300, 750, 320, 204, 220, 325),
        group_shares={"democrat": 0.405, "republican": 0.595},
        weaknesses="Expect little: a statement's truth can hardly be read from its words, and the "
        "tasks are small. The fact-checker chose which statements to rate, so the labels do not "
        "measure the parties' honesty. A speaker can be in both training and test rows.",
    )
    files = tuple(DataFile(f"liar/{name}.tsv", sha, URL) for name, sha in SHA256.items())
    label = "half_true_or_better"
    sensitive = "party"
    task = "subject"
    first_task = "economy"
    min_task_rows = 200
    text = "statement"
    # Some statements were rated twice.
    split_by = "statement"

    def read(self, *contents: bytes) -> pd.DataFrame:
        # Its quotation marks are unbalanced, and would swallow rows.
        plain = {"sep": "\t", "header": None, "quoting": csv.QUOTE_NONE, "usecols": list(COLUMNS)}
        parts = [pd.read_csv(BytesIO(content), **plain) for content in contents]
        frame = pd.concat(parts, ignore_index=True).rename(columns=COLUMNS)
        frame = frame[frame["party"].isin(["democrat", "republican"]) & frame["subjects"].notna()]
        frame["subject"] = frame.pop("subjects").str.partition(",")[0]
        frame["half_true_or_better"] = frame.pop("rating").isin(
            ["half-true", "mostly-true", "true"]
        )
        return frame
