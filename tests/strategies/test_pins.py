import json

import pins
import pytest

PINS = json.loads(pins.FILE.read_bytes())
# With and without vector instructions, a score differs by up to 6e-6, and a height by 2e-5.
ACROSS_PROCESSORS = {"abs": 1e-4, "rel": 1e-5}
# Their search for multipliers stops early, and rounding moves where: by up to 0.023 in a score.
SEARCHING = dict.fromkeys(("blind_shift", "parity_bridge"), ACROSS_PROCESSORS | {"abs": 0.05})


@pytest.mark.parametrize("name", pins.NAMES)
def test_a_built_in_behaves_as_its_version_did(name):
    assert pins.key(name) in PINS, "`make pins` pins a new version."
    pinned, runs = PINS[pins.key(name)], pins.tiny_runs(name)
    advice = f"{name} behaves differently: raise its `version`, and run `make pins`."
    assert runs.keys() == pinned.keys(), advice
    for protocol, run in runs.items():
        assert run["order"] == pinned[protocol]["order"], advice
        allowed = SEARCHING.get(name, ACROSS_PROCESSORS)
        assert run["scores"] == pytest.approx(pinned[protocol]["scores"], **allowed), advice


@pytest.mark.parametrize("name", ["adversarial_debiasing", "alfr", "laftr", "fairl", "faruli"])
def test_a_baseline_without_its_memory_is_its_first_version(name):
    weights = {"alfr": 30}.get(name, 10)
    runs = pins.tiny_runs(name, gap_memory=0, fairness_weight=weights)
    for protocol, pinned in PINS[f"{name} version 1"].items():
        assert runs[protocol]["scores"] == pytest.approx(pinned["scores"], **ACROSS_PROCESSORS)
