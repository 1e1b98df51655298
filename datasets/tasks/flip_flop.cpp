#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "datasets/tasks/generator.h"

namespace posweep {
namespace {

/// Liu et al. 2023: "w1i0i1r1". A size counts pairs of an instruction and a bit. The bit after a
/// read is that of the latest write, and is a target.
class FlipFlop final : public Generator {
 public:
  explicit FlipFlop(Options& options)
      : ignore_(
            options.number("ignore", 0.8, Range::fraction(), "an instruction's chance to be i")) {}

  std::string symbols() const override { return "_wri01"; }
  std::int64_t row_length(std::int64_t size) const override {
    return (2 * std::max<std::int64_t>(size, 2)) - 1;
  }
  std::string identity() const override { return fmt::format("{}", ignore_); }
  std::vector<std::string> conditions() const override { return {"", "sparse", "dense"}; }

  Example make(const Draw& draw) const override {
    constexpr std::int64_t kWrite = 1;
    constexpr std::int64_t kRead = 2;
    constexpr std::int64_t kIgnore = 3;
    const double ignore = std::array{ignore_, 0.98, 0.1}.at(draw.condition);
    const RandomKey kinds = draw.key.with("kind");
    const RandomKey bits = draw.key.with("bit");
    Example example;
    std::int64_t stored = 0;
    for (std::int64_t pair = 0; pair < row_length(draw.size()) / 2; ++pair) {
      const double chance = pair == 0 ? 1 : kinds.uniform(pair);
      const std::int64_t bit = 4 + bits.below(2, pair);
      if (chance < ignore) {
        example.add(kIgnore);
        example.add(bit);
      } else if (chance < (1 + ignore) / 2) {
        example.add(kRead, stored);
        example.add(stored);
      } else {
        example.add(kWrite);
        example.add(stored = bit);
      }
    }
    example.add(kRead, stored);
    return example;
  }

 private:
  double ignore_;
};

}  // namespace

std::unique_ptr<Generator> read_flip_flop(Options& options) {
  return std::make_unique<FlipFlop>(options);
}

}  // namespace posweep
