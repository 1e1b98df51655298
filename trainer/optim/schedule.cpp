#include "trainer/optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace posweep {

std::int64_t warmup_steps(const OptimizerOptions& options, std::int64_t steps) {
  return std::llrint(options.warmup * (options.warmup < 1 ? static_cast<double>(steps) : 1));
}

std::int64_t decay_start(const OptimizerOptions& options, std::int64_t steps) {
  const std::int64_t falling =
      std::max<std::int64_t>(1, std::llrint(options.decay_share * static_cast<double>(steps)));
  return std::max(warmup_steps(options, steps), options.decay == Decay::wsd ? steps - falling : 0);
}

double learning_rate(const OptimizerOptions& options, std::int64_t step, std::int64_t steps) {
  const auto now = static_cast<double>(step);
  if (const auto warmup = static_cast<double>(warmup_steps(options, steps)); now <= warmup) {
    return options.lr * now / warmup;
  }
  const auto start = static_cast<double>(decay_start(options, steps));
  if (options.decay == Decay::constant || now <= start) {
    return options.lr;
  }
  const double progress = (now - start) / (static_cast<double>(steps) - start);
  const double left = options.decay == Decay::cosine
                          ? (1 + std::cos(std::numbers::pi * progress)) / 2
                          : 1 - progress;
  return options.lr * (options.final_lr_ratio + ((1 - options.final_lr_ratio) * left));
}

}  // namespace posweep
