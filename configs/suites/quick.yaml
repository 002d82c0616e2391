# A first look, on the bundled data. Each strategy runs with its defaults.
format_version: 1
benchmarks: [adult]
strategies:
  - constant
  - low_rate
  - source_only
  - faruli
  - fair_projection
  - parity_shift
  - group_threshold
  - fair_mtl_deep
seeds: 5
settings: 1
probes: false
