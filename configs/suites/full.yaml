# The still streams and three more tables, on both tracks. The last four strategies need all labels.
format_version: 1
benchmarks:
  [law_school, adult, bank, dutch, census_kdd, diabetes, acs_income, census_industry, bank_months]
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
  - finetune
  - replay
  - ewc
  - lwf
labelled: [1, all]
seeds: 3
keep_models: false
