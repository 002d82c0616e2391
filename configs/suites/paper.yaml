# The FaRULi paper's six datasets, with one labelled task.
format_version: 1
benchmarks: [law_school, adult, bank, dutch, census_kdd, diabetes]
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
  - fair_projection
  - gap_replay
  - parity_shift
  - group_threshold
  - fair_mtl
  - fair_mtl_deep
seeds: 5
keep_models: false
