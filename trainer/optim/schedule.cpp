#include "trainer/optim/schedule.h"

#include <cmath>
#include <numbers>

namespace posweep {

double learning_rate(const OptimizerOptions& options, std::int64_t step, std::int64_t steps) {
  const auto now = static_cast<double>(step);
  const auto total = static_cast<double>(steps);
  const double warmup =
      options.warmup < 1 ? std::nearbyint(options.warmup * total) : options.warmup;
  if (now <= warmup) {
    return options.lr * now / warmup;
  }
  if (options.decay == Decay::constant) {
    return options.lr;
  }
  const double progress = (now - warmup) / (total - warmup);
  const double left = options.decay == Decay::linear
                          ? 1 - progress
                          : (1 + std::cos(std::numbers::pi * progress)) / 2;
  return options.lr * (options.final_lr_ratio + ((1 - options.final_lr_ratio) * left));
}

}  // namespace posweep
