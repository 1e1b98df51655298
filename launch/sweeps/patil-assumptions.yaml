# How much Patil's order depends on two things that patil.yaml had to assume: dropout and ALiBi's slope.
# Written after that sweep's results were known, and run with one of its seeds: it looks for a cause,
# and is no second attempt at the published order. Results: docs/reproductions.md.
# 0.1 is the customary dropout; 1/4 is the steepest of the usual four slopes.
name: patil-assumptions
datasets: tinyshakespeare
seq_lens: 128
sizes: [{name: patil, layers: 3, width: 192, heads: 4}]
encodings:
  - {name: alibi-steep, type: alibi, slope: 0.25}
  - {name: learned-dropout, type: learned, scale: paper, init_std: 1, model: {dropout: 0.1}}
  - {name: sinusoidal-dropout, type: sinusoidal, scale: paper, model: {dropout: 0.1}}
  - {name: rope-dropout, type: rope, model: {dropout: 0.1}}
  - {name: alibi-dropout, type: alibi, slope: 0.0625, model: {dropout: 0.1}}
  - {name: alibi-steep-dropout, type: alibi, slope: 0.25, model: {dropout: 0.1}}
seeds: 1337
model: {init: pytorch, scale_embeddings: false, tie_embeddings: false}
train: {steps: 2000, batch_tokens: 4096, lr: 1e-3, decay: constant, warmup: 0, beta2: 0.999, clip: 0}
eval: {curve_tokens: 2048}
