"""The side of the adapter that needs Avalanche. Only learning imports it, which takes seconds."""

from lifelong_fair import import_avalanche

import_avalanche()
