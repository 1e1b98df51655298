#pragma once

#include <cstdint>
#include <functional>

namespace posweep {

/// Items `first` up to `first + count`.
struct Share {
  std::int64_t first = 0;
  std::int64_t count = 0;

  std::int64_t end() const { return first + count; }
  /// One of `parts` consecutive shares whose sizes differ by at most one.
  Share part(std::int64_t index, std::int64_t parts) const {
    const std::int64_t start = count * index / parts;
    return {first + start, (count * (index + 1) / parts) - start};
  }
};

/// Sets LibTorch's thread count, and has the allocator keep freed pages for the next step.
void use_threads(int threads);

/// Gives those pages back to the system.
void release_free_memory();

/// The threads that the caller may use: one if it already is one of several.
std::int64_t free_threads();

/// Calls task(0) to task(count - 1) on LibTorch's threads. Inside a task, LibTorch uses one thread.
void in_parallel(std::int64_t count, const std::function<void(std::int64_t)>& task);

/// Deals rows to the free threads, as task(part, rows). A thread's rows never depend on timing.
void for_row_shares(std::int64_t rows, const std::function<void(std::int64_t, Share)>& task);

}  // namespace posweep
