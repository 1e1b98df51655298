#include "datasets/documents.h"

#include <algorithm>

#include "datasets/tokenizer.h"

namespace posweep {

std::int64_t end_of_text_of(const Tokenizer* tokenizer) {
  const auto id = tokenizer == nullptr ? std::nullopt : tokenizer->end_of_text();
  return id ? std::int64_t{*id} : kIgnoredTarget;
}

std::vector<std::int64_t> document_bounds(const Batch& batch) {
  const std::int64_t count = batch.rows * batch.length;
  std::vector<std::int64_t> bounds(2 * count);
  for (std::int64_t row = 0; row < count; row += batch.length) {
    for (std::int64_t start = 0, end = 1; end <= batch.length; ++end) {
      if (end == batch.length || batch.inputs[row + end - 1] == batch.end_of_text) {
        std::fill_n(&bounds[row + start], end - start, start);
        std::fill_n(&bounds[count + row + start], end - start, end);
        start = end;
      }
    }
  }
  return bounds;
}

}  // namespace posweep
