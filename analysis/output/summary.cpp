#include "analysis/output/summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/output/forecast_text.h"
#include "analysis/output/format.h"
#include "analysis/output/standings.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

const PairVerdict* find_pair(const Comparison& comparison, std::size_t a, std::size_t b) {
  const auto found = std::ranges::find_if(comparison.pairs, [&](const PairVerdict& pair) {
    return std::minmax(a, b) == std::minmax(pair.a, pair.b);
  });
  return found == comparison.pairs.end() ? nullptr : &*found;
}

/// What keeps a pair from being tested at all, or null.
const char* obstacle_to(const PairVerdict* pair) {
  const Obstacle obstacle =
      pair == nullptr ? Obstacle::none : std::max(pair->from.gap.obstacle, pair->to.gap.obstacle);
  return obstacle == Obstacle::none ? nullptr : obstacle_text(obstacle);
}

std::string same_winner(const Findings& findings, const Comparison& headline) {
  const auto& [axis, from, to] = headline.level_pair;
  const std::size_t winner = headline.ranking_to.best_first[0];
  const std::string both = fmt::format("both {} and {}", findings.results.describe(from, axis),
                                       findings.results.level(to, axis));
  std::vector<std::size_t> unbeaten =
      unbeaten_rivals(findings.results, to, winner, [&](std::size_t rival) {
        const PairVerdict* pair = find_pair(headline, winner, rival);
        return pair != nullptr && pair->verdict == Verdict::holds;
      });
  if (unbeaten.empty()) {
    return fmt::format("The winner holds: {} is clearly best at {}.", findings.name(winner), both);
  }
  if (const char* obstacle = obstacle_to(find_pair(headline, winner, unbeaten[0]))) {
    return fmt::format("The winner is untested: {} comes first at {}, but {}.",
                       findings.name(winner), both, obstacle);
  }
  return fmt::format(
      "The winner is not certain: {} comes first at {}, but not always clearly ahead of {}.",
      findings.name(winner), both, names_text(findings, unbeaten, "or"));
}

std::string winner_line(const Findings& findings, const Comparison& headline) {
  const auto& [axis, from, to] = headline.level_pair;
  const Results& results = findings.results;
  for (const auto& [ranking, at] :
       {std::pair(&headline.ranking_from, from), {&headline.ranking_to, to}}) {
    if (ranking->best_first.size() < 2) {
      return fmt::format("The winner is not known: no two results at {} can be compared.",
                         results.describe(at, axis));
    }
  }
  const std::size_t first = headline.ranking_from.best_first[0];
  const std::size_t last = headline.ranking_to.best_first[0];
  if (first == last) {
    return same_winner(findings, headline);
  }
  const std::string change =
      fmt::format("{} comes first at {}, and {} at {}", findings.name(first),
                  results.describe(from, axis), findings.name(last), results.level(to, axis));
  const PairVerdict* pair = find_pair(headline, first, last);
  if (pair != nullptr && pair->confirmed) {
    return fmt::format("The winner does not hold: {}.", change);
  }
  const char* doubt = "noise could explain that";
  if (pair != nullptr && pair->verdict == Verdict::reverses) {
    doubt = "that is unconfirmed";
  } else if (pair != nullptr && (pair->from.within() || pair->to.within())) {
    doubt = "one of the two leads is too small to matter";
  } else if (const char* obstacle = obstacle_to(pair)) {
    doubt = obstacle;
  }
  return fmt::format("The winner may not hold: {}, but {}.", change, doubt);
}

/// The most serious reversal, and what would confirm it.
std::string reversal_line(const Findings& findings, const Comparison& headline) {
  const auto pair = std::ranges::max_element(headline.pairs, {}, [](const PairVerdict& one) {
    return std::pair(one.confirmed, one.verdict == Verdict::reverses);
  });
  if (pair == headline.pairs.end() || pair->verdict != Verdict::reverses) {
    return {};
  }
  const bool a_wins = findings.results.measure().sign() * pair->to.gap.estimate.value < 0;
  return fmt::format("{} overtakes {}{}.", findings.name(a_wins ? pair->a : pair->b),
                     findings.name(a_wins ? pair->b : pair->a),
                     pair->confirmed ? ", which is confirmed" : " (unconfirmed); " + pair->reason);
}

std::string lead_line(const Findings& findings, const Comparison& headline) {
  const std::vector<std::size_t>& order = headline.ranking_to.best_first;
  if (order.size() < 2) {
    return {};
  }
  const auto& [axis, from, to] = headline.level_pair;
  const Results& results = findings.results;
  const double gap = std::abs(measure_gap(results, to, order[0], order[1]).estimate.value);
  const std::string lead =
      gap >= kLevel ? fmt::format("leads {} by {}", findings.name(order[1]), gap_text(results, gap))
                    : "is level with " + findings.name(order[1]);
  return fmt::format("At {}{}, {} {}{}.", results.describe(to, axis), context_of(results, to, axis),
                     findings.name(order[0]), lead, by_measure(results.measure(), " in "));
}

/// What went wrong in the runs comes first, then what limits the verdicts, then the forecast.
std::string caveat_line(const Findings& findings, const Answer& answer) {
  std::vector<std::string> all = answer.warnings;
  for (const auto& [caveat, cases] : answer.caveats) {
    all.push_back(fmt::format("{} ({}).", caveat_fault(caveat), caveat_name(caveat)));
  }
  std::ranges::copy(forecast_warnings(findings), std::back_inserter(all));
  return all.empty()
             ? ""
             : fmt::format("Caveat{}: {}",
                           all.size() > 1 ? fmt::format(" 1 of {}", all.size()) : "", all[0]);
}

}  // namespace

std::vector<std::string> summary_lines(const Findings& findings, const Answer& answer) {
  std::vector<std::string> lines = {answer.lead};
  std::ranges::copy(answer.winners, std::back_inserter(lines));
  if (const Comparison* headline = findings.headline()) {
    lines = {winner_line(findings, *headline),
             answer.provisional + "Does the whole ranking hold? " + answer.verdict,
             reversal_line(findings, *headline), lead_line(findings, *headline)};
  }
  lines.insert(lines.end(), {forecast_sentence(findings), track_record(findings),
                             caveat_line(findings, answer), next_step(findings)});
  std::erase(lines, "");
  return lines;
}

std::string terminal_text(const Findings& findings, const Answer& answer) {
  const Table table = perplexity_table(findings.results, findings.headline_slice.line,
                                       findings.headline_slice.axis);
  return fmt::format("{}\n\n{}\n{}", join(summary_lines(findings, answer), "\n"), table.caption,
                     text_table(table.grid));
}

}  // namespace posweep::analysis
