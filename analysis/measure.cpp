#include "analysis/measure.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "analysis/tables/columns.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep {

using analysis::is_by_problem_size;

void Measure::find_direction(std::optional<bool> stored) {
  if (!higher_is_better) {
    higher_is_better = stored ? stored : analysis::direction_of(metric);
  }
}

std::string Measure::window() const {
  return longest_context > 0 && 2 * longest_context <= eval_len
             ? fmt::format("{} (at most {} used)", eval_len, longest_context)
             : std::to_string(eval_len);
}

std::string Measure::scope() const {
  return fmt::format(
      "{}{}",
      eval_len > 0
          ? fmt::format(" at {} {}", is_by_problem_size(metric) ? "size" : "length", window())
          : "",
      subset.empty() ? "" : (metric.starts_with("needle_") ? " at depth " : " on ") + subset);
}

std::int64_t longest_context_in(const std::string& protocol) {
  for (const std::string& word : split(protocol, ' ')) {
    if (word.starts_with(kLongContext)) {
      return parse_integer(word.substr(word.find('=') + 1)).value_or(0);
    }
  }
  return 0;
}

std::optional<Metric> Measure::find_in(std::span<const Metric> rows, std::int64_t own_length,
                                       const std::string& own_protocol) const {
  const bool all_sizes = eval_len == 0 && is_by_problem_size(metric);
  const std::int64_t length = eval_len > 0 ? eval_len : own_length;
  std::vector<Metric> found;
  std::ranges::copy_if(rows, std::back_inserter(found), [&](const Metric& row) {
    return row.metric == metric && row.subset == subset && (all_sizes || row.eval_len == length);
  });
  // The run's own protocol is preferred but not required, since a short window shortens the stride.
  const auto prefer = [&](auto member, const std::string& wanted) {
    if (std::ranges::count(found, wanted, member) > 0) {
      std::erase_if(found, [&](const Metric& row) { return row.*member != wanted; });
    }
  };
  prefer(&Metric::split, "valid");
  for (const Metric& row : prefers_long_context ? found : std::vector<Metric>()) {
    if (longest_context_in(row.protocol) > 0) {
      return row;
    }
  }
  prefer(&Metric::protocol, own_protocol);
  if (found.empty()) {
    return std::nullopt;
  }
  Metric mean = found.front();
  for (std::size_t i = 1; i < found.size(); ++i) {
    mean.value += found[i].value;
    // A mean over other problem sizes is another test, so the sizes become part of the protocol.
    mean.protocol += fmt::format(" {}", found[i].eval_len);
  }
  mean.value /= static_cast<double>(found.size());
  return mean;
}

}  // namespace posweep
