#pragma once

#include <cstdint>

#include "datasets/dataset.h"

namespace posweep {

/// The validation loss of a model that sees only the last token: the plateau that a Transformer
/// reaches before it learns to use position. It counts at most 4M training tokens, and scores the
/// first `max_tokens` (0 for all), but at most 256k.
double bigram_loss(const Dataset& dataset, std::int64_t max_tokens);

}  // namespace posweep
