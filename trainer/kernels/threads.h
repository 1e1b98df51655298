#pragma once

#include <cstdint>
#include <functional>

#include "support/index_range.h"

namespace posweep {

/// Sets LibTorch's thread count, and has the allocator keep freed pages for the next step.
void use_threads(int threads);

/// Gives those pages back to the system.
void release_free_memory();

/// The number of threads that the caller may use: 1 inside a parallel region.
std::int64_t free_threads();

/// Calls task(0) to task(count - 1) on LibTorch's threads. Inside a task, LibTorch uses one thread.
void in_parallel(std::int64_t count, const std::function<void(std::int64_t)>& task);

/// Deals rows to the free threads, as task(part, rows). A thread's rows never depend on timing.
void for_row_ranges(std::int64_t rows, const std::function<void(std::int64_t, IndexRange)>& task);

}  // namespace posweep
