# An attempt to make a loser of seven-encodings.yaml win, with settings that were picked by hand
# around those that its tuning chose. docs/findings.md has the outcome.
name: seven-encodings-by-hand
datasets: {name: wikitext-2, type: wikitext-2-word, tokenizer: byte}
seq_lens: 128
sizes:
  - {name: 10k, layers: 3, width: 16, heads: 2}
  - {name: 330k, layers: 3, width: 96, heads: 6}
recipes: {name: llama-muon, preset: llama, train: {optimizer: muon}}
encodings:
  - {name: fox-a, type: fox, init_bias: 0, train: {lr: 0.008}}
  - {name: fox-b, type: fox, init_bias: 0, train: {lr: 0.002}}
  - {name: fox-c, type: fox, init_bias: -2, train: {lr: 0.004}}
  - {name: fox-d, type: fox, init_bias: 2, train: {lr: 0.008}}
  - {name: alibi-a, type: alibi, min_slope: 0.25, train: {lr: 0.0113}}
  - {name: alibi-b, type: alibi, min_slope: 0.25, learned: true, train: {lr: 0.00566}}
  - {name: alibi-c, type: alibi, min_slope: 0.5, max_slope: 4, train: {lr: 0.00566}}
  - {name: alibi-d, type: alibi, min_slope: 0.0625, max_slope: 4, train: {lr: 0.00566}}
  - {name: carope-a, type: carope, base: 316, train: {lr: 0.016}}
  - {name: carope-b, type: carope, base: 10, train: {lr: 0.004}}
  - {name: rope-a, type: rope, base: 316, train: {lr: 0.008}}
  - {name: rope-b, type: rope, base: 30, train: {lr: 0.004}}
  - {name: rope-c, type: rope, base: 100, keep: 0.75, train: {lr: 0.008}}
  - {name: learned-a, type: learned, scale: 1, train: {lr: 0.0113}}
  - {name: none-a, type: none, train: {lr: 0.00566}}
  # Lower learning rates did best at 330k, so these go on that way, for the winner too.
  - {name: alibi-e, type: alibi, min_slope: 0.25, train: {lr: 0.00283}}
  - {name: carope-c, type: carope, base: 100, train: {lr: 0.00283}}
  - {name: rope-d, type: rope, base: 316, train: {lr: 0.004}}
  - {name: rope-e, type: rope, base: 316, train: {lr: 0.002}}
  - {name: t5-a, type: t5, gain: 16, train: {lr: 0.00283}}
  - {name: alibi-f, type: alibi, min_slope: 0.125, train: {lr: 0.002}}
seeds: 1
train: {tokens: 3M, batch_tokens: 2048, decay: wsd, parametrization: mup}
eval: {max_tokens: 200k, curve_tokens: 4096}
