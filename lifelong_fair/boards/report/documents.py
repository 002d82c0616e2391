"""``leaderboard.md``."""

from collections.abc import Sequence

import pandas as pd

from lifelong_fair.boards.report.display import TrackViews, cell_text, definitions
from lifelong_fair.markup import markdown_table, markdown_text


def markdown(tracks: Sequence[TrackViews]) -> str:
    parts = ["# Leaderboard", *definitions(tracks[0].objective).values()]
    for track in tracks:
        parts.append(f"## {track.title.capitalize()}")
        for view in track.shown:
            parts += filter(None, [f"### {markdown_text(view.title)}", markdown_text(view.remark)])
            if view.doubts:
                parts.append(f"**Doubts about the data.** {markdown_text(view.doubts)}")
            for heading, rows in view.sections():
                cells = [[cell_text(row, column) for column in view.columns] for row in rows]
                table = pd.DataFrame(cells, None, [one.heading for one in view.columns], object)
                parts += [f"**{heading}**", markdown_table(table)]
    return "\n\n".join(parts) + "\n"
