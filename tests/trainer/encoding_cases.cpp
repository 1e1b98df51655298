#include "tests/trainer/encoding_cases.h"

#include <algorithm>
#include <array>

#include "encodings/table.h"

namespace posweep::testing {

std::vector<std::string> encoding_cases() {
  std::vector<std::string> cases;
  for (const EncodingType& type : encoding_types()) {
    if (type.name != "hybrid") {  // which needs parts
      cases.push_back(type.name);
    }
  }
  for (const char* options : {
           "{type: learned, positions: random_start, combine: concat}",
           "{type: learned, positions: randomized}",
           "{type: sinusoidal, convention: fairseq, positions: random_start}",
           "{type: coupled, tables: 2, max_position: 22}",
           "{type: rope, layout: interleaved}",
           "{type: rope, fraction: 0.5, scaling: yarn, factor: 4, positions: randomized}",
           "{type: rope, keep: 0.5, scaling: dynamic, eval_only: true}",
           "{type: rope, scaling: llama3, original_length: 8}",
           "{type: alibi, slope: 0.2, learned: true}",
           ("{type: hybrid, parts: [{type: learned, scale: 2}, {type: alibi, min_slope: 0.1}, "
            "{type: sandwich, max_slope: 1}]}"),
           "{type: t5, shared: false, buckets: 8, max_distance: 10}",
           "{type: kerple, kernel: power, shared: false}",
           "{type: fire, threshold: 5, shared: true, hidden: 8}",
           "{type: shaw, max_distance: 3, values: false}",
           "{type: deberta, max_distance: 3}",
           "{type: deberta, max_distance: 20, buckets: 8}",
           "{type: cope, max_position: 3, shared: true}",
           "{type: dape, hidden: 8, bias: {type: fire, threshold: 5, hidden: 8}}",
           "{type: stick-breaking, remainder: true, head_norm: true}",
           "{type: hybrid, parts: [learned, alibi]}",
           "{type: hybrid, parts: [{type: rope, layers: {skip_every: 2}},{type: fox, layers: -1}]}",
           "{type: hybrid, parts: [rope, {type: rope, layout: interleaved}, t5, kerple, shaw]}",
           ("{type: hybrid, parts: [{type: rope, window: 5, layers: 0}, scalable-softmax, path, "
            "fox]}"),
       }) {
    cases.emplace_back(options);
  }
  return cases;
}

bool is_causal_only(const std::string& encoding) {
  return std::ranges::any_of(
      std::array{"xpos", "cope", "fox", "path", "stick-breaking", "temperature"},
      [&](const char* type) { return encoding.find(type) != std::string::npos; });
}

}  // namespace posweep::testing
