#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "datasets/dataset.h"

namespace posweep {

/// A dataset that batches exactly as a prepared corpus with these tokens does. It has no test
/// split. An id beyond the vocabulary is a std::invalid_argument.
std::shared_ptr<const Dataset> dataset_from_tokens(
    std::int64_t vocabulary_size, std::vector<std::uint32_t> train,
    std::vector<std::uint32_t> valid, std::shared_ptr<const Tokenizer> tokenizer = nullptr);

}  // namespace posweep
