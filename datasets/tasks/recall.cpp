#include <fmt/format.h>

#include <map>

#include "datasets/tasks/generator.h"

namespace posweep {
namespace {

/// Associative recall with keys that are assigned again (Tan et al. 2024). A row is pairs of a key
/// and a value, and a size counts them. At a key that has come before, the target is its latest
/// value; the input goes on with its new one.
class Recall final : public Generator {
 public:
  explicit Recall(Options& options)
      : keys_(options.integer("keys", 16, Range::between(1, 10'000), "to draw from")),
        values_(options.integer("values", 64, Range::between(2, 10'000), "to draw from")) {}

  std::string symbols() const override { return "_" + item_symbols(keys_ + values_); }
  std::int64_t row_length(std::int64_t size) const override { return (2 * size) + 1; }
  std::string identity() const override { return fmt::format("{} {}", keys_, values_); }
  std::vector<std::string> conditions() const override { return {"", "first", "again"}; }

  /// The further conditions score only keys that were assigned once, or only the others.
  Example make(const Draw& draw) const override {
    Example example;
    std::map<std::int64_t, std::vector<std::int64_t>> assigned;
    const auto ask = [&](std::int64_t key) {
      const std::vector<std::int64_t>& values = assigned[key];
      const bool counts = draw.condition == 0 || (draw.condition == 1) == (values.size() == 1);
      example.add(key, !values.empty() && counts ? values.back() : kIgnoredTarget);
    };
    const std::int64_t pairs = draw.size();
    for (std::int64_t pair = 0; pair < pairs; ++pair) {
      const std::int64_t key = 1 + draw.key.with("key").below(keys_, pair);
      ask(key);
      example.add(
          assigned[key].emplace_back(1 + keys_ + draw.key.with("value").below(values_, pair)));
    }
    ask(example.inputs[2 * draw.key.with("question").below(pairs)]);  // so that each row has one
    return example;
  }

 private:
  std::int64_t keys_;
  std::int64_t values_;
};

}  // namespace

std::unique_ptr<Generator> read_recall(Options& options) {
  return std::make_unique<Recall>(options);
}

}  // namespace posweep
