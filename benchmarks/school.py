"""Exam records of the Inner London Education Authority, 1985 to 1987."""

from io import BytesIO

import pandas as pd

from lifelong_fair import About, DataFile, TableBenchmark

URL = "https://www.bristol.ac.uk/cmm/media/migrated/ilea567.zip"
SHA256 = "57bbbfd28db39a1383661fdce8719fa8f5b29ec6d0881292ade5f2d8c3774a68"
# The same rows, in copies that end with a plain line feed and no end-of-file mark.
SHA256_OF_COPIES = "ceb04bd41d5c15b2040213b10da19abcbdcbc6137a9a02d5cb4cd0c561ca04b8"
WIDTHS = {
    "year": 1,
    "school": 3,
    "score": 2,
    "free_meals": 2,
    "top_band_share": 2,
    "gender": 1,
    "band": 1,
    "ethnic_group": 2,
    "school_gender": 1,
    "denomination": 1,
}
ETHNIC_GROUPS = (
    "British or Irish,African,Arab,Bangladeshi,Caribbean,Greek,Indian,Pakistani,South-East Asian,"
    "Turkish,other"
)
CODES = {
    "year": {1: "1985", 2: "1986", 3: "1987"},
    "gender": {0: "boy", 1: "girl"},
    "band": {1: "low", 2: "high", 3: "middle"},
    "ethnic_group": dict(enumerate(ETHNIC_GROUPS.split(","), start=1)),
    "school_gender": {1: "mixed", 2: "boys", 3: "girls"},
    "denomination": {1: "maintained", 2: "Church of England", 3: "Roman Catholic"},
}
TASK_SIZES = (
    "251 200 91 95 212 40 57 47 113 160 182 215 113 25 34 110 123 103 182 107 137 86 45 146 201 "
    "36 67 146 68 137 92 189 180 103 165 119 145 73 234 105 140 100 129 140 35 198 175 136 176 46 "
    "91 157 50 150 184 65 154 88 76 181 74 168 94 131 181 48 64 175 46 62 140 249 81 116 30 22 "
    "109 57 74 81 150 107 60 83 92 100 116 96 130 47 60 151 55 29 163 135 90 110 179 72 43 155 73 "
    "159 115 107 69 83 34 129 212 51 120 38 125 157 54 128 77 39 42 102 39 97 96 97 185 64 112 "
    "232 31 59 238 215 151 28 79 72 23 "
)


class School(TableBenchmark):
    """A pupil's exam score from 1 to 70, by gender, across 139 schools."""

    about = About(
        source=URL,
        licence="none was found",
        citation="Nuttall, Goldstein, Prosser and Rasbash (1989), Differential school "
        "effectiveness; distributed by the Centre for Multilevel Modelling, Bristol",
        task_sizes=tuple(map(int, TASK_SIZES.split())),
        group_shares={"boy": 0.482, "girl": 0.518},
        weaknesses="75 schools have one gender, and so no gap. A school has about 33 test rows, "
        "so its gaps are mostly sampling noise. Only three features differ within a school.",
    )
    files = (DataFile("ilea_school/ILEA567.DAT", SHA256, URL, also=(SHA256_OF_COPIES,)),)
    label = "score"
    target = "numeric"
    sensitive = "gender"
    task = "school"

    def read(self, *contents: bytes) -> pd.DataFrame:
        # Fields touch, so the file cannot be split at spaces.
        text = BytesIO(contents[0].rstrip(b"\x1a"))
        frame = pd.read_fwf(text, widths=list(WIDTHS.values()), names=list(WIDTHS))
        return frame.assign(**{n: frame[n].map(c).astype("category") for n, c in CODES.items()})
