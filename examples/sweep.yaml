# wandb sweep examples/sweep.yaml, and then the `wandb agent` command that it prints.
project: lifelong-fair
method: bayes
run_cap: 20
metric:
  name: validation/fair_accuracy
  goal: maximize
# Each parameter is a flag of `lifelong-fair run`.
command: [lifelong-fair, run, "${args}"]
parameters:
  benchmark: {value: adult}
  strategy: {value: gap_replay}
  seed: {value: 100} # Seeds from 0 are for publishing.
  probes: {value: false}
  strategy.budget_share: {distribution: log_uniform_values, min: 0.3, max: 3}
  strategy.learning_rate: {values: [0.001, 0.003, 0.01]}
