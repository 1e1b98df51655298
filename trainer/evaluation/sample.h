#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "datasets/tokenizer.h"
#include "trainer/evaluation/options.h"
#include "trainer/step/replicas.h"

namespace posweep {

/// The token at which the cumulated probabilities pass `uniform`, which is in [0, 1).
std::int64_t draw_token(std::span<const float> logits, const SampleOptions& options,
                        double uniform);

/// The ids that a sample goes on from: the prompt's, or else the start of a document or of a line.
/// `tokenizer` may be null. A prompt that cannot be encoded is an InputError.
std::vector<std::uint32_t> prompt_ids(const Tokenizer* tokenizer, const std::string& prompt);

/// The prompt and its continuation; without a tokenizer, ids between spaces. The model sees at most
/// its training length of the text so far. Only the calling rank works.
std::string sample_text(const Replicas& replicas, const Tokenizer* tokenizer,
                        const SampleOptions& options, std::int64_t seed);

}  // namespace posweep
