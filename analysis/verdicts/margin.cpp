#include "analysis/verdicts/margin.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/statistics/sample.h"

namespace posweep::analysis {

ReportOptions with_fitting_margin(ReportOptions options, const Results& results) {
  const Measure& measure = results.measure();
  std::vector<double> sizes;
  for (const Run& run : results.runs()) {
    if (run.outcome == Outcome::done && run.counts() && run.loss != 0) {
      sizes.push_back(std::abs(run.loss));
    }
  }
  const std::string_view name = without_task(measure.metric);
  if (options.margin_given || sizes.empty() || has_word(name, "loss nll")) {
    return options;
  }
  const double largest = std::ranges::max(sizes);
  if (has_word(name, "byte bpb")) {
    options.margin = 0.003;
  } else if (largest <= 1 && (measure.sign() < 0 || names_accuracy(name))) {
    options.margin = 0.01;
  } else if (largest <= 100 && names_accuracy(name)) {
    options.margin = 1;
  } else {
    options.margin = std::stod(fmt::format("{:.0e}", median(sizes) / 100));
  }
  return options;
}

}  // namespace posweep::analysis
