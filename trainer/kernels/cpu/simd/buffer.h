#pragma once

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <cstdint>
#include <new>

namespace posweep::cpu {

/// A kernel's working memory: aligned, and zero at first.
class Buffer {
 public:
  explicit Buffer(std::int64_t count)
      : values_(hwy::AllocateAligned<float>(std::max<std::int64_t>(count, 1))) {
    if (!values_) {
      throw std::bad_alloc();
    }
    std::fill_n(values_.get(), count, 0.0F);
  }

  float* at(std::int64_t offset = 0) const { return values_.get() + offset; }

 private:
  hwy::AlignedFreeUniquePtr<float[]> values_;
};

}  // namespace posweep::cpu
