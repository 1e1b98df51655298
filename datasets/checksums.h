#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "datasets/shared_bytes.h"

namespace posweep {

/// A CRC-32 for each 4 KiB of a file, so that what is read of it can be checked without the rest.
class Checksums {
 public:
  /// Gives `store` the checksums of `bytes` a part at a time.
  static void compute(const SharedBytes& bytes, const std::function<void(std::string_view)>& store);

  Checksums() = default;
  /// `message` is that of the InputError for a block that does not match.
  Checksums(SharedBytes stored, std::string message)
      : stored_(std::move(stored)), message_(std::move(message)) {}

  /// Checks the blocks that hold [begin, end) of `bytes`. Without checksums, all pass.
  void check(std::string_view bytes, std::size_t begin, std::size_t end) const;

 private:
  SharedBytes stored_;
  std::string message_;
};

}  // namespace posweep
