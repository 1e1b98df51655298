# Does the order of seven encodings hold over 33 times the size? docs/findings.md has the answer.
# The tuning, the seeds and the margin are the defaults.
name: seven-encodings
datasets: {name: wikitext-2, type: wikitext-2-word, tokenizer: byte}
seq_lens: 128
sizes: # With 3 layers and Muon, even the smallest `none` gets well past a bigram model.
  - {name: 10k, layers: 3, width: 16, heads: 2}
  - {name: 40k, layers: 3, width: 32, heads: 2}
  - {name: 150k, layers: 3, width: 64, heads: 4}
  - {name: 330k, layers: 3, width: 96, heads: 6}
recipes: {name: llama-muon, preset: llama, train: {optimizer: muon}}
encodings: [none, learned, alibi, t5, rope, fox, carope]
train: {tokens: 3M, batch_tokens: 2048, decay: wsd}
eval: {max_tokens: 200k, curve_tokens: 4096, length_multiples: [4], needles: 100}
report: {baseline: rope}
