#include "datasets/tasks/generator.h"

namespace posweep {
namespace {

/// Mohtashami and Jaggi 2023: "abc#41739#dab?" and then the digits. A size counts the letters of
/// the filler, in which the key lies anywhere, or in the third that the test condition names.
class Passkey final : public Generator {
 public:
  explicit Passkey(Options& options)
      : digits_(options.integer("digits", 5, Range::between(1, 100), "of the key")) {}

  std::string symbols() const override { return "_#?0123456789abcdefghijklmnop"; }
  std::int64_t row_length(std::int64_t size) const override { return size + (2 * digits_) + 2; }
  std::string identity() const override { return std::to_string(digits_); }
  std::vector<std::string> conditions() const override { return {"", "early", "middle", "late"}; }

  Example make(const Draw& draw) const override {
    constexpr std::int64_t kMark = 1;
    constexpr std::int64_t kQuestion = 2;
    const std::int64_t letters = draw.size();
    const double anywhere = draw.key.with("depth").uniform();
    const double depth =
        draw.condition == 0 ? anywhere : (static_cast<double>(draw.condition - 1) + anywhere) / 3;
    const auto before = static_cast<std::int64_t>(depth * static_cast<double>(letters + 1));
    Example example;
    const auto fill = [&](std::int64_t first, std::int64_t end) {
      for (const RandomKey key = draw.key.with("filler"); first < end; ++first) {
        example.add(13 + key.below(16, first));
      }
    };
    fill(0, before);
    example.add(kMark);
    std::vector<std::int64_t> key(digits_);
    for (std::int64_t place = 0; place < digits_; ++place) {
      example.add(key[place] = 3 + draw.key.with("key").below(10, place));
    }
    example.add(kMark);
    fill(before, letters);
    example.add(kQuestion);
    example.answer(key);
    return example;
  }

 private:
  std::int64_t digits_;
};

}  // namespace

std::unique_ptr<Generator> read_passkey(Options& options) {
  return std::make_unique<Passkey>(options);
}

}  // namespace posweep
