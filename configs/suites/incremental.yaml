# Class-incremental learning on Biased MNIST, with the same memory for every strategy.
# A run takes a minute or more, so each strategy has one setting, as in the field's own tables.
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
  - {name: faruli, title: faruli, fairness_weight: 1}
  - name: fairl
    title: fairl
    encoder: lifelong_fair.strategies.common.perceptron:perceptron
    gap_memory: 0
    batch_size: 64
    batches: 500
    fairness_weight: 1
    learning_rate: 0.0003
  - &avalanche
    name: naive
    title: naive
    encoder: lifelong_fair.strategies.common.perceptron:perceptron
    batch_size: 64
    learning_rate: 0.001
    epochs: 3
  - {<<: *avalanche, name: replay, title: replay}
  - {<<: *avalanche, name: der, title: der, epochs: 9}
  - {<<: *avalanche, name: er_ace, title: er_ace, epochs: 9}
  - {<<: *avalanche, name: gdumb, title: gdumb, epochs: 60}
  - {<<: *avalanche, name: icarl, title: icarl, epochs: 9}
  - joint
labelled: all
scored: seen
criterion: equal_opportunity
budget: 0.1
memory: 8MB
settings: 1
seeds: 5
keep_models: false
