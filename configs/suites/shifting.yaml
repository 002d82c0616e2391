# The streams of images, text and many classes, with one labelled task.
format_version: 1
benchmarks: [oulad, oulad_outcomes, rotated_digits, fairface, liar]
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
seeds: 5
keep_models: false
