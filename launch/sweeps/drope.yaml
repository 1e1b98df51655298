# DroPE (Gelberg et al. 2025): train with RoPE, remove it, and train on. For a cluster; NOT RUN at
# full size. Published, at 494M with RoPE removed after 14,000 of 16,000 steps: a perplexity of 21.73,
# against 21.72 with RoPE throughout and 23.77 with no encoding. That model has AdamW and no
# QK-norm, and its second stage has 3.3 times the first one's rate.
name: drope
datasets: [{name: pile, max_tokens: 3B, valid_tokens: 2.6M}]
seq_lens: 1024
sizes: [10m, 125m]
recipes: modern # its QK-norm keeps the switch stable
encodings:
  - rope
  - none
  # The controls get a second stage too, so that all three see the same tokens and schedule.
  # The paper fitted its scale of 0.412 to its own model; fit yours as docs/encodings.md says.
  - {name: drope, type: none, long_window_scale: 0.412, continues: rope, train: &second {steps: 1250}}
  - {name: rope-on, type: rope, continues: rope, train: *second}
  - {name: none-on, type: none, continues: none, train: *second}
train: {steps: 8750, batch_tokens: 262144, lr: auto, warmup: 200, precision: bf16}
eval: {curve_tokens: 262144, length_multiples: [2, 4]}
report: {baseline: drope, pairs: baseline}
