"""The Dutch census of 2001."""

import re
from io import BytesIO

import pandas as pd

from lifelong_fair import About, DataFile, TableBenchmark

URL = (
    "https://raw.githubusercontent.com/tailequy/fairness_dataset/"
    "abb5a18b822ba56a221c5311082e192e85000b95/Dutch_census/dutch_census_2001.arff"
)
SHA256 = "0e7e3f32668919c239db820f625815e1ea834c71402cdea595e03ef08c8616ef"


class Dutch(TableBenchmark):
    """Having a high-level occupation, by sex, across 10 age bands."""

    about = About(
        source=URL,
        licence="under copyright; no permission to redistribute was found",
        citation="Statistics Netherlands and Minnesota Population Center, Dutch Virtual Census "
        "2001; extract of Žliobaitė, Kamiran and Calders (2011)",
        task_sizes=(8748, 3801, 4770, 6292, 8289, 8478, 7880, 7021, 3881, 1022),
        group_shares={"female": 0.502, "male": 0.498},
        weaknesses="Every column is a category code, with no codebook; 1 as male is the customary "
        "reading. Seven rows in ten repeat an earlier one, so the splits share identical rows.",
    )
    files = (DataFile("dutch_census/dutch_census_2001.arff", SHA256, URL),)
    label = "occupation"
    positive = "2_1"
    sensitive = "sex"
    task = "age"
    min_task_rows = 200

    def read(self, *contents: bytes) -> pd.DataFrame:
        names = re.findall(r"^@attribute (\S+)", contents[0].decode(), re.MULTILINE)
        frame = pd.read_csv(BytesIO(contents[0]), names=names, comment="@", dtype=str)
        frame["sex"] = frame["sex"].map({"1": "male", "2": "female"})
        return frame.astype("category")
