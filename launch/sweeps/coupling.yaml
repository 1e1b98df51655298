# Cho et al. 2024: one layer, trained on sums of up to 30 digits, is reported to add 200 with coupled
# positions. For a GPU; NOT RUN at full size. The paper picks checkpoints on 200-digit sums; this
# scores the last one.
name: coupling
datasets: [{name: addition, max_size: 30, max_position: 202}]
seq_lens: 94
sizes: [{name: one-layer, layers: 1, width: 512, heads: 4}]
encodings:
  - {name: coupled, type: coupled, scale: paper, max_position: 202, init_std: 1}
  - {name: random-start, type: learned, scale: paper, positions: random_start, max_position: 603, init_std: 1}
  - none
seeds: [1, 2, 3, 4, 5, 6, 7, 8]
model:
  {norm: rmsnorm, norm_place: both, norm_eps: 1e-6, activation: geglu, ffn_width: 2048, bias: false,
   init: t5, scale_scores: false}
train: {steps: 50000, batch_tokens: 94000, lr: 1e-4, warmup: 0.01, weight_decay: 0, precision: bf16}
