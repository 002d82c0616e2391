# The still streams with every task labelled.
format_version: 1
benchmarks: [law_school, adult, bank, dutch, census_kdd, diabetes]
strategies:
  - constant
  - low_rate
  - source_only
  - self_training
  - finetune
  - replay
  - ewc
  - lwf
  - faruli
  - fair_projection
  - gap_replay
  - blind_shift
  - parity_shift
  - parity_tracker
  - balanced_moments
  - fair_mtl
  - fair_mtl_deep
labelled: all
seeds: 5
keep_models: false
