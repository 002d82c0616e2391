"""The one table in a data file of R's."""

import hashlib
from io import BytesIO

import pandas as pd
from rich.console import Console

from lifelong_fair.data.frame_cache import cached_frame


def read_r_table(content: bytes) -> pd.DataFrame:
    """Numbers as floats, and all else as text.

    It can take over a minute. So it is cached by the file alone, and no option or new release of a
    benchmark has it parsed again.
    """
    return cached_frame(hashlib.sha256(content).hexdigest(), lambda: _parse(content))


def _parse(content: bytes) -> pd.DataFrame:
    # Imported late: only two benchmarks need it, and only once.
    import rdata

    known = rdata.conversion.DEFAULT_CLASS_MAP
    with_tibbles = {**known, "tbl_df": known["data.frame"]}
    with Console(stderr=True).status("Reading R's data file. It is slow, and is done once."):
        (frame,) = rdata.read_rda(BytesIO(content), constructor_dict=with_tibbles).values()
    kinds = dict.fromkeys(frame, "str") | dict.fromkeys(frame.select_dtypes("number"), "float64")
    return frame.astype(kinds).reset_index(drop=True)
