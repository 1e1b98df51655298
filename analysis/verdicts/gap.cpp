#include "analysis/verdicts/gap.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "analysis/statistics/interims.h"
#include "analysis/statistics/sample.h"
#include "analysis/tables/columns.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

/// Budgets are rounded to whole batches, so token counts may differ by this factor. A hundredth of
/// the training moves a loss by about 0.002.
constexpr double kEqualTraining = 1.01;

struct SeedGaps {
  std::vector<std::string_view> seeds;
  std::vector<double> values;
};

SeedGaps by_seed(const Cell& a, const Cell& b) {
  SeedGaps gaps;
  auto other = b.begin();
  for (const Run* run : a) {
    while (other != b.end() && (*other)->seed < run->seed) {
      ++other;
    }
    if (other != b.end() && (*other)->seed == run->seed && run->outcome == Outcome::done &&
        (*other)->outcome == Outcome::done) {
      gaps.seeds.emplace_back(run->seed);
      gaps.values.push_back(run->loss - (*other)->loss);
    }
  }
  return gaps;
}

Gap unchecked_gap(const Cell& a, const Cell& b, bool paired) {
  if (paired) {
    const std::vector<double> gaps = by_seed(a, b).values;
    return {estimate_mean(gaps), standard_deviation(gaps), static_cast<int>(gaps.size())};
  }
  const std::vector<double> first = losses(a);
  const std::vector<double> second = losses(b);
  const auto [fewer, more] = std::minmax({std::ssize(first), std::ssize(second)});
  const auto seeds = static_cast<double>(fewer);
  const Estimate estimate = difference(estimate_mean(first), estimate_mean(second));
  // Welch's degrees of freedom are too high when a noisy encoding's few seeds happen to lie close.
  // Using only the smaller sample's is always safe, but loses power at equal noise. So take the
  // middle.
  const double most = (seeds - 1) * (1 + (seeds / static_cast<double>(more)));
  return {.estimate = estimate,
          .std_dev = std::hypot(standard_deviation(first), standard_deviation(second)),
          .seeds = static_cast<int>(fewer),
          .safe_dof = (seeds - 1 + std::min(most, estimate.dof)) / 2};
}

void raise_std_dev(Gap& gap, double least) {
  if (gap.std_dev < least) {
    gap.std_dev = least;
    gap.estimate.std_error = std::max(gap.estimate.std_error, least / std::sqrt(gap.seeds));
  }
}

/// Rounded losses can give identical gaps, which would pass for no noise at all. Each rounding
/// error is uniform over the step, and so has a standard deviation of step / sqrt(12).
void allow_for_rounding(Gap& gap, const Cell& a, const Cell& b) {
  const auto step = [](const Cell& cell) {
    double coarsest = 0;
    for (const Run* run : cell) {
      coarsest = run->outcome == Outcome::done ? std::max(coarsest, run->rounding) : coarsest;
    }
    return coarsest;
  };
  raise_std_dev(gap, std::hypot(step(a), step(b)) / std::sqrt(12.0));
}

/// The floor or ceiling of an accuracy (0, 1 or 100), if every seed has exactly that score.
std::optional<double> bound_of(const Cell& cell) {
  const std::vector<double> values = losses(cell);
  for (const double bound : {0, 1, 100}) {
    if (!values.empty() && std::ranges::count(values, bound) == std::ssize(values)) {
      return bound;
    }
  }
  return std::nullopt;
}

/// Seeds that all score the floor or ceiling show no noise, although they have some. So the gap
/// takes the noise of the other encodings at this grid point, and at least a hundredth of its own
/// size. If the rival is nearly at the bound too, the task is too hard or too easy to rank them.
void allow_for_bounds(Gap& gap, const Results& results, const GridPoint& grid_point, const Cell& a,
                      const Cell& b) {
  const auto bound = bound_of(a) ? bound_of(a) : bound_of(b);
  if (results.measure().is_loss() || !bound || gap.obstacle != Obstacle::none) {
    return;
  }
  std::vector<double> variances;
  double range = std::max(1.0, *bound);
  for (std::size_t encoding = 0; encoding < results.encodings().size(); ++encoding) {
    const Cell& cell = results.cell(grid_point, encoding);
    if (const std::vector<double> values = losses(cell); values.size() > 1 && !bound_of(cell)) {
      variances.push_back(std::pow(standard_deviation(values), 2));
      range = std::ranges::max(values) > 1 ? 100 : range;
    }
  }
  const double size = std::abs(gap.estimate.value);
  raise_std_dev(gap, std::fmax(std::sqrt(mean(variances)), size / 100));
  gap.obstacle = size < range / 100 ? Obstacle::saturated : Obstacle::none;
}

bool is_worse_than_bigram(const Cell& cell) {
  return !cell.empty() && finished_mean(cell, &Run::validation_loss) > cell[0]->bigram_loss;
}

}  // namespace

const char* obstacle_text(Obstacle obstacle) {
  static constexpr std::array kTexts = {"the gap is neither clear nor within the margin",
                                        "there is only one seed",
                                        "the two encodings share no finished seed",
                                        "both are at the metric's floor or ceiling",
                                        "the seeds look like copies of one run",
                                        "both are worse than a bigram model",
                                        "a tuned rate or option is at the edge of its list",
                                        "the runs trained on unequal numbers of tokens",
                                        "an encoding has no finished run",
                                        "the evaluation protocols differ",
                                        "a run diverged"};
  return kTexts.at(static_cast<std::size_t>(obstacle));
}

bool has_copied_seeds(const Results& results, const Cell& cell) {
  std::vector<double> values = losses(cell);
  std::ranges::sort(values);
  if (std::ranges::adjacent_find(values) == values.end()) {
    return false;
  }
  const double range = values.back() - values.front();
  // A score takes few values, so some seeds may well share one.
  if (!results.measure().is_loss() &&
      !has_word(results.measure().metric, "bpb bpc bits loss nll")) {
    return range == 0 && !bound_of(cell);
  }
  // Rounding makes two of these losses equal with a chance of roughly pairs * step / range.
  const auto seeds = static_cast<double>(values.size());
  const double step = (*std::ranges::find(cell, Outcome::done, &Run::outcome))->rounding;
  return range == 0 || seeds * (seeds - 1) / 2 * step / range < 0.01;
}

std::string unequal_training(const Results& results, const Cell& a, const Cell& b,
                             const ReportOptions& options) {
  if (options.equal_compute || results.notes().size_unit == "FLOPs" || a.empty() || b.empty()) {
    return {};
  }
  if (const std::string& budget = a[0]->budget;
      budget == b[0]->budget && (budget.ends_with(" FLOPs") || budget.ends_with(" minutes"))) {
    return {};
  }
  Interval progress;
  for (const Cell* cell : {&a, &b}) {
    for (const Run* run : *cell) {
      if (run->outcome == Outcome::done && run->progress > 0) {
        progress = {std::fmin(progress.low, run->progress),
                    std::fmax(progress.high, run->progress)};
      }
    }
  }
  if (progress.high > kEqualTraining * progress.low) {
    return fmt::format("{} to {} {}", human_count(progress.low), human_count(progress.high),
                       results.notes().progress);
  }
  const bool unknown = std::isnan(a[0]->progress + b[0]->progress);
  return unknown && a[0]->budget != b[0]->budget ? a[0]->budget + " and " + b[0]->budget : "";
}

Gap measure_gap(const Results& results, const GridPoint& grid_point, std::size_t a, std::size_t b) {
  const Cell& first = results.cell(grid_point, a);
  const Cell& second = results.cell(grid_point, b);
  Gap gap = unchecked_gap(first, second, results.paired());
  allow_for_rounding(gap, first, second);
  const auto protocol = protocol_of(first);
  if (count_of(first, Outcome::done) == 0 || count_of(second, Outcome::done) == 0) {
    gap.obstacle = Obstacle::no_run;
  } else if (!protocol || protocol != protocol_of(second)) {
    gap = {.obstacle = Obstacle::protocols};
  } else {
    gap.protocol = *protocol;
    if (gap.seeds < 2) {
      gap.obstacle = gap.seeds == 0 ? Obstacle::no_shared_seed : Obstacle::one_seed;
    } else if (has_copied_seeds(results, first) || has_copied_seeds(results, second)) {
      gap.obstacle = Obstacle::copied_seeds;
      gap.std_dev = gap.estimate.std_error = kUnknown;
    }
  }
  if (count_of(first, Outcome::diverged) + count_of(second, Outcome::diverged) > 0) {
    gap.obstacle = Obstacle::diverged;
  }
  allow_for_bounds(gap, results, grid_point, first, second);
  if (gap.seeds > 0) {
    const std::vector<int>& interims =
        first[0]->interims.empty() ? second[0]->interims : first[0]->interims;
    gap.estimate.share = share_of_alpha(interims, gap.seeds);
  }
  return gap;
}

Gap gap_to_test(const Results& results, const GridPoint& grid_point, std::size_t a, std::size_t b,
                const ReportOptions& options) {
  const Cell& first = results.cell(grid_point, a);
  const Cell& second = results.cell(grid_point, b);
  Obstacle obstacle = Obstacle::none;
  if (!unequal_training(results, first, second, options).empty()) {
    obstacle = Obstacle::unequal_tokens;
  } else if (!results.edge(grid_point, a).empty() || !results.edge(grid_point, b).empty()) {
    obstacle = Obstacle::at_edge;
  } else if (is_worse_than_bigram(first) && is_worse_than_bigram(second)) {
    // One alone is no obstacle, since a model without positions may rightly stay there.
    obstacle = Obstacle::untrained;
  }
  Gap gap = measure_gap(results, grid_point, a, b);
  gap.obstacle = std::max(gap.obstacle, obstacle);
  return gap;
}

Estimate measure_change(const Results& results, const GridPoint& from, const GridPoint& to,
                        std::size_t a, std::size_t b) {
  const Gap first = measure_gap(results, from, a, b);
  const Gap last = measure_gap(results, to, a, b);
  const Estimate independent = difference(last.estimate, first.estimate);
  if (std::isnan(independent.value) || first.protocol != last.protocol) {
    return {};
  }
  const SeedGaps before = by_seed(results.cell(from, a), results.cell(from, b));
  SeedGaps after = by_seed(results.cell(to, a), results.cell(to, b));
  if (!results.paired() || before.seeds != after.seeds || std::isnan(independent.std_error)) {
    return independent;
  }
  std::ranges::transform(after.values, before.values, after.values.begin(), std::minus());
  Estimate change = estimate_mean(after.values);
  change.share = independent.share;
  return change;
}

}  // namespace posweep::analysis
