# Streams in time order, whose labels come a step late. Each task is scored when it arrives.
format_version: 1
benchmarks: [cces, nls_wages, old_bailey, gss_party, oulad]
strategies:
  - constant
  - frozen_linear
  - refit_linear
  - refit_trees
  - window_linear
  - window_trees
  - finetune
  - replay
  - faruli
  - fair_projection
  - gap_replay
  - blind_shift
  - parity_shift
  - parity_tracker
  - tracker_bound
label_delay: 1
scored: live
probes: false
seeds: 5
parts:
  drifting:
    benchmarks: [cces, nls_wages, old_bailey, gss_party]
  delay_3:
    options: {label_delay: 3}
  approved:
    options: {labels_of: approved}
keep_models: false
