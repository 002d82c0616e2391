"""The largest data that a run accepts."""

from lifelong_fair.errors import DataError

ROWS = 10_000_000
ENCODED_COLUMNS = 5_000
ENCODED_CELLS = 1_000_000_000
TASKS = 500
GROUPS = 100


def require_at_most(count: int, limit: int, what: str, way_out: str) -> None:
    if count > limit:
        raise DataError(f"{what}: {count:,}, and the limit is {limit:,}. {way_out}")
