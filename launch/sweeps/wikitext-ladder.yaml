# Six encodings on a ladder of sizes, for a few GPUs; NOT RUN at full size.
# `plan`: 360 to 576 runs, 1.7e19 to 3.1e19 FLOPs (48 to 85 GPU-hours at 100 TFLOP/s), up to 340 GiB.
name: wikitext-ladder
datasets: wikitext-103
seq_lens: [256, 1024]
sizes: [1m, 10m, {name: 125m, parallel: {ranks_per_run: 4}}]
recipes: gpt2
encodings: [none, learned, sinusoidal, alibi, t5, rope]
seeds: {min: 3, max: 8}
tune_at: {size: 1m}
train:
  tokens: [100M, 200M, 400M] # under four epochs
  batch_tokens: 65536
  lr: auto
  parametrization: mup
  decay: wsd
  warmup: 200
  precision: bf16
eval: {curve_tokens: 65536}
report: {baseline: rope}
