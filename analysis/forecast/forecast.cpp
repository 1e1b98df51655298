#include "analysis/forecast/forecast.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "analysis/forecast/random_walk.h"
#include "analysis/tables/cells.h"
#include "analysis/verdicts/agreement.h"

namespace posweep::analysis {
namespace {

constexpr double kDefaultReach = 10;
/// Further out, claims of 90% came true only three times in four.
constexpr double kMaxReach = 30;
constexpr double kInformativeAgreement = 0.8;

bool has_score(const Rung& rung, std::size_t rival) {
  return !std::isnan(rung.scores[rival].value);
}

/// Sorts the rivals by their chances, and keeps the fewest that hold kSure together.
void draw_up_shortlist(std::vector<RivalForecast>& rivals, const RandomWalk& walk) {
  const auto ranked = std::ranges::subrange(
      rivals.begin(),
      std::ranges::stable_partition(rivals, &std::string::empty, &RivalForecast::reason).begin());
  std::vector<std::size_t> encodings;
  std::ranges::transform(ranked, std::back_inserter(encodings), &RivalForecast::encoding);
  const std::vector<double> chances = walk.chances_of_best(encodings);
  for (std::size_t i = 0; i < chances.size(); ++i) {
    rivals[i].chance_best = chances[i];
  }
  std::ranges::stable_sort(ranked, std::greater(), &RivalForecast::chance_best);
  double held = 0;
  double least = 1;
  for (RivalForecast& rival : ranked) {
    rival.keep = held < kSure || rival.chance_best > least - 1e-9;  // A tie stays together.
    least = held < kSure ? rival.chance_best : least;
    held += rival.chance_best;
  }
}

class Forecaster {
 public:
  Forecaster(const Results& results, const Forecasts& all, const ReportOptions& options,
             std::vector<GridPoint> line)
      : results_(results), all_(all), options_(options), made_{.line = std::move(line)} {}

  Forecast make() {
    find_rungs();
    choose_target();
    for (std::size_t encoding = 0; encoding < results_.encodings().size(); ++encoding) {
      const auto runs = [&](const GridPoint& at) { return results_.cell(at, encoding).size(); };
      if (std::ranges::any_of(made_.line, runs)) {
        made_.rivals.push_back({.encoding = encoding, .reason = obstacle_of(encoding)});
      }
    }
    std::optional<RandomWalk> walk;
    if (made_.reason.empty()) {
      walk.emplace(rungs_, std::log(made_.target));
    }
    forecast_pairs(walk);
    if (walk) {
      made_.reason = find_leader(*walk);
    }
    if (walk && made_.reason.empty()) {
      draw_up_shortlist(made_.rivals, *walk);
      for (RivalForecast& rival : made_.rivals) {
        rival.catching_up = walk->gap(rival.encoding, made_.leader).value > 0 &&
                            walk->gap_at_their_pace(rival.encoding, made_.leader) < 0;
      }
      back_test();
      find_informative_level();
    }
    for (RivalForecast& rival : made_.rivals) {
      rival.reason = rival.reason.empty() ? made_.reason : rival.reason;
    }
    return std::move(made_);
  }

 private:
  const char* word() const { return axis_word(all_.axis); }

  /// The mean of a cell's other seeds would flatter a rival whose run diverged.
  Rung rung_at(const GridPoint& grid_point) const {
    Rung rung{std::log(all_.amount(grid_point)), relative_scores(results_, grid_point)};
    for (std::size_t rival = 0; rival < rung.scores.size(); ++rival) {
      if (count_of(results_.cell(grid_point, rival), Outcome::diverged) > 0) {
        rung.scores[rival] = {};
      }
    }
    return rung;
  }

  /// Goes down from the largest level. Each rung must share two rivals and its protocol with the
  /// one above.
  void find_rungs() {
    const auto protocol = [&](const GridPoint& at) { return protocol_of(results_.runs_at(at)); };
    for (const GridPoint& grid_point : std::views::reverse(made_.line)) {
      const Rung rung = rung_at(grid_point);
      const Rung& above = rungs_.empty() ? rung : rungs_[0];
      const auto shared = std::ranges::count_if(
          std::views::iota(std::size_t{0}, rung.scores.size()),
          [&](std::size_t rival) { return has_score(rung, rival) && has_score(above, rival); });
      if (shared >= 2 && (rungs_.empty() || (rung.log_size < above.log_size &&
                                             protocol(grid_point) == protocol(made_.trained[0])))) {
        rungs_.insert(rungs_.begin(), rung);
        made_.trained.insert(made_.trained.begin(), grid_point);
      }
    }
  }

  void choose_target() {
    const double largest =
        all_.amount(made_.trained.empty() ? made_.line.back() : made_.trained.back());
    const auto& names = results_.levels(all_.axis);
    const auto named = std::ranges::find(names, spelling_among(options_.forecast, names));
    if (options_.forecast.empty()) {
      made_.target = kDefaultReach * largest;
    } else {
      made_.target = named == names.end() ? label_value(options_.forecast).value_or(kUnknown)
                                          : all_.amounts.values[named - names.begin()];
    }
    if (!all_.amounts.all_known()) {
      made_.reason =
          fmt::format("the {}s have no numbers, such as 125M or a column params", word());
    } else if (rungs_.size() < 2) {
      made_.reason = fmt::format("it takes two {}s at which two rivals can be compared", word());
    } else if (made_.target <= largest || std::isnan(made_.target)) {
      made_.reason = fmt::format("the target is not beyond the largest {} with results", word());
    } else if (is_too_far(rungs_.back())) {
      made_.reason = fmt::format(
          "the target is over {:g} times the largest {}, where past forecasts were too often wrong",
          kMaxReach, word());
    }
  }

  bool is_too_far(const Rung& rung) const {
    return std::log(made_.target / kMaxReach) > rung.log_size + 1e-9;
  }

  std::optional<std::size_t> last_rung_of(std::size_t a, std::size_t b) const {
    for (std::size_t i = rungs_.size(); i-- > 0;) {
      if (has_score(rungs_[i], a) && has_score(rungs_[i], b)) {
        return i;
      }
    }
    return std::nullopt;
  }

  std::string obstacle_of(std::size_t rival) const {
    if (!made_.reason.empty()) {
      return made_.reason;
    }
    const std::string& name = results_.encodings()[rival];
    const auto last = last_rung_of(rival, rival);
    for (const GridPoint& grid_point : made_.line) {
      if ((!last || made_.trained[*last] < grid_point) &&
          count_of(results_.cell(grid_point, rival), Outcome::diverged) > 0) {
        return fmt::format("{} diverged at {}", name, results_.describe(grid_point, all_.axis));
      }
    }
    if (!last) {
      return fmt::format("{} has no {}", name, results_.measure().name());
    }
    if (is_too_far(rungs_[*last])) {
      return fmt::format("the target is over {:g} times the largest {} of {}", kMaxReach, word(),
                         name);
    }
    return results_.edge(made_.trained[*last], rival).empty()
               ? ""
               : fmt::format("a tuned value of {} is at the edge of those tried", name);
  }

  /// What leaves a pair without a verdict leaves it without a forecast, except a lack of seeds.
  std::string obstacle_of(const RivalForecast& a, const RivalForecast& b) const {
    if (!a.reason.empty() || !b.reason.empty()) {
      return a.reason.empty() ? b.reason : a.reason;
    }
    const auto last = last_rung_of(a.encoding, b.encoding);
    const Obstacle obstacle =
        last
            ? gap_to_test(results_, made_.trained[*last], a.encoding, b.encoding, options_).obstacle
            : Obstacle::none;
    return obstacle < Obstacle::saturated || obstacle == Obstacle::copied_seeds
               ? ""
               : obstacle_text(obstacle);
  }

  void forecast_pairs(const std::optional<RandomWalk>& walk) {
    const double reach = walk ? t_above((1 - kSure) / 2, walk->gap(0, 1).dof) : kUnknown;
    for (auto a = made_.rivals.begin(); a != made_.rivals.end(); ++a) {
      for (auto b = a + 1; b != made_.rivals.end(); ++b) {
        PairForecast& pair = made_.pairs.emplace_back(
            PairForecast{.a = a->encoding, .b = b->encoding, .reason = obstacle_of(*a, *b)});
        if (walk && pair.reason.empty()) {
          const Estimate gap = walk->gap(pair.a, pair.b);
          pair.chance = chance_below_zero(gap);
          pair.gap = results_.measure().sign() * gap.value;
          pair.half_width = reach * gap.std_error;
        }
      }
    }
  }

  /// Returns why the best is open, as it is if the leader cannot be compared with another rival.
  std::string find_leader(const RandomWalk& walk) {
    std::vector<RivalForecast> ranked = made_.rivals;
    std::erase_if(ranked, [](const RivalForecast& rival) { return !rival.reason.empty(); });
    if (ranked.size() < 2) {
      return std::ranges::max(made_.rivals, {}, &RivalForecast::reason).reason;
    }
    const RivalForecast leader = std::ranges::min(ranked, {}, [&](const RivalForecast& rival) {
      return std::pair(!has_score(rungs_.back(), rival.encoding),
                       walk.gap(rival.encoding, ranked[0].encoding).value);
    });
    made_.leader = leader.encoding;
    std::string reason;
    for (const RivalForecast& other : ranked) {
      if (other.encoding != leader.encoding && reason.empty()) {
        reason = obstacle_of(leader, other);
      }
    }
    return reason;
  }

  void back_test() {
    if (rungs_.size() < 3) {
      return;
    }
    const Rung& last = rungs_.back();
    const RandomWalk walk({rungs_.begin(), rungs_.end() - 1}, last.log_size);
    const auto score = [&](const RivalForecast& rival) {
      return last.scores[rival.encoding].value;
    };
    BackTest test;
    std::vector<RivalForecast> rivals;
    for (const RivalForecast& rival : made_.rivals) {
      if (std::isnan(score(rival) + walk.gap(rival.encoding, rival.encoding).value)) {
        continue;
      }
      for (const RivalForecast& other : rivals) {
        const double chance = chance_below_zero(walk.gap(rival.encoding, other.encoding));
        const bool sure = std::max(chance, 1 - chance) >= kSure;
        test.pairs += 1;
        test.sure += sure ? 1 : 0;
        test.sure_and_right += sure && (chance - 0.5) * (score(other) - score(rival)) > 0 ? 1 : 0;
      }
      rivals.push_back({.encoding = rival.encoding});
    }
    draw_up_shortlist(rivals, walk);
    test.kept_the_winner = std::ranges::min(rivals, {}, score).keep;
    made_.back_test = test;
  }

  void find_informative_level() {
    const auto agrees_with_last = [&](const Rung& rung) {
      std::vector<std::pair<double, double>> gaps;
      for (const PairForecast& pair : made_.pairs) {
        const auto gap = [&](const Rung& at) {
          return at.scores[pair.a].value - at.scores[pair.b].value;
        };
        gaps.emplace_back(gap(rung), gap(rungs_.back()));
      }
      return agreement_of(gaps).decision_accuracy >= kInformativeAgreement;
    };
    std::size_t& from = made_.informative_from = rungs_.size() - 1;
    while (from > 0 && agrees_with_last(rungs_[from - 1])) {
      --from;
    }
  }

  const Results& results_;
  const Forecasts& all_;
  const ReportOptions& options_;
  Forecast made_;
  std::vector<Rung> rungs_;  // one for each entry of made_.trained
};

}  // namespace

std::vector<std::size_t> Forecast::shortlist() const {
  std::vector<std::size_t> kept;
  for (const RivalForecast& rival : rivals) {
    if (rival.keep) {
      kept.push_back(rival.encoding);
    }
  }
  return kept;
}

PairForecast Forecast::pair(std::size_t a, std::size_t b) const {
  const auto found = std::ranges::find_if(pairs, [&](const PairForecast& one) {
    return std::minmax(a, b) == std::minmax(one.a, one.b);
  });
  if (found == pairs.end() || found->a == a) {
    return found == pairs.end() ? PairForecast{a, b} : *found;
  }
  return {a, b, 1 - found->chance, -found->gap, found->half_width, found->reason};
}

Forecasts forecast_all(const Results& results, Axis headline_axis, const ReportOptions& options) {
  const bool by_budget = headline_axis == Axis::budget || results.levels(Axis::size).size() < 2;
  const Axis axis = by_budget ? Axis::budget : Axis::size;
  Forecasts all{axis, amounts_of(results, axis)};
  for (const std::vector<GridPoint>& line : results.lines(axis)) {
    if (line.size() > 1) {
      all.ladders.push_back(Forecaster(results, all, options, line).make());
    }
  }
  std::erase_if(all.ladders, [](const Forecast& ladder) { return ladder.pairs.empty(); });
  return all;
}

}  // namespace posweep::analysis
