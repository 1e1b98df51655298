# Haviv et al. 2022 on The Pile. For a cluster; NOT RUN at full size.
# This is the whole grid. The paper varies the size at length 1024 and the length at 1.3b:
#   --set 'exclude={size: [125m, 350m, 760m], seq_len: [256, 512, 2048]}'
# Its split cannot be rebuilt, so compare ranks and gaps, not perplexities. It had
# ALiBi < sinusoidal < learned < none in every cell that it ran.
name: haviv-pile
datasets:
  - {name: pile, shards: [0, 1], exclude_subsets: [Github, DM Mathematics], max_tokens: 3B, valid_tokens: 2.6M}
seq_lens: [256, 512, 1024, 2048]
sizes: [125m, 350m, 760m, 1.3b]
encodings:
  - none
  - {type: learned, scale: paper}
  - {type: sinusoidal, scale: paper, convention: fairseq}
  - alibi
model: {init: fairseq}
train:
  {steps: 10000, batch_tokens: 262144, lr: 2e-3, warmup: 500, decay: linear, final_lr_ratio: 0,
   beta2: 0.98, clip: 0, precision: bf16}
eval: {curve_tokens: 262144, position_segments: 8, probe_steps: 2000}
parallel: {ranks_per_run: 8, shard_optimizer: true}
report: {headline: {seq_len: 1024}}
