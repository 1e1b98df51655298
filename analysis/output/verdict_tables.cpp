#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "analysis/output/format.h"
#include "analysis/output/tables.h"
#include "analysis/statistics/sample.h"
#include "analysis/tuning/record.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

int interest_of(Verdict verdict) {
  static constexpr std::array kOrder = {Verdict::reverses, Verdict::fades, Verdict::emerges,
                                        Verdict::holds,    Verdict::tie,   Verdict::undecided};
  return static_cast<int>(std::ranges::find(kOrder, verdict) - kOrder.begin());
}

std::string remark_on(const Comparison& comparison, std::size_t index, double sign) {
  const PairVerdict& pair = comparison.pairs[index];
  std::vector<std::string> parts;
  if (!pair.reason.empty()) {
    parts.push_back(pair.reason);
  }
  if (pair.seeds_needed.low > 0) {
    parts.push_back("needs " + seeds_text(pair.seeds_needed) + " seeds");
  }
  if (!comparison.common_window.empty()) {
    const PairVerdict& common = comparison.common_window[index];
    parts.push_back(fmt::format("at the common window: {} ({} to {})", verdict_name(common.verdict),
                                nats(sign * common.from.gap.estimate.value),
                                nats(sign * common.to.gap.estimate.value)));
  }
  return join(parts, "; ");
}

std::string parameter_text(const ScalingFit& fit, double ScalingLaw::* member) {
  return fmt::format("{:.4g} [{:.3g}, {:.3g}]", fit.law.*member, fit.low.*member, fit.high.*member);
}

}  // namespace

Table pair_table(const Findings& findings, const Comparison& comparison) {
  const auto& [axis, from, to] = comparison.level_pair;
  Table table{
      .caption = fmt::format("From {}: {} of a minus that of b{}, with 95% intervals that are not "
                             "corrected for the number of pairs",
                             level_pair_text(findings.results, comparison.level_pair),
                             findings.results.measure().name(), in_unit(findings.results)),
      .grid = {{"a", "b", "verdict", "caveats", "remarks",
                "gap at " + findings.results.level(from, axis),
                "gap at " + findings.results.level(to, axis), "change"}},
      .text_columns = 5};
  std::vector<std::size_t> order(comparison.pairs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](std::size_t i) { return interest_of(comparison.pairs[i].verdict); });
  for (const std::size_t index : order) {
    PairVerdict pair = comparison.pairs[index];
    // The baseline is always shown as b, so that gaps have the same sign as in the figures.
    const double sign = pair.a == findings.baseline ? -1 : 1;
    if (sign < 0) {
      std::swap(pair.a, pair.b);
    }
    const auto text = [&](Estimate estimate) {
      estimate.value *= sign;
      return with_interval(estimate);
    };
    table.grid.push_back({findings.name(pair.a), findings.name(pair.b), verdict_name(pair.verdict),
                          caveat_names(comparison.caveats[index]),
                          remark_on(comparison, index, sign), text(pair.from.gap.estimate),
                          text(pair.to.gap.estimate), text(pair.change)});
  }
  return table;
}

Table gap_table(const Findings& findings) {
  const Results& results = findings.results;
  const auto& [axis, line, headline] = findings.headline_slice;
  Table table{
      .caption = fmt::format("Gaps in {} to {}{} by {}{}, with 95% intervals",
                             results.measure().name(), findings.name(findings.baseline),
                             in_unit(results), axis_word(axis), context_of(results, line[0], axis)),
      .grid = {{"encoding"}}};
  for (const GridPoint& grid_point : line) {
    table.grid[0].push_back(results.level(grid_point, axis));
  }
  for (const std::size_t encoding : best_first(results, line)) {
    if (encoding != findings.baseline) {
      auto& row = table.grid.emplace_back(1, findings.name(encoding));
      for (const GridPoint& grid_point : line) {
        row.push_back(
            with_interval(measure_gap(results, grid_point, encoding, findings.baseline).estimate));
      }
    }
  }
  return table;
}

Table tuning_table(const Findings& findings) {
  const Results& results = findings.results;
  Table table{.caption =
                  "What tuning chose, the headline's levels first. Losses are those of the tuning "
                  "runs, each list of options at its best rate",
              .grid = {{"where", "encoding", "rate", "options", "rates tried", "loss by options",
                        "tuning runs", "tuning seeds"}},
              .text_columns = 6};
  for (const auto& line : headline_first(findings)) {
    for (const GridPoint& grid_point : line) {
      for (std::size_t encoding = 0; encoding < results.encodings().size(); ++encoding) {
        const auto tuning = tuning_of(results, grid_point, encoding);
        if (!tuning || tuning->grid_point != grid_point || tuning->by_rate.empty()) {
          continue;
        }
        std::vector<std::string> by_options;
        for (const auto& [options, loss] : tuning->by_options) {
          by_options.push_back(options.empty() ? "" : fmt::format("{}: {:.4f}", options, loss));
        }
        table.grid.push_back({results.describe(grid_point), findings.name(encoding),
                              fmt::format("{:g}", tuning->lr), tuning->options,
                              fmt::format("{:g} to {:g}", tuning->by_rate.begin()->first,
                                          tuning->by_rate.rbegin()->first),
                              join(by_options, "; "), std::to_string(tuning->runs),
                              std::to_string(tuning->seeds)});
      }
    }
  }
  return table;
}

Table exploratory_table(const Findings& findings) {
  Table table{.caption =
                  "Errors are controlled within each row, not across rows: among many rows, "
                  "expect some false findings. verdicts.csv has every pair",
              .grid = {{"comparison", "pairs", "decision accuracy", "Kendall's tau",
                        "cost of trusting the first winner"}},
              .text_columns = 2};
  for (const Comparison& comparison : findings.comparisons) {
    if (!comparison.headline) {
      const auto& common = comparison.common_window;
      table.grid.push_back({level_pair_text(findings.results, comparison.level_pair),
                            tally(comparison.pairs) +
                                (common.empty() ? "" : "; at the common window " + tally(common)),
                            fixed(comparison.agreement.decision_accuracy, 2),
                            fixed(comparison.agreement.kendall_tau, 2),
                            nats(comparison.loss_given_up.value)});
    }
  }
  return table;
}

Table noise_table(const Findings& findings) {
  const HeadlineSlice& headline_slice = findings.headline_slice;
  const std::vector<GridPoint> ends =
      headline_slice.headline
          ? std::vector{headline_slice.headline->from, headline_slice.headline->to}
          : std::vector{headline_slice.grid_point()};
  Table table{.caption =
                  "Mean loss, its standard deviation over seeds, and validation minus "
                  "training loss, in nats per token",
              .grid = {{"encoding"}}};
  if (!findings.results.measure().is_default()) {
    return table;
  }
  for (const GridPoint& grid_point : ends) {
    for (const std::string column : {"loss at ", "seed spread at ", "validation − training at "}) {
      table.grid[0].push_back(column + findings.results.level(grid_point, headline_slice.axis));
    }
  }
  for (const std::size_t encoding : best_first(findings.results, ends)) {
    auto& row = table.grid.emplace_back(1, findings.name(encoding));
    for (const GridPoint& grid_point : ends) {
      const Cell& cell = findings.results.cell(grid_point, encoding);
      const auto values = protocol_of(cell) ? losses(cell) : std::vector<double>();
      row.insert(row.end(), {fixed(mean(values), 4), nats(standard_deviation(values)),
                             nats(findings.measurements.train_validation_gap(cell))});
    }
  }
  return table;
}

Table scaling_table(const Findings& findings, const ScalingFits& group) {
  Table table{
      .caption = fmt::format("Loss = E + A / N^α{}, with N in {}, and 95% intervals. The "
                             "back-test predicts the largest size from a fit without it",
                             group.joint ? " + B / tokens^β" : "", findings.scaling.size_measure),
      .grid = {{"encoding", "E", "A", "α"}}};
  std::vector members = {&ScalingLaw::e, &ScalingLaw::a, &ScalingLaw::alpha};
  if (group.joint) {
    table.grid[0].insert(table.grid[0].end(), {"B", "β"});
    members.insert(members.end(), {&ScalingLaw::b, &ScalingLaw::beta});
  }
  table.grid[0].emplace_back("back-test error (nats)");
  std::map<std::string, std::vector<std::string>> unfitted;
  for (const ScalingFit& fit : group.fits) {
    if (!fit.no_fit.empty()) {
      unfitted[fit.no_fit].push_back(findings.name(fit.encoding));
      continue;
    }
    auto& row = table.grid.emplace_back(1, findings.name(fit.encoding));
    for (const auto member : members) {
      row.push_back(parameter_text(fit, member));
    }
    row.push_back(nats(fit.held_out_prediction - fit.held_out_loss));
  }
  for (const auto& [reason, names] : unfitted) {
    table.caption += fmt::format(". No fit for {}: {}", listed(names), reason);
  }
  return table;
}

}  // namespace posweep::analysis
