# Class-incremental learning on Biased MNIST, with the same memory for every strategy.
# To give another strategy memory_replay's network, set its encoder to
# lifelong_fair.strategies.common.perceptron:perceptron.
format_version: 1
benchmarks: [biased_digits]
strategies:
  - constant
  - memory_replay
  - balanced_replay
  - fsw
  - balanced_moments
  - name: fairl
    encoder: lifelong_fair.strategies.common.perceptron:perceptron
    gap_memory: 0
    batch_size: 64
    batches: 500
    search: {fairness_weight: [1, 12], learning_rate: [0.0003, 0.001]}
  - joint
labelled: all
scored: seen
criterion: equal_opportunity
budget: 0.1
memory: 8MB
seeds: 5
keep_models: false
