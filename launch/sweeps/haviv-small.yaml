# The findings of Haviv et al. 2022 at a size for a laptop: see docs/reproductions.md.
# For the masked control, add: --set name=haviv-small-masked --set train.objective=masked
name: haviv-small
datasets: tinyshakespeare
seq_lens: 32
sizes: [{name: 200k, layers: 4, width: 64, heads: 4}]
encodings: [{type: learned, scale: paper}, none]
seeds: [1, 2, 3]
train: {steps: 3000, batch_tokens: 1024, lr: 3e-3}
eval: {curve_tokens: 8192, position_segments: 8, probe_steps: 500}
