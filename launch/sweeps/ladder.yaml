# From 3m to 1.3b on both corpora, at three lengths of training. For a cluster; NOT RUN at full size.
# `plan`: 480 to 660 runs, 1.0e21 to 1.6e21 FLOPs (2,800 to 4,400 GPU-hours at 100 TFLOP/s), up to 3 TiB.
# On WikiText-103 the longest budget is some twenty epochs, so expect the caveat `repeated_data`.
name: ladder
datasets:
  - {name: pile, max_tokens: 3B, valid_tokens: 2.6M}
  - {name: wikitext-103, model: {dropout: 0.1}}
seq_lens: 1024
sizes:
  - 3m
  - 10m
  - {name: 125m, parallel: {ranks_per_run: 4}}
  - {name: 350m, parallel: {ranks_per_run: 8}}
  - {name: 1.3b, parallel: {ranks_per_run: 8, shard_optimizer: true}}
recipes: gpt2
encodings: [none, learned, sinusoidal, alibi, rope]
seeds: {min: 3, max: 8}
tune_at: {size: 10m}
train:
  tokens: [625M, 1.25B, 2.5B]
  batch_tokens: 262144
  lr: auto
  parametrization: mup
  decay: wsd
  warmup: 200
  precision: bf16
eval: {curve_tokens: 262144, length_multiples: [4]}
report: {baseline: rope}
