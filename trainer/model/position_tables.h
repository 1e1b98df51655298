#pragma once

#include <map>
#include <optional>

#include "encodings/encoding.h"

namespace posweep {

/// Gets the rotation and distance bias of a layer's encodings. For VariesWith::length, it caches
/// them in training, and restarts the rotation at each document.
class PositionTables {
 public:
  struct Tables {
    std::int64_t length = 0;
    std::optional<Rotation> rotation;
    at::Tensor bias;  // as AttentionProblem has it
  };

  Tables of(const Encoding& encoding, const EncodingContext& context);

 private:
  const Tables& kept(const Encoding& encoding, const EncodingContext& context);

  std::map<const Encoding*, Tables> kept_;
};

}  // namespace posweep
