# The headline: still and shifting streams, with one labelled task.
format_version: 1
benchmarks:
  [law_school, adult, bank, dutch, census_kdd, diabetes, oulad, rotated_digits, fairface]
strategies:
  - constant
  - low_rate
  - source_only
  - self_training
  - adversarial_debiasing
  - laftr
  - alfr
  - fairl
  - faruli
  - unfairl
  - fair_consistency
  - fair_projection
  - exponentiated_gradient
  - gap_replay
  - blind_shift
  - parity_bridge
  - parity_shift
  - group_threshold
  - fair_mtl
  - fair_mtl_deep
seeds: 10
parts:
  still:
    benchmarks: [law_school, adult, bank, dutch, census_kdd, diabetes]
  shifting:
    benchmarks: [oulad, rotated_digits, fairface]
    seeds: 5
keep_models: false
