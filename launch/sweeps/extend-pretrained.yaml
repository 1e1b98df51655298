# Which encoding is best after a short second stage that doubles a pretrained model's context?
# SmolLM2 was trained with RoPE on 8,192 tokens. For a GPU; NOT RUN at full size.
# docs/pretrained.md has a run that fits two cores.
name: extend-pretrained
datasets: wikitext-103 # in the model's own tokens
seq_lens: 16384
sizes:
  - {name: smollm2, from: HuggingFaceTB/SmolLM2-135M-Instruct}
encodings:
  - rope # with the model's base
  - {name: yarn, type: rope, scaling: yarn, factor: 4}
  - none
train: {tokens: 50M, batch_tokens: 262144, warmup: 10}
eval: {lengths: [4096, 32768], needles: 50}
report: {baseline: rope}
