# What tuning once, shared trunks and seeds as needed save: docs/design.md has a run of it.
name: savings
datasets: [{name: pile-bytes, type: pile, tokenizer: byte, max_tokens: 38M, valid_tokens: 500k}]
seq_lens: 64
sizes:
  - {name: 7k, layers: 2, width: 16, heads: 1}
  - {name: 25k, layers: 2, width: 32, heads: 2}
  - {name: 100k, layers: 2, width: 64, heads: 4}
recipes: gpt2
encodings: [none, learned, alibi, rope]
seeds: {min: 3, max: 16}
tune_at: {size: 25k}
train:
  steps: [250, 500, 1000, 2000]
  batch_tokens: 1024
  lr: auto
  parametrization: mup
  decay: wsd
  warmup: 50
eval: {max_tokens: 131072, curve_tokens: 4096}
