#include "analysis/output/data_files.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/output/format.h"
#include "analysis/verdicts/warnings.h"
#include "support/csv.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

using Cells = std::vector<std::string>;

void append(Cells& row, const Cells& more) { row.insert(row.end(), more.begin(), more.end()); }

std::string number(double value) { return std::isnan(value) ? "" : exact_text(value); }
std::string positive(int value) { return value > 0 ? std::to_string(value) : ""; }
std::string flag(std::optional<bool> value) { return value ? fmt::format("{}", *value) : ""; }

std::string header(std::string_view names) { return csv_line(split(names, ' ')); }

/// A budget that follows the size is not an axis, but is still named if all these runs share it.
std::string budget_of(const Results& results, const LevelPair& level_pair) {
  Cell runs = results.runs_at(level_pair.from);
  std::ranges::copy(results.runs_at(level_pair.to), std::back_inserter(runs));
  const auto same = [&](const Run* run) { return run->budget == runs[0]->budget; };
  return !runs.empty() && std::ranges::all_of(runs, same) ? runs[0]->budget : "";
}

std::string axis_columns(std::optional<Axis> without = {}) {
  Cells names;
  for (const Axis axis : kColumnAxes) {
    if (axis != without) {
      names.emplace_back(axis_name(axis));
    }
  }
  return join(names, " ");
}

Cells level_pair_cells(const Results& results, const LevelPair& level_pair) {
  Cells row = {axis_name(level_pair.axis), results.level(level_pair.from, level_pair.axis),
               results.level(level_pair.to, level_pair.axis)};
  for (const Axis axis : kColumnAxes) {
    const std::string level = axis == level_pair.axis ? "" : results.level(level_pair.to, axis);
    row.push_back(axis == Axis::budget ? budget_of(results, level_pair) : level);
  }
  return row;
}

Cells bounds(const Estimate& estimate) {
  const auto [low, high] = estimate.interval();
  return {number(low), number(high)};
}

Cells end_cells(const End& end) {
  Cells row = bounds(end.gap.estimate);
  append(row, {std::to_string(end.gap.seeds), number(end.p_clear), number(end.p_within)});
  return row;
}

Cells common_window_cells(const PairVerdict& pair, bool measured) {
  Cells row;
  for (const End* end : {&pair.from, &pair.to}) {
    row.push_back(number(end->gap.estimate.value));
    append(row, bounds(end->gap.estimate));
  }
  row.emplace_back(measured ? verdict_name(pair.verdict) : "");
  return row;
}

Cells pair_cells(const Findings& findings, const Comparison& comparison, std::size_t index) {
  const PairVerdict& pair = comparison.pairs[index];
  Cells row = {findings.name(pair.a),
               findings.name(pair.b),
               number(pair.from.gap.estimate.value),
               number(pair.to.gap.estimate.value),
               verdict_name(pair.verdict),
               pair.reason,
               positive(pair.seeds_needed.low),
               positive(pair.seeds_needed.high)};
  append(row, end_cells(pair.from));
  append(row, end_cells(pair.to));
  row.push_back(number(pair.change.value));
  append(row, bounds(pair.change));
  row.emplace_back();  // The column `indicative` is empty, and keeps the later ones in place.
  const bool common = !comparison.common_window.empty();
  append(row,
         common_window_cells(common ? comparison.common_window[index] : PairVerdict(), common));
  return row;
}

std::string role_of(const Comparison& comparison) {
  return comparison.headline ? "headline" : "exploratory";
}

std::string ranking_text(const Findings& findings, const Ranking& ranking) {
  Cells names;
  for (const std::size_t encoding : ranking.best_first) {
    names.push_back(findings.name(encoding));
  }
  return join(names, " < ");
}

Cells group_cells(const Results& results, const ScalingFits& group) {
  Cells row;
  for (const Axis axis : kColumnAxes) {
    if (axis != Axis::size) {
      row.push_back(axis == Axis::budget && group.joint ? ""
                                                        : results.level(group.grid_point, axis));
    }
  }
  return row;
}

Cells ladder_cells(const Findings& findings, const Forecast& forecast) {
  Cells row = level_pair_cells(findings.results,
                               {findings.forecasts.axis, forecast.line[0], forecast.line.back()});
  row.erase(row.begin(), row.end() - std::ssize(kAxes));
  row.push_back(number(forecast.target));
  return row;
}

}  // namespace

std::string verdicts_csv(const Findings& findings) {
  std::string text = header(fmt::format(
      "axis from to {} a b gap_from gap_to verdict reason seeds_needed_low seeds_needed_high "
      "gap_from_low gap_from_high seeds_from p_clear_from p_within_from "
      "gap_to_low gap_to_high seeds_to p_clear_to p_within_to change change_low change_high "
      "indicative common_gap_from common_gap_from_low common_gap_from_high "
      "common_gap_to common_gap_to_low common_gap_to_high common_verdict role provisional "
      "p_verdict metric eval_len subset margin caveats confirmed",
      axis_columns()));
  const Measure& measure = findings.results.measure();
  const std::string provisional = flag(is_provisional(findings.results));
  for (const Comparison& comparison : findings.comparisons) {
    const Cells level_pair = level_pair_cells(findings.results, comparison.level_pair);
    for (std::size_t i = 0; i < comparison.pairs.size(); ++i) {
      Cells row = level_pair;
      append(row, pair_cells(findings, comparison, i));
      append(row, {role_of(comparison), provisional, number(comparison.pairs[i].p_verdict)});
      append(row, {measure.metric, positive(static_cast<int>(measure.eval_len)), measure.subset,
                   number(findings.options.margin), caveat_names(comparison.caveats[i])});
      const PairVerdict& pair = comparison.pairs[i];
      row.push_back(pair.verdict == Verdict::reverses ? flag(pair.confirmed) : "");
      text += csv_line(row);
    }
  }
  return text;
}

std::string agreement_csv(const Findings& findings) {
  std::string text = header(fmt::format(
      "axis from to {} decision_accuracy kendall_tau pairs loss_given_up ranking_from ranking_to "
      "seeds_agree_from seeds_agree_to role",
      axis_columns()));
  for (const Comparison& comparison : findings.comparisons) {
    Cells row = level_pair_cells(findings.results, comparison.level_pair);
    append(row,
           {number(comparison.agreement.decision_accuracy),
            number(comparison.agreement.kendall_tau), std::to_string(comparison.agreement.pairs),
            number(comparison.loss_given_up.value), ranking_text(findings, comparison.ranking_from),
            ranking_text(findings, comparison.ranking_to),
            flag(comparison.ranking_from.same_for_every_seed),
            flag(comparison.ranking_to.same_for_every_seed), role_of(comparison)});
    text += csv_line(row);
  }
  return text;
}

std::string scaling_csv(const Findings& findings) {
  std::string text = header(axis_columns(Axis::size) +
                            " encoding law points e e_low e_high a a_low a_high alpha alpha_low "
                            "alpha_high b b_low b_high beta beta_low beta_high held_out_prediction "
                            "held_out_loss reason variant");
  for (const ScalingFits& group : findings.scaling.groups) {
    for (const ScalingFit& fit : group.fits) {
      Cells row = group_cells(findings.results, group);
      append(row, {findings.name(fit.encoding), group.joint ? "size+tokens" : "size",
                   std::to_string(fit.points.size())});
      for (const auto member : {&ScalingLaw::e, &ScalingLaw::a, &ScalingLaw::alpha, &ScalingLaw::b,
                                &ScalingLaw::beta}) {
        const bool fitted =
            fit.no_fit.empty() &&
            (group.joint || (member != &ScalingLaw::b && member != &ScalingLaw::beta));
        append(row, fitted ? Cells{number(fit.law.*member), number(fit.low.*member),
                                   number(fit.high.*member)}
                           : Cells(3));
      }
      append(row, {number(fit.held_out_prediction), number(fit.held_out_loss), fit.no_fit,
                   findings.name(fit.encoding)});
      text += csv_line(row);
    }
  }
  return text;
}

std::string forecast_csv(const Findings& findings) {
  std::string text = header(axis_columns() + " target a b chance gap gap_low gap_high reason unit");
  for (const Forecast& forecast : findings.forecasts.ladders) {
    for (const PairForecast& pair : forecast.pairs) {
      Cells row = ladder_cells(findings, forecast);
      append(row,
             {findings.name(pair.a), findings.name(pair.b), number(pair.chance), number(pair.gap),
              number(pair.gap - pair.half_width), number(pair.gap + pair.half_width), pair.reason,
              findings.forecasts.amounts.unit});
      text += csv_line(row);
    }
  }
  return text;
}

std::string shortlist_csv(const Findings& findings) {
  std::string text = header(axis_columns() + " target variant chance_best keep reason unit");
  for (const Forecast& forecast : findings.forecasts.ladders) {
    for (const RivalForecast& rival : forecast.rivals) {
      Cells row = ladder_cells(findings, forecast);
      append(row, {findings.name(rival.encoding), number(rival.chance_best),
                   rival.reason.empty() ? flag(rival.keep) : "", rival.reason,
                   findings.forecasts.amounts.unit});
      text += csv_line(row);
    }
  }
  return text;
}

}  // namespace posweep::analysis
