# Does the order of six encodings hold with size, training time, recipe and corpus?
# It takes about six core-hours. The back-test of the forecast uses benchmarks/six-encodings.csv.
# In this window, `none` too gets well past a bigram model.
name: six-encodings
datasets:
  - {name: pile-sample, type: pile, tokenizer: byte, max_tokens: 38M, valid_tokens: 500k}
  - {name: wikitext-2, type: wikitext-2-word, tokenizer: byte}
seq_lens: 32
sizes:
  - {name: 25k, layers: 2, width: 32, heads: 2}
  - {name: 100k, layers: 2, width: 64, heads: 4}
  - {name: 300k, layers: 2, width: 112, heads: 7}
recipes:
  - gpt2
  - {name: modern, model: {document_mask: false}} # plain bytes have no end-of-text token
encodings: # Without `paper`, each main setting is tuned too, which makes the comparison fairer.
  - none
  - {type: learned, scale: paper}
  - {type: sinusoidal, scale: paper}
  - {type: alibi, min_slope: paper}
  - {type: rope, base: paper}
  - {type: fox, init_bias: paper}
seeds: {min: 3, max: 8}
exclude: # the second corpus and the second recipe are tried apart, at the smallest size
  - {size: [100k, 300k], dataset: wikitext-2}
  - {size: [100k, 300k], recipe: modern}
  - {dataset: wikitext-2, recipe: modern}
tune_at: {size: 25k, dataset: pile-sample, budget: 3000}
train:
  steps: [1000, 3000, 8000] # the longest is under one epoch of either corpus
  batch_tokens: 1024
  lr: auto
  parametrization: mup
  mup_encodings: false
  decay: wsd
  warmup: 100
eval: {max_tokens: 250k, curve_tokens: 4096, length_multiples: [4]}
report:
  margin: 0.01
  baseline: none
  headline: {axis: size, from: 25k, to: 300k, dataset: pile-sample, recipe: gpt2}
