"""NIST's excerpts of the American Community Survey."""

from io import BytesIO

import pandas as pd

from lifelong_fair import About, DataFile, TableBenchmark

FOLDER = (
    "https://raw.githubusercontent.com/usnistgov/SDNist/76b74a1ed2725f35980b786b8f00764117cd9bdb/"
    "BenchmarkData/ACSDataExcerpts/national"
)
CHECKSUMS = {
    "national2018.csv": "d3f9b74f95d4bd55add179957812c3cd46756be1fd58f565a9ef53522cb4ce3a",
    "national2019.csv": "9e039c8e47c9e998d60f66fd50ec620fc2d0703decdc21f3069c9844fbef979b",
}
CODES = "MSP HISP RAC1P HOUSING_TYPE OWN_RENT INDP_CAT EDU DVET DREM DPHY DEYE DEAR"
INCOME = ("PINCP", "PINCP_DECILE", "POVPIP")
PLACE = ("PUMA", "DENSITY")
WEIGHTS = ("PWGTP", "WGTP")


class AcsIncome(TableBenchmark):
    """Income over $50,000, by sex, across 16 US states (named by FIPS code)."""

    about = About(
        source=FOLDER,
        licence="US government work; copying is allowed with acknowledgement of NIST",
        citation="NIST, ACS Data Excerpts (2018 and 2019), in usnistgov/SDNist",
        task_sizes=(
            4347,
            1045,
            3786,
            2078,
            1706,
            3533,
            2024,
            3602,
            1646,
            1627,
            1485,
            2797,
            1705,
            2974,
            3299,
            1695,
        ),
        group_shares={"female": 0.516, "male": 0.484},
        weaknesses="Not folktables' ACSIncome: it has no occupation or hours worked. Each state is "
        "one or two areas picked for diversity, which do not represent it.",
    )
    files = tuple(
        DataFile(f"acs_nist/{name}", sha256, f"{FOLDER}/{name}")
        for name, sha256 in CHECKSUMS.items()
    )
    label = "high_income"
    sensitive = "SEX"
    task = "state"
    min_task_rows = 200

    def read(self, *contents: bytes) -> pd.DataFrame:
        as_text = dict.fromkeys(CODES.split(), str)
        years = [pd.read_csv(BytesIO(year), na_values="N", dtype=as_text) for year in contents]
        frame = pd.concat(years, ignore_index=True).query("AGEP > 16 and PINCP > 100")
        frame["high_income"] = frame["PINCP"] > 50_000
        frame["state"] = frame["PUMA"].str[:2]
        frame["SEX"] = frame["SEX"].map({1: "male", 2: "female"})
        frame = frame.astype(dict.fromkeys(as_text, "category"))
        # INDP is a finer form of INDP_CAT, with hundreds of codes.
        return frame.drop(columns=[*INCOME, *PLACE, *WEIGHTS, "INDP"])
