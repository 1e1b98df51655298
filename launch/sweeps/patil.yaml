# Patil's 2026 comparison on characters of Tiny Shakespeare. Results: docs/reproductions.md.
# Published validation losses: RoPE 1.589, ALiBi 1.601, sinusoidal 1.639, learned 1.664.
# Published: the shape, length, batch, rate, steps and seeds, and that ALiBi has a single slope.
# Assumed, before any run: the rest, as PyTorch's defaults and a plain pre-norm GELU block have it;
# no dropout; an untied head; and a slope of 1/16, near the geometric mean of the usual four.
# For the 4,000-step extension, NOT RUN at full size, add: --set train.steps=4000
name: patil
datasets: tinyshakespeare
seq_lens: 128
sizes: [{name: patil, layers: 3, width: 192, heads: 4}]
encodings:
  - {name: learned, type: learned, scale: paper, init_std: 1}
  - {type: sinusoidal, scale: paper}
  - rope
  - {name: alibi, type: alibi, slope: 0.0625}
seeds: [1337, 2024, 42]
model: {init: pytorch, scale_embeddings: false, tie_embeddings: false}
train: {steps: 2000, batch_tokens: 4096, lr: 1e-3, decay: constant, warmup: 0, beta2: 0.999, clip: 0}
