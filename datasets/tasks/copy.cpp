#include <algorithm>

#include "datasets/tasks/generator.h"

namespace posweep {
namespace {

/// Kazemnejad et al. 2023: "$ABC=ABC$", or reversed "$ABC=CBA$". A size counts the items.
class Copy final : public Generator {
 public:
  Copy(Options& options, bool reversed)
      : items_(options.integer("items", 100, Range::between(1, 20'000),
                               "tokens to draw from; with 1, the task is to count")),
        reversed_(reversed) {}

  std::string symbols() const override { return "_$=" + item_symbols(items_); }
  std::int64_t row_length(std::int64_t size) const override { return (2 * size) + 2; }
  std::string identity() const override { return std::to_string(items_); }

  Example make(const Draw& draw) const override {
    constexpr std::int64_t kMark = 1;
    constexpr std::int64_t kEquals = 2;
    Example example;
    example.add(kMark);
    std::vector<std::int64_t> items(draw.size());
    for (std::int64_t place = 0; place < std::ssize(items); ++place) {
      example.add(items[place] = 3 + draw.key.below(items_, place));
    }
    example.add(kEquals);
    if (reversed_) {
      std::ranges::reverse(items);
    }
    items.push_back(kMark);
    example.answer(items);
    return example;
  }

 private:
  std::int64_t items_;
  bool reversed_;
};

}  // namespace

std::unique_ptr<Generator> read_copy(Options& options) {
  return std::make_unique<Copy>(options, false);
}

std::unique_ptr<Generator> read_reverse(Options& options) {
  return std::make_unique<Copy>(options, true);
}

}  // namespace posweep
