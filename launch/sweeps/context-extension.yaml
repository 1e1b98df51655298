# Which way of stretching RoPE is best after a short second stage at eight times the length?
# For a cluster; NOT RUN at full size. Each of the last three continues the run of `rope` at 1024.
name: context-extension
datasets: [{name: pile, max_tokens: 3B, valid_tokens: 2.6M}]
seq_lens:
  - 1024
  - {len: 8192, continues: 1024, train: {tokens: 250M, lr: 2e-4, decay: linear, final_lr_ratio: 0}}
sizes: [10m, 125m]
recipes: llama
encodings:
  - rope
  - {name: base-500k, type: rope, base: 500000, continues: rope}
  - {name: interpolated, type: rope, scaling: linear, factor: 8, continues: rope}
  - {name: yarn, type: rope, scaling: yarn, factor: 8, continues: rope}
exclude: {seq_len: 1024, encoding: [base-500k, interpolated, yarn]}
train: {tokens: 2.5B, batch_tokens: 262144, lr: auto, warmup: 200, precision: bf16}
eval: {curve_tokens: 262144, position_segments: 8}
report: {baseline: rope}
