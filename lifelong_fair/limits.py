"""The largest input that is accepted."""

from lifelong_fair.errors import DataError

ROWS = 10_000_000
COLUMNS = 5_000
ENCODED_COLUMNS = 5_000
ENCODED_CELLS = 1_000_000_000
TASKS = 2_000
# With `--scored seen`, which scores every task so far at each step, and keeps all those scores.
SEEN_TASKS = 100
GROUPS = 100
CLASSES = 100
# A record keeps a count for each task, group, label and prediction.
COUNTS = 2_000_000
EMBEDDED_ROWS = 1_000_000
PIXEL_BYTES = 8_000_000_000
IMAGE_FILE_BYTES = 200_000_000
LINE_BYTES = 1_000_000
# No table within the limits on rows and cells is larger as text.
UNPACKED_BYTES = 25 * 2**30
SHEET_CELLS = 20_000_000
# Of a workbook's XML. Finding the extent of this much takes a few seconds.
XLSX_BYTES = 750_000_000
ODS_BYTES = 200_000_000
YAML_BYTES = 200_000
YAML_DEPTH = 20
YAML_VALUES = 50_000


def require_at_most(count: int, limit: int, what: str, way_out: str) -> None:
    if count > limit:
        raise DataError(f"{what}: {count:,}, and the limit is {limit:,}. {way_out}")
