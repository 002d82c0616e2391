"""Sentences passed at London's central criminal court, decade by decade."""

from io import BytesIO

import numpy as np
import pandas as pd

from lifelong_fair import About, DataFile, TableBenchmark

URL = (
    "https://raw.githubusercontent.com/sharonhoward/voa/"
    "67c1b4098589a6b20c6466bd8fe993d4b26d518a/OBV2/obv_defendants_trials.tsv"
)
SHA256 = "8a9e76a0dfcdb45a2ec18123bd01b8dd059d46b72cbfa1ae6538672a2644d33a"
# A name gives the gender away, and the age is almost always blank at first.
FEATURES = ["deft_offcat", "deft_offsub", "deft_versub", "speech"]
WORD_COUNTS = ["trial_total_wc", "deft_total_wc"]
# It takes in 1880, the last year.
LAST_DECADE = 1870


class OldBailey(TableBenchmark):
    """A sentence of death, transportation or penal servitude, by gender, from 1780 to 1880."""

    about = About(
        source=URL,
        licence="CC BY-SA 4.0; its own source may forbid commercial use",
        citation="Howard, Old Bailey Voices 1780-1880, version 2 (Digital Panopticon), from Old "
        "Bailey Online and the Old Bailey Corpus",
        task_sizes=(848, 1015, 1062, 1950, 2007, 2612, 2501, 1366, 1277, 1131),
        group_shares={"female": 0.199, "male": 0.801},
        weaknesses="It holds only those who were found guilty, and the sentence that was passed, "
        "not the one carried out. Two features count the words of the trial's printed report, "
        "which was written after the sentence.",
    )
    files = (DataFile("old_bailey/obv_defendants_trials.tsv", SHA256, URL),)
    label = "severe"
    favourable = 0
    sensitive = "gender"
    task = "decade"
    first_task = "1780s"
    time_ordered = True

    def read(self, *contents: bytes) -> pd.DataFrame:
        rows = pd.read_csv(BytesIO(contents[0]), sep="\t")
        rows = rows.dropna(subset=["deft_gender", "deft_puncat"])
        rows = rows[(rows["deft_vercat"] == "guilty") & (rows["deft_punsub"] != "sentenceRespited")]
        is_severe = rows["deft_puncat"].isin(["death", "transport"])
        decade = (rows["year"] // 10 * 10).clip(upper=LAST_DECADE)
        # Rounded, since a logarithm's last bit differs between processors.
        words = np.log1p(rows[WORD_COUNTS]).round(6).add_prefix("log_")
        return rows[FEATURES].assign(
            **words,
            severe=(is_severe | (rows["deft_punsub"] == "penalServitude")).astype(int),
            gender=rows["deft_gender"],
            decade=pd.Categorical(decade.astype(str) + "s", ordered=True),
        )
