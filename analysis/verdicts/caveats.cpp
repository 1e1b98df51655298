#include "analysis/verdicts/caveats.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "analysis/tuning/record.h"
#include "analysis/verdicts/gap.h"
#include "analysis/verdicts/outliers.h"
#include "analysis/verdicts/warnings.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

struct Wording {
  const char* name;
  const char* fault;
  const char* remedy;
};

constexpr std::array kWordings = {
    Wording{"unequal_tokens",
            "Rivals or their seeds trained for different lengths, so they get no verdict",
            "Give them one budget and one train.batch_tokens, or set report.equal_compute if their "
            "cost is what you held equal"},
    Wording{"rate_at_edge",
            "A tuned value is at the edge of those tried, so its pairs get no verdict",
            "List values on both sides of it"},
    Wording{"unequal_params", "Rivals differ in size by over 5%",
            "Match them, as with model.ffn_width"},
    Wording{"unequal_tuning", "Rivals differ in their settings or in how they were tuned",
            "Set these once for all encodings, or give the others the same"},
    Wording{"untuned", "Learning rates were not tuned, and can move a gap more than seeds do",
            "Where train.lr is one number, make it auto, and carry a rate between sizes only under "
            "train.parametrization: mup"},
    Wording{"rate_sensitive", "In the tuning runs, the order changes at a neighbouring rate",
            "Run those rates with all seeds, each as a recipe, before you rely on the order"},
    Wording{"undertrained",
            "Models have not beaten a bigram model, which needs no positions, by 10%",
            "Train longer"},
    Wording{"gap_moving", "The gap was still moving when training ended",
            "Add a longer budget; under train.decay: wsd it goes on from this one"},
    Wording{"repeated_data", "Runs saw their data over 4 times, so overfitting is ranked too",
            "Use more data or a smaller budget"},
    Wording{"stray_run", "One run lies far from the other seeds, which the t-test does not expect",
            "Look at its curve; then lower the rate or add seeds, but do not drop it"}};

constexpr double kEqualParams = 1.05;
constexpr double kBigramReach = 0.9;
/// Up to this many epochs, repeated text is nearly as good as new (Muennighoff et al. 2023).
constexpr double kHarmlessEpochs = 4;
/// A gap is still moving if it changes by kMovingShare of itself after kLateInTraining of the run.
constexpr double kMovingShare = 0.25;
constexpr double kLateInTraining = 0.7;

/// Whether two runs that differ in this key of their settings were treated unequally.
bool affects_fairness(const std::string& key) {
  static const std::set<std::string> kElsewhere = {
      "train.lr",          "train.steps",     "train.tokens",      "train.tokens_per_param",
      "train.kernels",     "train.recompute", "train.micro_batch", "train.deterministic",
      "train.step_seconds"};
  return (key.starts_with("model.") || key.starts_with("train.")) && !kElsewhere.contains(key);
}

/// How much tuning a search space stands for, whichever settings it has. Automatic searches all get
/// the same number of runs.
std::multiset<std::string> effort_of(const std::string& search) {
  std::multiset<std::string> sizes;
  for (const std::string& part : split(search, ';')) {
    sizes.insert(part.substr(part.find(':') + 1));
  }
  return sizes.contains(" auto") ? std::multiset<std::string>{"auto"} : sizes;
}

/// One encoding of a pair, at one grid point.
struct Side {
  Side(const Results& results, const GridPoint& grid_point, std::size_t index)
      : encoding(index),
        name(results.encodings()[index]),
        cell(results.cell(grid_point, index)),
        tuning(tuning_of(results, grid_point, index)),
        search(cell[0]->search) {
    if (search.empty() && tuning) {
      search = fmt::format("lr: {} values", tuning->by_rate.size());
    }
  }

  std::size_t encoding;
  const std::string& name;
  const Cell& cell;
  std::optional<TuningRecord> tuning;
  std::string search;  // empty where nothing was tuned
};

class PairCheck {
 public:
  PairCheck(const Results& results, const Measurements& measurements, const ReportOptions& options,
            const GridPoint& grid_point, std::size_t a, std::size_t b)
      : results_(results),
        measurements_(measurements),
        options_(options),
        grid_point_(grid_point),
        a_(results, grid_point, a),
        b_(results, grid_point, b),
        gap_(measure_gap(results, grid_point, a, b)) {}

  Caveats run() {
    amounts();
    settings();
    for (const Side* side : {&a_, &b_}) {
      alone(*side);
    }
    if (results_.measure().is_default() && gap_.obstacle <= Obstacle::one_seed) {
      neighbouring_rates();
      movement();
    }
    return std::move(found_);
  }

 private:
  void note(Caveat caveat, const std::string& who, const std::string& detail = "") {
    found_[caveat].insert(fmt::format("{} at {}{}", who, results_.describe(grid_point_),
                                      detail.empty() ? "" : " (" + detail + ")"));
  }
  void note_pair(Caveat caveat, const std::string& detail) {
    note(caveat, a_.name + " and " + b_.name, detail);
  }

  void amounts() {
    if (const std::string lengths = unequal_training(results_, a_.cell, b_.cell, options_);
        !lengths.empty()) {
      note_pair(Caveat::unequal_tokens, lengths);
    }
    const bool body = a_.cell[0]->non_embedding_params > 0;
    const auto size = body ? &Run::non_embedding_params : &Run::params;
    const auto [first, second] = std::pair(a_.cell[0]->*size, b_.cell[0]->*size);
    if (std::max(first / second, second / first) > kEqualParams && !results_.notes().has_variants) {
      note_pair(Caveat::unequal_params,
                fmt::format("{} and {} {}parameters", human_count(first), human_count(second),
                            body ? "non-embedding " : ""));
    }
  }

  void settings() {
    const auto or_nothing = [](const std::string& text) { return text.empty() ? "nothing" : text; };
    std::vector<std::string> differences;
    if (effort_of(a_.search) != effort_of(b_.search)) {
      differences.push_back(
          fmt::format("tuned {} against {}", or_nothing(a_.search), or_nothing(b_.search)));
    }
    const bool declared = results_.notes().has_variants;
    const auto rate_is_fixed = [&](const Side& side) {
      return !declared && results_.notes().tells_tuning && !side.search.starts_with("lr");
    };
    if (const double rate = a_.cell[0]->lr;
        rate_is_fixed(a_) && rate_is_fixed(b_) && std::abs(rate - b_.cell[0]->lr) > 0) {
      differences.push_back(fmt::format("train.lr {:g} against {:g}", rate, b_.cell[0]->lr));
    }
    const auto is_tuned = [&](const std::string& key) {
      return a_.search.find(key + ":") != std::string::npos;
    };
    const Settings& theirs = measurements_.settings_of(*b_.cell[0]);
    for (const auto& [key, value] : measurements_.settings_of(*a_.cell[0])) {
      if (const auto other = theirs.find(key); !declared && affects_fairness(key) &&
                                               !is_tuned(key) && other != theirs.end() &&
                                               other->second != value) {
        differences.push_back(fmt::format("{} {} against {}", key, value, other->second));
      }
    }
    if (!differences.empty()) {
      note_pair(Caveat::unequal_tuning, join(differences, ", "));
    }
  }

  void alone(const Side& side) {
    const Run& any = *side.cell[0];
    if (results_.notes().tells_tuning && !side.search.starts_with("lr")) {
      note(Caveat::untuned, side.name);
    } else if (const Cell& trials = results_.trials(grid_point_, side.encoding); !trials.empty()) {
      const Settings& settings = measurements_.settings_of(any);
      const auto rules = settings.find("train.parametrization");
      // No settings are on record before a run has started, or in a table without its folder.
      const bool without_mup = rules != settings.end() && rules->second != "mup";
      if (trials[0]->grid_point[Axis::size] != grid_point_[Axis::size] && without_mup) {
        note(Caveat::untuned, side.name,
             "its rate is from " + results_.describe(trials[0]->grid_point, Axis::size));
      }
    }
    // Where every run diverged, the search went to its lowest rate and no list would help.
    if (const std::string edge = results_.edge(grid_point_, side.encoding);
        !edge.empty() && count_of(side.cell, Outcome::diverged) < std::ssize(side.cell)) {
      const GridPoint& tuned_at = side.tuning ? side.tuning->grid_point : grid_point_;
      found_[Caveat::rate_at_edge].insert(
          fmt::format("{} at {} ({})", side.name, results_.describe(tuned_at), edge));
    }
    if (const double loss = finished_mean(side.cell, &Run::validation_loss);
        loss > kBigramReach * any.bigram_loss) {
      note(Caveat::undertrained, side.name,
           fmt::format("{:.2f} nats against {:.2f}", loss, any.bigram_loss));
    }
    if (const double epochs = finished_mean(side.cell, &Run::epochs); epochs > kHarmlessEpochs) {
      note(Caveat::repeated_data, side.name, human_count(epochs) + " epochs");
    }
  }

  /// The learning rates that were tried just below the chosen one, at it and just above. A missing
  /// neighbour is NaN.
  static std::array<double, 3> rates_around(const TuningRecord& tuning) {
    const auto above = tuning.by_rate.upper_bound(tuning.lr);
    const auto from = tuning.by_rate.lower_bound(tuning.lr);
    return {from == tuning.by_rate.begin() ? kUnknown : std::prev(from)->first,
            from != above ? tuning.lr : kUnknown,
            above == tuning.by_rate.end() ? kUnknown : above->first};
  }

  /// Checks whether the order survives a step of both learning rates in one direction, or to the
  /// same value. Moving only one would show no more than that tuning helps.
  void neighbouring_rates() {
    const auto tuned_here = [&](const Side& side) {
      // An automatic search moves the rate and the options together, so it shows no rate alone.
      const bool mixed = side.search.starts_with("lr: auto") && !side.cell[0]->options.empty();
      return !mixed && side.tuning && side.tuning->grid_point == grid_point_ && side.tuning->lr > 0;
    };
    if (!tuned_here(a_) || !tuned_here(b_) || std::abs(gap_.estimate.value) < options_.margin) {
      return;
    }
    const auto ours = rates_around(*a_.tuning);
    const auto theirs = rates_around(*b_.tuning);
    for (std::size_t i = 0; i < ours.size(); ++i) {
      for (std::size_t j = 0; j < theirs.size(); ++j) {
        const auto [first, second] = std::pair(ours.at(i), theirs.at(j));
        if (std::isnan(first + second) || (i != j && first != second)) {
          continue;
        }
        const double gap = a_.tuning->by_rate.at(first) - b_.tuning->by_rate.at(second);
        if (std::isfinite(gap) && gap * gap_.estimate.value < 0 &&
            std::abs(gap) > std::fmax(options_.margin, gap_.std_dev)) {
          note_pair(Caveat::rate_sensitive, first == second
                                                ? fmt::format("at {:g}", first)
                                                : fmt::format("at {:g} and {:g}", first, second));
          return;
        }
      }
    }
  }

  /// How much the gap changed between late training and the end of the validation curves, over
  /// seeds.
  Estimate late_change() const {
    std::vector<double> changes;
    for (const Run* run : a_.cell) {
      const auto rival = std::ranges::find(b_.cell, run->seed, &Run::seed);
      if (rival == b_.cell.end() || run->outcome != Outcome::done ||
          (*rival)->outcome != Outcome::done) {
        continue;
      }
      const Curve& ours = measurements_.of(*run).valid;
      const Curve& theirs = measurements_.of(**rival).valid;
      const auto late = ours.upper_bound(kLateInTraining * (run->tokens + 1));
      if (late == ours.begin() || late == ours.end()) {
        continue;
      }
      const auto [end, last] = *ours.rbegin();
      const auto [earlier, then] = *std::prev(late);
      if (theirs.contains(end) && theirs.contains(earlier)) {
        changes.push_back((last - theirs.at(end)) - (then - theirs.at(earlier)));
      }
    }
    return estimate_mean(changes);
  }

  /// Checks whether the gap changed since the next smaller budget or, without one, late in
  /// training.
  void movement() {
    Estimate change;
    if (GridPoint shorter = grid_point_; shorter[Axis::budget]-- > 0) {
      change = measure_change(results_, shorter, grid_point_, a_.encoding, b_.encoding);
    }
    change = std::isnan(change.value) ? late_change() : change;
    change.share = 1;
    const double gap = gap_.estimate.value;
    const bool beyond_noise = std::isnan(change.std_error) || change.p_nonzero() <= kAlpha;
    if (beyond_noise &&
        std::abs(change.value) > std::max(options_.margin, kMovingShare * std::abs(gap))) {
      note_pair(Caveat::gap_moving, fmt::format("{:.3f}, then {:.3f}", gap - change.value, gap));
    }
  }

  const Results& results_;
  const Measurements& measurements_;
  const ReportOptions& options_;
  GridPoint grid_point_;
  Side a_;
  Side b_;
  Gap gap_;
  Caveats found_;
};

}  // namespace

const char* caveat_name(Caveat caveat) {
  return kWordings.at(static_cast<std::size_t>(caveat)).name;
}

const char* caveat_fault(Caveat caveat) {
  return kWordings.at(static_cast<std::size_t>(caveat)).fault;
}

void add_all(Caveats& to, const Caveats& more) {
  for (const auto& [caveat, cases] : more) {
    to[caveat].insert(cases.begin(), cases.end());
  }
}

std::string caveat_sentence(Caveat caveat, const std::set<std::string>& cases,
                            std::size_t most_cases) {
  const Wording& wording = kWordings.at(static_cast<std::size_t>(caveat));
  return fmt::format("{}: {}. {}.", wording.fault,
                     first_few({cases.begin(), cases.end()}, most_cases, "; "), wording.remedy);
}

Caveats CaveatFinder::of_pair(const GridPoint& from, const GridPoint& to, std::size_t a,
                              std::size_t b) {
  Caveats found;
  for (const GridPoint& grid_point : {from, to}) {
    const auto [known, fresh] = known_.try_emplace({grid_point, a, b});
    if (fresh && !results_.cell(grid_point, a).empty() && !results_.cell(grid_point, b).empty()) {
      known->second = PairCheck(results_, measurements_, options_, grid_point, a, b).run();
    }
    Caveats here = known->second;
    // A comparison of budgets tests whether the smaller budget's gap lasts, so that is no caveat.
    if (from[Axis::budget] != to[Axis::budget] && grid_point == from) {
      here.erase(Caveat::gap_moving);
    }
    add_all(found, here);
  }
  for (const Run* run : outlier_runs(results_, from, to, a, b, options_.margin)) {
    found[Caveat::outlier_run].insert(fmt::format("{} at {} (seed {})",
                                                  results_.encodings()[run->encoding],
                                                  results_.describe(run->grid_point), run->seed));
  }
  return found;
}

Caveats CaveatFinder::at(const GridPoint& grid_point) {
  Caveats found;
  for (std::size_t b = 0; b < results_.encodings().size(); ++b) {
    for (std::size_t a = 0; a < b; ++a) {
      add_all(found, of_pair(grid_point, grid_point, a, b));
    }
  }
  return found;
}

}  // namespace posweep::analysis
