#include "trainer/schedule.h"

#include <cmath>
#include <numbers>

namespace posweep {

double learning_rate(const TrainOptions& train, std::int64_t step, std::int64_t steps) {
  const auto now = static_cast<double>(step);
  const auto total = static_cast<double>(steps);
  const double warmup = train.warmup < 1 ? std::nearbyint(train.warmup * total) : train.warmup;
  if (now <= warmup) {
    return train.lr * now / warmup;
  }
  if (train.decay == Decay::constant) {
    return train.lr;
  }
  const double progress = (now - warmup) / (total - warmup);
  const double left =
      train.decay == Decay::linear ? 1 - progress : (1 + std::cos(std::numbers::pi * progress)) / 2;
  return train.lr * (train.final_lr_ratio + ((1 - train.final_lr_ratio) * left));
}

}  // namespace posweep
