#include "trainer/kernels/threads.h"

#include <ATen/Parallel.h>
#include <malloc.h>

namespace posweep {

void use_threads(int threads) {
  if (at::get_num_threads() != threads) {
    at::set_num_threads(threads);
  }
#ifdef __GLIBC__
  // By default large tensors get fresh pages, and faulting those in costs more than computing them.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  mallopt(M_TOP_PAD, 64 << 20);
#endif
}

void release_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

std::int64_t free_threads() { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

void in_parallel(std::int64_t count, const std::function<void(std::int64_t)>& task) {
  const auto run = [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t index = first; index < end; ++index) {
      task(index);
    }
  };
  if (count == 1 || free_threads() == 1) {
    run(0, count);
  } else {
    at::parallel_for(0, count, 1, run);
  }
}

void for_row_ranges(std::int64_t rows, const std::function<void(std::int64_t, IndexRange)>& task) {
  const std::int64_t parts = free_threads();
  in_parallel(parts, [&](std::int64_t part) { task(part, IndexRange{0, rows}.part(part, parts)); });
}

}  // namespace posweep
