import json

import pins
import pytest

PINS = json.loads(pins.FILE.read_bytes())
# With and without vector instructions, a score differs by up to 6e-6, and a height by 2e-5.
ACROSS_PROCESSORS = {"abs": 1e-4, "rel": 1e-5}


@pytest.mark.parametrize("name", pins.NAMES)
def test_a_built_in_behaves_as_its_version_did(name):
    assert pins.key(name) in PINS, "`make pins` pins a new version."
    pinned, runs = PINS[pins.key(name)], pins.tiny_runs(name)
    advice = f"{name} behaves differently: raise its `version`, and run `make pins`."
    assert runs.keys() == pinned.keys(), advice
    for protocol, run in runs.items():
        assert run["order"] == pinned[protocol]["order"], advice
        assert run["scores"] == pytest.approx(pinned[protocol]["scores"], **ACROSS_PROCESSORS), (
            advice
        )
