#include "trainer/evaluation/exact_match.h"

#include <fmt/format.h>

#include <set>

#include "support/numbers.h"

namespace posweep {
namespace {

std::set<std::int64_t> sizes_to_test(const EvalOptions& options, const TaskDataset& task) {
  std::set sizes(options.problem_sizes.begin(), options.problem_sizes.end());
  if (sizes.empty()) {
    const std::int64_t trained = task.largest_training_size();
    const std::int64_t parts = task.largest_size() ? 10 : 4;
    for (std::int64_t part = 1; part <= parts; ++part) {
      sizes.insert(divide_up(part * task.largest_size().value_or(2 * trained), parts));
    }
    sizes.insert(trained);
  }
  return sizes;
}

}  // namespace

std::vector<Metric> exact_matches(const Evaluation& evaluation, const TaskDataset& task) {
  const std::int64_t problems = evaluation.options.problems;
  std::vector<Metric> metrics;
  const std::vector<std::string> conditions = task.conditions();
  for (std::size_t condition = 0; condition < conditions.size(); ++condition) {
    for (const std::int64_t size : sizes_to_test(evaluation.options, task)) {
      Evaluation sized = evaluation;
      sized.length = task.problems_of_size(size, 0, 1).length;
      const Rows rows{.count = problems,
                      .length = sized.length,
                      .make =
                          [&](std::int64_t first, std::int64_t count) {
                            return task.problems_of_size(size, first, count, condition);
                          },
                      .count_right_answers = true};
      const Scores scores = sized.model_takes_length() ? score(evaluation.replicas, rows,
                                                               evaluation.group, evaluation.journal)
                                                       : Scores();
      for (const auto& [name, value] : {std::pair("exact_match", scores.exact_rows / scores.rows),
                                        {"accuracy", scores.right_targets / scores.all.targets}}) {
        metrics.push_back(evaluation.row(fmt::format("problems={}", problems), name,
                                         conditions[condition],
                                         scores.rows > 0 ? value : kNotApplicable));
        metrics.back().eval_len = size;
      }
    }
  }
  return metrics;
}

}  // namespace posweep
