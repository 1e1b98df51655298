// The search goes in rounds. Each looks at the best setting so far and its rivals: the next rate on
// either side, and the other candidates at its rate.
//   1. A rival that was not tried is tried. So the grid widens until the best lies inside it.
//   2. The best is repeated on a second seed, which shows the noise.
//   3. Rivals within that noise get a second seed, then a third, and the rate beyond them is tried.
// An automatic rate is then read from a parabola. A list of rates alone takes step 1 only.

#include "analysis/tuning/search.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace posweep::analysis {
namespace {

constexpr double kGridOrigin = 1e-3;
constexpr double kLowestRate = 5e-7;
constexpr double kHighestRate = 20;
/// Two runs may agree by luck, so a lead below this is doubted whatever the noise seems to be.
constexpr double kSmallLead = 0.01;
/// Below this noise, no choice within it costs enough for a third seed.
constexpr double kSmallNoise = 0.005;

double rounded(double value, int digits) {
  return std::stod(fmt::format("{:.{}e}", value, digits - 1));
}

/// The rate so many steps up the grid or list, if there is one.
std::optional<double> rate_beside(const Search& search, double rate, int steps) {
  if (search.automatic) {
    const double next = grid_rate(std::ldexp(rate, steps));
    return next > kLowestRate && next < kHighestRate ? std::optional(next) : std::nullopt;
  }
  std::vector<double> rates = search.rates;
  std::ranges::sort(rates);
  const auto index = std::ranges::find(rates, rate) - rates.begin() + steps;
  return index >= 0 && index < std::ssize(rates) ? std::optional(rates[index]) : std::nullopt;
}

std::vector<Setting> rivals_of(const Search& search, Setting best) {
  std::vector<Setting> rivals;
  for (const int side : {-1, 1}) {
    if (const auto rate = rate_beside(search, best.lr, side)) {
      rivals.push_back({*rate, best.candidate});
    }
  }
  for (std::size_t candidate = 0; candidate < search.candidates; ++candidate) {
    if (candidate != best.candidate) {
      rivals.push_back({best.lr, candidate});
    }
  }
  return rivals;
}

/// Step 3, for the second or third seed.
std::vector<Trial> close_calls(const Search& search, const Scores& scores, int seeds) {
  const Setting best = scores.best();
  const Score& leader = scores.of.at(best);
  std::vector<Trial> wanted;
  bool any_close = false;
  for (const Setting& rival : rivals_of(search, best)) {
    const Score& score = scores.of.at(rival);
    const double lead = score.loss - leader.loss;
    const bool within_noise =
        lead < 2 * scores.noise * std::sqrt((1.0 / leader.seeds) + (1.0 / score.seeds));
    if (!within_noise && (seeds > 2 || lead >= kSmallLead)) {
      continue;
    }
    any_close = true;
    if (score.seeds < seeds) {
      wanted.push_back({rival, score.seeds});
    }
    const auto beyond = rate_beside(search, rival.lr, rival.lr < best.lr ? -1 : 1);
    if (within_noise && rival.lr != best.lr && beyond &&
        !scores.of.contains({*beyond, best.candidate})) {
      wanted.push_back({{*beyond, best.candidate}});
    }
  }
  if (any_close && leader.seeds < seeds) {
    wanted.insert(wanted.begin(), {best, leader.seeds});
  }
  return wanted;
}

std::vector<Trial> trials_wanted(const Search& search, const Scores& scores) {
  const Setting best = scores.best();
  std::vector<Trial> wanted;
  for (const Setting& rival : rivals_of(search, best)) {
    if (!scores.of.contains(rival)) {
      wanted.push_back({rival});
    }
  }
  if (!wanted.empty() || (!search.automatic && search.candidates == 1) ||
      std::isinf(scores.of.at(best).loss)) {
    return wanted;
  }
  if (std::isnan(scores.noise)) {
    return {{best, 1}};
  }
  wanted = close_calls(search, scores, 2);
  return wanted.empty() && scores.noise > kSmallNoise ? close_calls(search, scores, kMaxTuningSeeds)
                                                      : wanted;
}

/// The lowest point of a weighted parabola in x = log2(rate / best rate), to a quarter of an
/// octave. Loss rises far faster above the best rate than below, so points count less the further
/// off and the higher they lie.
double fitted_rate(const Scores& scores) {
  const Setting best = scores.best();
  std::array<double, 5> powers{};   // the sums of w x^k
  std::array<double, 3> moments{};  // the sums of w x^k y
  std::array<bool, 2> sides{};
  for (const auto& [setting, score] : scores.of) {
    const double x = std::round(std::log2(setting.lr / best.lr));
    const double y = score.loss - scores.of.at(best).loss;
    if (setting.candidate != best.candidate || std::abs(x) > 2 || !std::isfinite(y)) {
      continue;
    }
    sides = {sides[0] || x == -1, sides[1] || x == 1};
    const double weight = score.seeds * (std::abs(x) > 1 ? 0.25 : 1) / (1 + std::pow(y / 0.1, 2));
    for (std::size_t k = 0; k < powers.size(); ++k) {
      powers.at(k) += weight * std::pow(x, k);
    }
    for (std::size_t k = 0; k < moments.size(); ++k) {
      moments.at(k) += weight * std::pow(x, k) * y;
    }
  }
  if (!sides[0] || !sides[1]) {
    return best.lr;
  }
  // y = c + b x + a x^2. Centring removes c, and Cramer's rule gives a and b up to one factor.
  const auto covariance = [&](std::size_t i, std::size_t j) {
    return powers.at(i + j) - (powers.at(i) * powers.at(j) / powers[0]);
  };
  const auto with_y = [&](std::size_t i) {
    return moments.at(i) - (powers.at(i) * moments[0] / powers[0]);
  };
  const double a = (covariance(1, 1) * with_y(2)) - (covariance(1, 2) * with_y(1));
  const double b = (covariance(2, 2) * with_y(1)) - (covariance(1, 2) * with_y(2));
  const double quarters = a > 0 ? std::round(4 * std::clamp(-b / (2 * a), -0.75, 0.75)) : 0;
  return quarters == 0 ? best.lr : rounded(best.lr * std::exp2(quarters / 4), 2);
}

}  // namespace

double grid_rate(double rate) {
  return rounded(kGridOrigin * std::exp2(std::round(std::log2(rate / kGridOrigin))), 3);
}

std::vector<Trial> Search::first_trials() const {
  std::vector<Trial> trials;
  if (automatic) {
    const Setting start{rates[0], candidates / 2};
    trials.push_back({start});
    for (const Setting& rival : rivals_of(*this, start)) {
      trials.push_back({rival});
    }
    return trials;
  }
  for (std::size_t candidate = 0; candidate < candidates && is_needed(); ++candidate) {
    for (const double rate : rates) {
      trials.push_back({{rate, candidate}});
    }
  }
  return trials;
}

std::size_t Search::most_trials() const {
  return first_trials().size() + (automatic ? 13 : 0) + (candidates > 1 ? (2 * candidates) + 4 : 0);
}

Round next_round(const Search& search, const std::vector<Trial>& tried) {
  if (tried.empty()) {
    return {search.first_trials()};
  }
  const Scores scores = score_trials(tried);
  std::vector<Trial> more = trials_wanted(search, scores);
  const std::size_t left = search.most_trials() - std::min(search.most_trials(), tried.size());
  more.resize(std::min(more.size(), left));
  if (!more.empty()) {
    return {more};
  }
  const Setting best = scores.best();
  return {.choice = Setting{search.automatic ? fitted_rate(scores) : best.lr, best.candidate}};
}

}  // namespace posweep::analysis
