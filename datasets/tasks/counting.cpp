#include <fmt/format.h>

#include <array>
#include <map>

#include "datasets/tasks/generator.h"

namespace posweep {
namespace {

/// Golovneva et al. 2024: "a=0;a+;p;a+;?a" and then the value, 2. A size counts statements, which
/// reset a variable, add 1 to one, or pass. No value exceeds 10, which is written X.
class Counting final : public Generator {
 public:
  explicit Counting(Options& options)
      : variables_(options.integer("variables", 3, Range::between(1, 12), "in a program")),
        passes_(options.number("pass_weight", 50, Range::between(0, 1e6),
                               "beside 1 for a reset and 7 for an increment")) {}

  std::string symbols() const override {
    return std::string(kSymbols.substr(0, kFirstVariable + variables_));
  }
  std::int64_t row_length(std::int64_t size) const override { return (4 * size) + 2; }
  std::string identity() const override { return fmt::format("{} {}", variables_, passes_); }
  std::vector<std::string> conditions() const override { return {"", "sparse", "dense"}; }

  Example make(const Draw& draw) const override {
    const double passes = passes_ * std::array{1.0, 2.0, 0.2}.at(draw.condition);
    Example example;
    const auto write = [&](const std::string& text) {
      for (const char symbol : text) {
        example.add(static_cast<std::int64_t>(kSymbols.find(symbol)));
      }
    };
    std::map<char, std::int64_t> values;
    const auto any_set = [&](RandomKey key) {
      return std::next(values.begin(), key.below(std::ssize(values), 1));
    };
    for (std::int64_t statements = 0, attempt = 0; statements < draw.size(); ++attempt) {
      const RandomKey key = draw.key.with(attempt);
      const double kind = values.empty() ? 0 : key.uniform() * (8 + passes);
      if (kind < 1) {
        const char name = kSymbols[kFirstVariable + key.below(variables_, 1)];
        values[name] = 0;
        write(name + std::string("=0;"));
      } else if (kind >= 8) {
        write("p;");
      } else if (auto& [name, value] = *any_set(key); value < 10) {
        ++value;
        write(name + std::string("+;"));
      } else {
        continue;
      }
      ++statements;
    }
    const auto [name, value] = *any_set(draw.key.with("question"));
    write(std::string("?") + name);
    example.answer({1 + value});
    return example;
  }

 private:
  static constexpr std::string_view kSymbols = "_0123456789X=+;p?abcdefghijkl";
  static constexpr std::int64_t kFirstVariable = 17;

  std::int64_t variables_;
  double passes_;
};

}  // namespace

std::unique_ptr<Generator> read_counting(Options& options) {
  return std::make_unique<Counting>(options);
}

}  // namespace posweep
