# Cho et al. 2024 at a size for a laptop, with the paper's block: trained on sums of up to 10 digits,
# and scored on up to 40. See docs/reproductions.md.
name: coupling-small
datasets: [{name: addition, max_size: 10, max_position: 42}]
seq_lens: 34
sizes: [{name: one-layer, layers: 1, width: 128, heads: 4}]
encodings:
  - {name: coupled, type: coupled, scale: paper, max_position: 42, init_std: 1}
  - {name: random-start, type: learned, scale: paper, positions: random_start, max_position: 123, init_std: 1}
  - none
seeds: [1, 2, 3]
model:
  {norm: rmsnorm, norm_place: both, norm_eps: 1e-6, activation: geglu, ffn_width: 256, bias: false,
   init: t5, scale_scores: false}
train: {steps: 6000, batch_tokens: 2176, lr: 1e-3, warmup: 0.01, weight_decay: 0}  # 64 sums per step
eval: {problems: 1000, problem_sizes: [5, 10, 15, 20, 25, 30, 35, 40]}
