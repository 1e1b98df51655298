#pragma once

#include <ATen/core/Tensor.h>

#include <string>

#include "support/config.h"

namespace posweep::python {

struct Reply {
  Config fields;
  std::string bytes;

  /// On the CPU, from a list of its offset in `bytes`, its type and its sizes.
  at::Tensor tensor(const Config& layout) const;
};

/// Asks python/posweep/tracer.py, which starts at the first request and ends with this process. Any
/// thread may call it. A mistake in the user's code is an InputError with its traceback, and so
/// is code that hangs or crashes.
Reply ask_tracer(const Config& request);

}  // namespace posweep::python
