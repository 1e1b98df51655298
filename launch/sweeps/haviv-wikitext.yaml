# Haviv et al. 2022 on word-level WikiText-103. For a cluster; NOT RUN at full size.
# Published perplexities: none 20.97, learned 20.42, sinusoidal 20.16, ALiBi 19.71.
name: haviv-wikitext
datasets: wikitext-103-word
seq_lens: 512
sizes: baevski-247m
encodings:
  - none
  - {name: learned, type: learned, scale: paper, init_std: 0.03125}  # 1 / sqrt(width), as in fairseq
  - {name: sinusoidal, type: sinusoidal, scale: paper, convention: fairseq}
  - alibi
train: {precision: bf16}
eval: {position_segments: 8, shuffle_draws: 1000}
parallel: {ranks_per_run: 8}
