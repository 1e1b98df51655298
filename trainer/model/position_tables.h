#pragma once

#include <map>
#include <optional>

#include "encodings/encoding.h"

namespace posweep {

/// Asks a layer's encodings for their rotation and their bias by distance. In training it keeps the
/// answers that vary with the length alone. Such a rotation is restarted here at each document.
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
