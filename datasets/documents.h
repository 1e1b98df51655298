#pragma once

#include <cstdint>
#include <vector>

#include "datasets/dataset.h"

namespace posweep {

/// For Batch::end_of_text. `tokenizer` may be null.
std::int64_t end_of_text_of(const Tokenizer* tokenizer);

/// [2, rows, length]: where each token's document starts and ends in its row. An end-of-text token
/// is its document's last.
std::vector<std::int64_t> document_bounds(const Batch& batch);

}  // namespace posweep
