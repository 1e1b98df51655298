#include "analysis/output/forecast_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/output/format.h"
#include "support/text.h"

namespace posweep::analysis {

std::string target_text(const Findings& findings, const Forecast& forecast) {
  const std::string& unit = findings.forecasts.amounts.unit;
  return human_count(forecast.target) + " " + (unit.ends_with("parameters") ? "parameters" : unit);
}

std::string forecast_sentence(const Findings& findings) {
  const Forecast* forecast = findings.forecast();
  if (forecast == nullptr) {
    return {};
  }
  if (!forecast->reason.empty()) {
    return fmt::format("There is no forecast: {}.", forecast->reason);
  }
  constexpr std::size_t kMaxNamed = 3;
  const std::size_t kept = forecast->shortlist().size();
  std::vector<std::string> parts;
  for (std::size_t rank = 0; rank < std::min(kept, kMaxNamed); ++rank) {
    const RivalForecast& rival = forecast->rivals[rank];
    parts.push_back(fmt::format("{} ({}{})", findings.name(rival.encoding),
                                percent(rival.chance_best), rank == 0 ? " likely to be best" : ""));
  }
  if (kept > kMaxNamed) {
    parts.push_back(fmt::format("{} more", kept - kMaxNamed));
  }
  return fmt::format("Forecast for {}: keep {}{}.", target_text(findings, *forecast),
                     kept == 1 ? "only " : "", listed(parts));
}

std::string track_record(const Findings& findings) {
  const Forecast* forecast = findings.forecast();
  if (forecast == nullptr || !forecast->reason.empty()) {
    return {};
  }
  const Axis axis = findings.forecasts.axis;
  const GridPoint& from = forecast->trained[forecast->informative_from];
  std::string text = from == forecast->trained.back()
                         ? fmt::format("The ranking is not informative below {}.",
                                       findings.results.describe(from, axis))
                         : fmt::format("The ranking is informative from {} on.",
                                       findings.results.describe(from, axis));
  if (const auto& test = forecast->back_test) {
    text += fmt::format(
        " Tried on {}, the forecast {}{}.", findings.results.level(forecast->trained.back(), axis),
        test->sure == 0 ? "was sure of no pair"
                        : fmt::format("was sure of {} and right about {}",
                                      counted(test->sure, "pair"), test->sure_and_right),
        test->kept_the_winner ? "" : ", and dropped the winner");
  }
  return text;
}

std::vector<std::string> forecast_warnings(const Findings& findings) {
  const Forecast* forecast = findings.forecast();
  if (forecast == nullptr || !forecast->reason.empty()) {
    return {};
  }
  std::vector<std::size_t> left_out;
  std::vector<std::size_t> catching_up;
  for (const RivalForecast& rival : forecast->rivals) {
    if (!rival.reason.empty()) {
      left_out.push_back(rival.encoding);
    } else if (rival.catching_up) {
      catching_up.push_back(rival.encoding);
    }
  }
  std::vector<std::string> warnings;
  if (!left_out.empty()) {
    warnings.push_back(fmt::format("The forecast leaves out {}: {}.",
                                   names_text(findings, left_out), forecast->rivals.back().reason));
  }
  if (!catching_up.empty()) {
    warnings.push_back(
        fmt::format("If the gaps keep closing as they have, {} will pass {} before the target.",
                    names_text(findings, catching_up), findings.name(forecast->leader)));
  }
  return warnings;
}

Table forecast_table(const Findings& findings) {
  const Forecast* forecast = findings.forecast();
  if (forecast == nullptr || !forecast->reason.empty()) {
    return {};
  }
  const std::size_t leader = forecast->leader;
  Table table{
      .caption = fmt::format(
          "The forecast for {} {}{}. A gap is a difference of {}{}, with its 90% interval",
          human_count(forecast->target), findings.forecasts.amounts.unit,
          context_of(findings.results, forecast->line[0], findings.forecasts.axis),
          findings.results.measure().name(), in_unit(findings.results)),
      .grid = {{"rival", "keep", "remarks", "chance of being best",
                "chance of beating " + findings.name(leader), "gap to " + findings.name(leader)}},
      .text_columns = 3};
  for (const RivalForecast& rival : forecast->rivals) {
    const PairForecast pair = forecast->pair(rival.encoding, leader);
    table.grid.push_back({findings.name(rival.encoding),
                          !rival.reason.empty() ? kNoValue
                          : rival.keep          ? "yes"
                                                : "no",
                          rival.catching_up ? "catching up" : rival.reason,
                          percent(rival.chance_best), percent(pair.chance),
                          std::isnan(pair.gap) ? kNoValue
                                               : fmt::format("{} [{}, {}]", nats(pair.gap),
                                                             nats(pair.gap - pair.half_width),
                                                             nats(pair.gap + pair.half_width))});
  }
  return table;
}

Table shortlist_table(const Findings& findings) {
  Table table{
      .caption = "The shortlists of the other ladders. shortlist.csv has every rival's chance",
      .grid = {{"ladder", "target", "keep", "chance of the first"}},
      .text_columns = 3};
  for (const Forecast& ladder : findings.forecasts.ladders) {
    if (&ladder != findings.forecast()) {
      table.grid.push_back(
          {findings.results.describe_others(ladder.line[0], findings.forecasts.axis),
           std::isnan(ladder.target) ? kNoValue : target_text(findings, ladder),
           ladder.reason.empty() ? names_text(findings, ladder.shortlist()) : ladder.reason,
           percent(ladder.rivals[0].chance_best)});
    }
  }
  return table;
}

}  // namespace posweep::analysis
