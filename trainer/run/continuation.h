#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trainer/run/run.h"
#include "trainer/step/replicas.h"

// A second stage: it starts from another run's final weights or a pretrained model's, with a new
// optimizer and schedule.

namespace posweep {

/// An encoding, or one part of a hybrid.
struct EncodingPart {
  std::string prefix;  // of its parameters' names
  Config settings;
};
std::vector<EncodingPart> parts_of(const Config& encoding);
/// The part of a pretrained model's encoding that `part` goes on from, which is one of its type.
std::optional<EncodingPart> counterpart(const EncodingPart& part, const Config& parent_encoding);

/// Refuses, as an InputError, a child whose model cannot take the parent's weights.
void check_continuation(const RunSpec& parent, std::int64_t parent_vocabulary, const RunSpec& child,
                        std::int64_t vocabulary_size);

/// Overwrites the parameters that the parent has too. Returns the names of those that stay new, in
/// whole or in part.
std::vector<std::string> load_parent(const RunRequest& request, const Replicas& replicas);

}  // namespace posweep
