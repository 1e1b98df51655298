#pragma once

#include <cstdint>

#include "support/options.h"

namespace posweep {

enum class Keep : std::uint8_t { weights, last, all, none };

struct CheckpointOptions {
  std::int64_t every = 0;  // 0: by the timer alone
  double minutes = 0;
  Keep keep = Keep::weights;
};

CheckpointOptions read_checkpoint_options(Options& options);

}  // namespace posweep
