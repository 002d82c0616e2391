# A stream of text and one of four classes, with the strategies that serve both.
format_version: 1
benchmarks: [liar, oulad_outcomes]
strategies:
  - constant
  - source_only
  - self_training
  - adversarial_debiasing
  - laftr
  - alfr
  - fairl
  - faruli
  - unfairl
  - fair_consistency
  - gap_replay
  - blind_shift
  - parity_bridge
  - parity_shift
  - fair_mtl_deep
seeds: 3
keep_models: false
