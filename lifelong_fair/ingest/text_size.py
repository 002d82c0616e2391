"""Holds a text file to the limits from its bytes, since parsing one that is past them is slow."""

from collections.abc import Iterable, Iterator

import numpy as np

from lifelong_fair import limits
from lifelong_fair.errors import DataError

# Under the limit on a line, so that only a line which spans blocks can be too long.
BLOCK_BYTES = 2**19
_FEED, _RETURN = b"\n\r"


class LineCount:
    """The rows of a data set so far, over all its files."""

    def __init__(self) -> None:
        self.rows = 0

    def add(self, rows: int, name: str) -> None:
        self.rows += rows
        if self.rows > limits.ROWS:
            raise DataError(
                f"With {name}, the data has over {limits.ROWS:,} rows, the limit. Use a sample."
            )

    def checked(self, blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
        """The blocks of one text file, until it is past a limit."""
        self.rows -= 1  # The header.
        length, held = 0, b""
        for block in blocks:
            ends = [at for at in (block.find(b"\n"), block.find(b"\r")) if at >= 0]
            length += min(ends, default=len(block))
            if length > limits.LINE_BYTES:
                raise DataError(
                    f"{name} has a line of over {limits.LINE_BYTES:,} bytes, the limit. "
                    "Check that it is a table, with a row on each line."
                )
            if ends:
                length = len(block) - 1 - max(block.rfind(b"\n"), block.rfind(b"\r"))
            # A return at the very end may have its feed in the next block.
            text = (whole := held + block).rstrip(b"\r\0")
            held = whole[len(text) :][:4]
            self.add(_line_ends(text), name)
            yield block
        self.add(b"\r" in held, name)


def _line_ends(text: bytes) -> int:
    """Of Unix, Windows or an old Mac, in UTF-8 or UTF-16."""
    codes = np.frombuffer(text + b"\0", np.uint8)
    returns = np.flatnonzero(codes == _RETURN)
    after = np.where(codes[returns + 1], codes[returns + 1], codes[returns + 2])
    # Windows writes a return before each feed, and Python's csv module there writes two.
    return int(np.count_nonzero(codes == _FEED) + ((after != _FEED) & (after != _RETURN)).sum())
