# The flip-flop table of the PaTH paper (Yang et al. 2025) at its size: 1 layer, 2 heads, width 64.
# The paper gives no seeds, steps or rate. The batch, decay and warm-up are those of Liu et al. 2023,
# and the rate is ten times theirs, for a model an eighth as wide. Only PaTH has a convolution, so
# RoPE with Canon layers is the control. The errors are 1 - accuracy in metrics.csv.
name: flip-flop
datasets: [{name: flip-flop, valid_problems: 200}]
seq_lens: 512
sizes: [{name: paper, layers: 1, width: 64, heads: 2}]
encodings:
  - rope
  - stick-breaking
  - fox
  - path
  - {name: rope-canon, type: rope, model: {canon: true}}
seeds: [1, 2, 3]
model: {norm: rmsnorm, activation: swiglu, ffn_width: 176, bias: false}
train: {steps: 1000, batch_tokens: 8192, lr: 3e-3, warmup: 50, decay: linear, final_lr_ratio: 0, weight_decay: 0.1}
eval: {problems: 1000, problem_sizes: [256]}
