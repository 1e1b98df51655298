# Press et al. 2022 (ALiBi) on word-level WikiText-103. For a cluster; NOT RUN at full size.
# Published, trained at 512 and scored at 512 and at 3512: sinusoidal 20.05 and 178.97,
# RoPE 20.07 and 35.54, T5 19.65 and 22.91, ALiBi 19.73 and 18.40.
name: train-short-test-long
datasets: wikitext-103-word
seq_lens: [512, 1024, 3072]
sizes: baevski-247m
encodings: [{name: sinusoidal, type: sinusoidal, convention: fairseq}, rope, t5, alibi]
train: {precision: bf16}
eval: {length_multiples: [2, 4, 8, 16], lengths: [3512], test: true, stride: 0}
parallel: {ranks_per_run: 8}
