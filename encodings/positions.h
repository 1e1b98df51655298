#pragma once

#include <cstdint>
#include <optional>

#include "encodings/encoding.h"

namespace posweep {

/// Reads the options `positions` and `max_position`, and assigns each token its position index.
class Positions {
 public:
  /// Pass `absolute` = false for a relative encoding, which then has no `random_start` option.
  Positions(const EncodingSetup& setup, bool absolute);

  /// int64 [1 or B, T], rising along a document.
  at::Tensor of(const EncodingContext& context) const;

  /// Training sees the positions below this.
  std::int64_t count() const { return count_; }
  bool randomized() const { return kind_ == Kind::randomized; }
  std::optional<std::int64_t> longest_input() const;
  VariesWith varies_with() const {
    return kind_ == Kind::consecutive ? VariesWith::length : VariesWith::anything;
  }

 private:
  enum class Kind : std::uint8_t { consecutive, randomized, random_start };

  Kind kind_ = Kind::consecutive;
  std::int64_t count_;
};

}  // namespace posweep
