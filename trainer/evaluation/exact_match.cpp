#include "trainer/evaluation/exact_match.h"

#include <fmt/format.h>

#include <set>

#include "support/numbers.h"

namespace posweep {
namespace {

std::set<std::int64_t> sizes_to_test(const EvalOptions& options, const TaskDataset& task) {
  std::set sizes(options.problem_sizes.begin(), options.problem_sizes.end());
  if (sizes.empty()) {
    constexpr std::int64_t kUsualSizes = 10;
    for (std::int64_t part = 1; part <= kUsualSizes; ++part) {
      sizes.insert(divide_up(part * task.largest_size(), kUsualSizes));
    }
    sizes.insert(task.largest_training_size());
  }
  return sizes;
}

}  // namespace

std::vector<Metric> exact_matches(const Evaluation& evaluation, const TaskDataset& task) {
  const std::int64_t problems = evaluation.options.problems;
  std::vector<Metric> metrics;
  for (const std::int64_t size : sizes_to_test(evaluation.options, task)) {
    Evaluation sized = evaluation;
    sized.length = task.problems_of_size(size, 0, 1).length;
    const Rows rows{
        .count = problems,
        .length = sized.length,
        .make = [&](std::int64_t first,
                    std::int64_t count) { return task.problems_of_size(size, first, count); },
        .count_exact_rows = true};
    const double solved = sized.model_takes_length()
                              ? score(evaluation.replicas, rows, evaluation.group, evaluation.journal).exact_rows
                              : kNotApplicable;
    metrics.push_back(evaluation.row(fmt::format("problems={}", problems), "exact_match", "",
                                     solved / static_cast<double>(problems)));
    metrics.back().eval_len = size;
  }
  return metrics;
}

}  // namespace posweep
