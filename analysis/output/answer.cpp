#include "analysis/output/answer.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/output/format.h"
#include "analysis/output/methods.h"
#include "analysis/output/standings.h"
#include "analysis/statistics/sample.h"
#include "analysis/verdicts/warnings.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

constexpr std::size_t kMaxPairsNamed = 3;
constexpr std::size_t kMaxEncodingsNamed = 8;

/// In a few words: "Yes", "No", "Not wholly" and so on.
std::string conclusion(const std::vector<PairVerdict>& pairs, const Ranking& first_ranking) {
  const auto all = static_cast<int>(pairs.size());
  const int undecided = count_of(pairs, Verdict::undecided);
  if (std::ranges::any_of(pairs, &PairVerdict::confirmed)) {
    const auto& order = first_ranking.best_first;
    const auto unseats_winner = [&](const PairVerdict& pair) {
      return pair.confirmed && (order.empty() || pair.a == order[0] || pair.b == order[0]);
    };
    return std::ranges::any_of(pairs, unseats_winner) ? "No" : "Not below the first place";
  }
  if (count_of(pairs, Verdict::reverses) > 0) {
    return "Perhaps not, but that is unconfirmed";
  }
  if (undecided == all) {
    return "These runs cannot tell";
  }
  if (count_of(pairs, Verdict::tie) == all) {
    return "There is no ranking to hold, as no gap is large enough to matter";
  }
  if (count_of(pairs, Verdict::fades) + count_of(pairs, Verdict::emerges) > 0) {
    return undecided > 0 ? "Not wholly" : "Not wholly, though nothing reverses";
  }
  if (2 * undecided >= all) {
    return "These runs mostly cannot tell";
  }
  return undecided > 0 ? "Mostly" : "Yes";
}

class AnswerWriter {
 public:
  explicit AnswerWriter(const Findings& findings)
      : findings_(findings), results_(findings.results) {}

  Answer write() {
    if (const Comparison* headline = findings_.headline()) {
      lead(*headline);
      changes(*headline);
      undecided(*headline);
      few_seeds(*headline);
      observed(*headline);
    } else {
      without_headline();
    }
    answer_.winners = winner_sentences(findings_);
    caveats();
    for (const std::string& sentence : {chosen_values(findings_), ladder_changes(findings_)}) {
      if (!sentence.empty()) {
        answer_.details.push_back(sentence);
      }
    }
    training_gap();
    scaling();
    exploratory();
    if (const std::string& columns = results_.notes().columns; !columns.empty()) {
      add("Columns read: {}.", columns);
    }
    answer_.warnings = warnings_about(results_);
    std::ranges::copy(findings_.measurements.warnings(), std::back_inserter(answer_.warnings));
    if (const std::string sentence = pretrained_models(findings_); !sentence.empty()) {
      answer_.warnings.push_back(sentence);
    }
    if (is_provisional(results_)) {
      const auto& runs = results_.runs();
      answer_.provisional =
          fmt::format("Provisional, with {} of {} finished. ",
                      std::ssize(runs) - std::ranges::count(runs, Outcome::failed, &Run::outcome) -
                          std::ranges::count(runs, Outcome::unfinished, &Run::outcome),
                      counted(runs.size(), "run"));
      answer_.lead = answer_.provisional + answer_.lead;
    }
    return answer_;
  }

 private:
  template <typename... Values>
  void add(fmt::format_string<Values...> sentence, Values&&... values) {
    answer_.details.push_back(fmt::format(sentence, std::forward<Values>(values)...));
  }

  const std::string& level(const GridPoint& grid_point) const {
    return results_.level(grid_point, findings_.headline_slice.axis);
  }

  std::string unit() const { return results_.measure().unit(); }

  void caveats() {
    Caveats others;
    for (const Comparison& comparison : findings_.comparisons) {
      for (const Caveats& of_pair : comparison.caveats) {
        for (const auto& [caveat, cases] : of_pair) {
          (comparison.headline ? answer_.caveats : others)[caveat].insert(cases.begin(),
                                                                          cases.end());
          answer_.pairs_with[caveat] += comparison.headline ? 1 : 0;
        }
      }
    }
    if (findings_.headline() == nullptr) {
      answer_.caveats = CaveatFinder(results_, findings_.measurements, findings_.options)
                            .at(findings_.headline_slice.grid_point());
    }
    std::erase_if(others, [&](const auto& entry) { return answer_.caveats.contains(entry.first); });
    if (!others.empty()) {
      add("Other comparisons have further caveats, which verdicts.csv lists: {}.",
          caveat_names(others));
    }
  }

  std::string order_of(const Ranking& ranking) const {
    std::vector<std::string> names;
    names.reserve(ranking.best_first.size());
    for (const std::size_t encoding : ranking.best_first) {
      names.push_back(findings_.name(encoding));
    }
    return first_few(names, kMaxEncodingsNamed, ", ");
  }

  /// Gives "budget 1000 steps" or "100M to 2B tokens", or nothing if the table does not tell.
  std::string budget_of(const LevelPair& level_pair) const {
    std::vector<std::string> budgets;
    Interval progress;
    for (const GridPoint& grid_point : {level_pair.from, level_pair.to}) {
      for (const Run* run : results_.runs_at(grid_point)) {
        if (!run->budget.empty() && std::ranges::count(budgets, run->budget) == 0) {
          budgets.push_back(run->budget);
        }
        const double reached = run->outcome == Outcome::done ? run->progress : kUnknown;
        progress = {std::fmin(progress.low, reached), std::fmax(progress.high, reached)};
      }
    }
    if (!budgets.empty()) {
      return "budget " + listed(budgets);
    }
    const auto [least, most] = std::pair(human_count(progress.low), human_count(progress.high));
    return progress.high > 0 ? fmt::format("{}{} {}", least == most ? "" : least + " to ", most,
                                           results_.notes().progress)
                             : "";
  }

  void lead(const Comparison& headline) {
    const auto& [axis, from, to] = headline.level_pair;
    // A budget that is an axis is named as one.
    std::vector<std::string> context = {
        results_.describe_others(to, axis),
        results_.levels(Axis::budget).size() > 1 ? "" : budget_of(headline.level_pair),
        findings_.options.equal_compute ? "at equal compute" : ""};
    std::erase(context, "");
    // A rival that was left out of one end on purpose is no open question.
    std::vector<PairVerdict> pairs = headline.pairs;
    std::erase_if(pairs, [&](const PairVerdict& pair) {
      return std::ranges::any_of(std::array{from, to}, [&](const GridPoint& end) {
        return results_.cell(end, pair.a).empty() || results_.cell(end, pair.b).empty();
      });
    });
    answer_.verdict =
        fmt::format("{}: of {}{}{}, {}.", conclusion(pairs, headline.ranking_from),
                    counted(pairs.size(), "pair"),
                    findings_.options.baseline_only ? " with " + findings_.options.baseline : "",
                    pairs.size() < headline.pairs.size() ? " trained at both" : "", tally(pairs));
    answer_.lead =
        fmt::format("Does the ranking{} at {} hold at {}{}? {}", by_measure(results_.measure()),
                    results_.describe(from, axis), results_.describe(to, axis),
                    context.empty() ? "" : " (" + join(context, ", ") + ")", answer_.verdict);
  }

  std::string standing(const PairVerdict& pair, const End& end, const GridPoint& grid_point) const {
    if (end.within()) {
      return fmt::format("{} and {} are within {:g}{} at {}", findings_.name(pair.a),
                         findings_.name(pair.b), findings_.options.margin, unit(),
                         level(grid_point));
    }
    const double gap = results_.measure().sign() * end.gap.estimate.value;
    return fmt::format("{} beats {} by {}{} at {}", findings_.name(gap < 0 ? pair.a : pair.b),
                       findings_.name(gap < 0 ? pair.b : pair.a), nats(std::abs(gap)), unit(),
                       level(grid_point));
  }

  void changes(const Comparison& headline) {
    std::size_t named = 0;
    for (const auto& [verdict, word] : {std::pair(Verdict::reverses, "Reverses"),
                                        {Verdict::fades, "Fades"},
                                        {Verdict::emerges, "Emerges"}}) {
      for (const PairVerdict& pair : headline.pairs) {
        if (pair.verdict == verdict && named++ < kMaxPairsNamed) {
          const char* state = pair.confirmed ? " (confirmed)" : " (unconfirmed)";
          add("{}{}: {}, but {}{}.", word, verdict == Verdict::reverses ? state : "",
              standing(pair, pair.from, headline.level_pair.from),
              standing(pair, pair.to, headline.level_pair.to),
              pair.reason.empty() ? "" : "; " + pair.reason);
        }
      }
    }
  }

  void undecided(const Comparison& headline) {
    std::map<std::string, int> reasons;
    std::vector<double> lows;
    std::vector<double> highs;
    for (const PairVerdict& pair : headline.pairs) {
      if (pair.verdict == Verdict::undecided) {
        ++reasons[pair.reason];
      }
      // Without an upper end the noise is unknown, and no number of seeds can be promised.
      if (const auto [low, high] = pair.seeds_needed; high > 0) {
        lows.push_back(low);
        highs.push_back(high);
      }
    }
    if (reasons.empty()) {
      return;
    }
    const auto commonest =
        std::ranges::max_element(reasons, {}, [](const auto& entry) { return entry.second; });
    const auto middle = [](std::vector<double> values) {
      std::ranges::sort(values);
      return static_cast<int>(values[values.size() / 2]);
    };
    add("Where undecided, {}{}{}.", reasons.size() > 1 ? "most often " : "", commonest->first,
        lows.empty()
            ? ""
            : fmt::format("; {} seeds would settle {}", seeds_text({middle(lows), middle(highs)}),
                          lows.size() > 1 ? "a typical pair" : "one pair"));
  }

  void few_seeds(const Comparison& headline) {
    if (!headline.replicated) {
      return;
    }
    const LevelPair shorter{headline.level_pair.axis, headline.level_pair.from,
                            *headline.replicated};
    const auto& all = findings_.comparisons;
    if (const auto found = std::ranges::find(all, shorter, &Comparison::level_pair);
        found != all.end()) {
      add("Up to {}, the last size with several seeds, {}.", level(shorter.to),
          tally(found->pairs));
    }
  }

  void observed(const Comparison& headline) {
    std::vector<std::string> orders;
    std::array<std::vector<std::string>, 2> seeds_agree;
    for (const auto& [ranking, grid_point] :
         {std::pair(&headline.ranking_from, headline.level_pair.from),
          {&headline.ranking_to, headline.level_pair.to}}) {
      if (!ranking->best_first.empty()) {
        orders.push_back(fmt::format("at {}: {}", level(grid_point), order_of(*ranking)));
      }
      if (ranking->same_for_every_seed) {
        seeds_agree.at(*ranking->same_for_every_seed ? 1 : 0).push_back(level(grid_point));
      }
    }
    if (!orders.empty()) {
      add("Observed order, best first, {}.", join(orders, "; "));
    }
    if (headline.agreement.pairs > 0) {
      add("Decision accuracy is {} and Kendall's tau is {}.{}",
          fixed(headline.agreement.decision_accuracy, 2), fixed(headline.agreement.kendall_tau, 2),
          cost_of_trust(headline));
    }
    const auto& [differ, same] = seeds_agree;
    if (!same.empty()) {
      add("The seeds agree on the order at {}{}.", listed(same),
          differ.empty() ? "" : ", but not at " + differ[0]);
    } else if (!differ.empty()) {
      add("The seeds give different orders at {}.", listed(differ));
    }
    if (!headline.common_window.empty()) {
      add("With every run scored at length {}, {}.", results_.levels(Axis::seq_len)[0],
          tally(headline.common_window));
    }
  }

  std::string cost_of_trust(const Comparison& headline) const {
    if (headline.ranking_from.best_first.empty() || headline.ranking_to.best_first.empty()) {
      return {};
    }
    const std::size_t winner = headline.ranking_from.best_first[0];
    const std::string named = fmt::format("{}, the winner at {},", findings_.name(winner),
                                          level(headline.level_pair.from));
    const std::string& end = level(headline.level_pair.to);
    if (std::isnan(headline.loss_given_up.value)) {
      return fmt::format(" {} has no result to compare at {}.", named, end);
    }
    return fmt::format(" Trusting {} gives up {} at {}.", named,
                       winner == headline.ranking_to.best_first[0]
                           ? "nothing"
                           : with_interval(headline.loss_given_up) + unit(),
                       end);
  }

  void without_headline() {
    const GridPoint& grid_point = findings_.headline_slice.grid_point();
    if (results_.encodings().size() < 2) {
      answer_.lead = "There is one encoding, so there is no ranking to test.";
      return;
    }
    answer_.lead = findings_.comparisons.empty()
                       ? "To test a ranking takes two sizes, lengths, datasets, budgets or "
                         "recipes, and there is one of each."
                       : "No two levels fit report.headline, so there is no headline answer.";
    const Ranking ranking = rank_encodings(results_, grid_point);
    if (const auto& order = ranking.best_first; order.size() > 1) {
      add("Observed order{}, best first, at {}: {}.", by_measure(results_.measure()),
          results_.describe(grid_point), order_of(ranking));
      Estimate lead = measure_gap(results_, grid_point, order[1], order[0]).estimate;
      lead.value *= results_.measure().sign();
      add("{} leads {} by {}{}.", findings_.name(order[0]), findings_.name(order[1]),
          with_interval(lead), unit());
    }
  }

  void training_gap() {
    const GridPoint& grid_point = findings_.headline_slice.grid_point();
    Interval range;
    for (std::size_t encoding = 0; encoding < results_.encodings().size(); ++encoding) {
      const double gap =
          findings_.measurements.train_validation_gap(results_.cell(grid_point, encoding));
      range = {std::fmin(range.low, gap), std::fmax(range.high, gap)};
    }
    if (!std::isnan(range.low)) {
      add("Validation minus training loss at {} is {}{} nats.", level(grid_point), nats(range.low),
          range.high > range.low ? " to " + nats(range.high) : "");
    }
  }

  void scaling() {
    const auto groups = findings_.focal_fits();
    if (!results_.measure().is_loss() && results_.levels(Axis::size).size() > 1) {
      add("There is no scaling fit: its laws are of the validation loss, not of {}.",
          results_.measure().metric);
    }
    if (groups.empty() || results_.levels(Axis::size).size() < 2) {
      return;
    }
    const ScalingFits& group = *groups[0];
    if (std::ranges::none_of(group.fits, &std::string::empty, &ScalingFit::no_fit)) {
      add("There is no scaling fit: {}.", group.fits[0].no_fit);
      return;
    }
    std::vector<double> misses;
    for (const ScalingFit& fit : group.fits) {
      if (const double miss = fit.held_out_prediction - fit.held_out_loss; !std::isnan(miss)) {
        misses.push_back(std::abs(miss));
      }
    }
    if (!misses.empty()) {
      add("Scaling fits made without the largest size miss it by up to {} nats, for the {} of {} "
          "rivals that can be tested so.",
          nats(std::ranges::max(misses)), misses.size(), group.fits.size());
    }
  }

  void exploratory() {
    std::size_t others = 0;
    std::size_t pairs = 0;
    std::size_t open = 0;
    std::vector<std::string> reversing;
    std::vector<std::string> flipping;
    const auto flips = [](const PairVerdict& pair) {
      return pair.verdict == Verdict::undecided &&
             pair.from.gap.estimate.value * pair.to.gap.estimate.value < 0;
    };
    for (const Comparison& comparison : findings_.comparisons) {
      if (comparison.headline) {
        continue;
      }
      ++others;
      pairs += comparison.pairs.size();
      open += static_cast<std::size_t>(count_of(comparison.pairs, Verdict::undecided));
      if (count_of(comparison.pairs, Verdict::reverses) > 0) {
        reversing.push_back(level_pair_text(results_, comparison.level_pair));
      } else if (std::ranges::any_of(comparison.pairs, flips)) {
        flipping.push_back(level_pair_text(results_, comparison.level_pair));
      }
    }
    const std::string all = counted(others, "other comparison");
    const std::string observed = flipping.empty()
                                     ? ""
                                     : fmt::format(" The observed order differs in {}: {}.",
                                                   flipping.size(), first_few(flipping, 2, "; "));
    if (!reversing.empty()) {
      add("Exploratory: of {}, {} show{} a reversal: {}.", all, reversing.size(),
          reversing.size() > 1 ? "" : "s", first_few(reversing, 2, "; "));
    } else if (others > 0 && open == pairs) {
      add("Exploratory: in {}, every pair is undecided.{}", all, observed);
    } else if (others > 0) {
      add("Exploratory: no reversal shows in {}{}.{}", all,
          open == 0 ? "" : fmt::format(", with {} of {} undecided", open, counted(pairs, "pair")),
          observed);
    }
  }

  const Findings& findings_;
  const Results& results_;
  Answer answer_;
};

}  // namespace

Answer answer_of(const Findings& findings) { return AnswerWriter(findings).write(); }

std::vector<std::string> caveat_lines(const Answer& answer, std::size_t most_cases) {
  std::vector<std::string> lines;
  for (const auto& [caveat, cases] : answer.caveats) {
    const std::size_t pairs = answer.pairs_with.contains(caveat) ? answer.pairs_with.at(caveat) : 0;
    lines.push_back(fmt::format("Caveat{} ({}): {}",
                                pairs > 0 ? " for " + counted(pairs, "pair") : "",
                                caveat_name(caveat), caveat_sentence(caveat, cases, most_cases)));
  }
  return lines;
}

}  // namespace posweep::analysis
