"""Refuses a scenario whose settings contradict each other, or that its data cannot serve."""

from dataclasses import replace

from lifelong_fair import limits
from lifelong_fair.config import Settings
from lifelong_fair.data.benchmark import Loaded
from lifelong_fair.data.stated_outcome import is_stated, refuse_unstated
from lifelong_fair.errors import ConfigError
from lifelong_fair.metrics.kinds import KINDS


def resolved_settings(settings: Settings, data: Loaded, offline: bool = False) -> Settings:
    """As the run is recorded. An upper bound has every label at once, and no memory limit."""
    lookahead = 1 if settings.keeps_order else settings.lookahead or data.table.lookahead or "all"
    if offline:
        settings = replace(settings, labelled="all", label_delay=None, labels_of="all", memory=None)
    return replace(settings, lookahead=lookahead)


def check_scenario(settings: Settings, data: Loaded, offline: bool = False) -> None:
    delay, scored, recipe = settings.label_delay, settings.scored, data.table.recipe
    tasks, has_classes = len(data.table.tasks), KINDS[recipe.target].has_classes
    is_labelled, is_selective = settings.labelled == "all", settings.labels_of == "approved"
    faults = {
        "--labels-of says which late labels come, and none is late. Add --label-delay.": (
            settings.labels_of != "all" and not delay
        ),
        "--label-delay holds labels back, and --labelled all gives them at once. Drop one.": (
            delay and is_labelled
        ),
        "--scored live leaves out the tasks that come with labels, and here all of them do. "
        + ("It needs a second task." if tasks == 1 else "Use --label-delay, not --labelled all."): (
            scored == "live" and (tasks == 1 or (is_labelled and not offline))
        ),
        f"With --label-delay {delay}, no label comes before this stream of {tasks} task(s) ends. "
        + (f"The longest delay is {tasks - 2}." if tasks > 2 else "A delay needs three tasks."): (
            delay and delay > tasks - 2
        ),
        "With --label-delay or --scored, tasks keep their order. Leave out --lookahead.": (
            settings.keeps_order and settings.lookahead not in (None, 1)
        ),
        f"--all-rows leaves no rows to score, so --scored {scored} would do nothing.": (
            settings.all_rows and scored != "end"
        ),
        "--scored seen is for a label with classes, and this one is numeric.": (
            scored == "seen" and not has_classes
        ),
        "--labels-of approved needs a favourable outcome, and a numeric label has none.": (
            is_selective and not has_classes
        ),
        f"--labels-of approved needs a favourable outcome, and of {len(recipe.classes)} classes "
        "none is that. Name it with --favourable.": (
            is_selective and len(recipe.classes) > 2 and recipe.favourable is None
        ),
    }
    for fault in filter(faults.__getitem__, faults):
        raise ConfigError(fault)
    if scored == "seen":
        way_out = "Its cost grows with their square. Merge some, or use --scored end or live."
        limits.require_at_most(tasks, limits.SEEN_TASKS, "Tasks with --scored seen", way_out)
    if has_classes and not is_stated(data.config["name"], recipe.roles, recipe.label_values):
        if is_selective:
            refuse_unstated("--labels-of approved", recipe.label_values)
        if settings.approval_rate is not None:
            refuse_unstated("An approval rate", recipe.label_values)
