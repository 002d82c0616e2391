# Equalised odds, on the tables whose groups are large enough to resolve it.
# The last five strategies train for it. The others are yardsticks.
format_version: 1
benchmarks: [dutch, census_kdd, diabetes, acs_income]
strategies:
  - constant
  - source_only
  - faruli
  - exponentiated_gradient
  - gap_replay
  - blind_shift
  - parity_shift
  - group_threshold
criterion: equalised_odds
seeds: 3
keep_models: false
