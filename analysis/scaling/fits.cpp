#include "analysis/scaling/fits.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/scaling/refits.h"
#include "analysis/statistics/sample.h"
#include "analysis/tables/amounts.h"

namespace posweep::analysis {
namespace {

constexpr std::size_t kSizesForSizeLaw = 4;
constexpr std::size_t kSizesForJointLaw = 3;
constexpr std::size_t kPointsForJointLaw = 8;
/// A law is left out if an exponent's interval spans more than this factor.
constexpr double kWidestExponents = 2;
/// A fit that ends below this has run into its bound: the loss is a line in log size.
constexpr double kLeastExponent = 0.011;

std::size_t count_sizes(const std::vector<ScalingPoint>& points) {
  std::set<double> sizes;
  for (const ScalingPoint& point : points) {
    sizes.insert(point.params);
  }
  return sizes.size();
}

/// Whether tokens vary independently of size. If not, the law's two terms cannot be told apart.
bool supports_joint_law(const std::vector<ScalingPoint>& points) {
  if (points.size() < kPointsForJointLaw || count_sizes(points) < kSizesForJointLaw) {
    return false;
  }
  std::vector<double> sizes;
  std::vector<double> tokens;
  std::vector<double> products;
  for (const ScalingPoint& point : points) {
    sizes.push_back(std::log(point.params));
    tokens.push_back(std::log(point.tokens));
    products.push_back(sizes.back() * tokens.back());
  }
  const auto count = static_cast<double>(points.size());
  const double covariance = (mean(products) - (mean(sizes) * mean(tokens))) * count / (count - 1);
  constexpr double kMinOwnStdDev = 0.2;
  return std::pow(standard_deviation(tokens), 2) -
             std::pow(covariance / standard_deviation(sizes), 2) >
         kMinOwnStdDev * kMinOwnStdDev;
}

void set_intervals(ScalingFit& fit, const std::vector<ScalingLaw>& refits) {
  for (const auto parameter :
       {&ScalingLaw::e, &ScalingLaw::a, &ScalingLaw::alpha, &ScalingLaw::b, &ScalingLaw::beta}) {
    std::vector<double> values;
    for (const ScalingLaw& law : refits) {
      if (!std::isnan(law.*parameter)) {
        values.push_back(law.*parameter);
      }
    }
    fit.low.*parameter = quantile(values, kAlpha / 2);
    fit.high.*parameter = quantile(values, 1 - (kAlpha / 2));
  }
}

void back_test(ScalingFit& fit, bool joint) {
  std::vector<ScalingPoint> kept = fit.points;
  const double largest = kept.back().params;
  std::erase_if(kept, [&](const ScalingPoint& point) { return point.params == largest; });
  if (joint && !supports_joint_law(kept)) {
    return;
  }
  const ScalingLaw law = joint ? fit_joint_law(kept) : fit_size_law(kept);
  std::vector<double> predicted;
  std::vector<double> observed;
  for (std::size_t i = kept.size(); i < fit.points.size(); ++i) {
    predicted.push_back(law.loss(largest, fit.points[i].tokens));
    observed.push_back(fit.points[i].loss);
  }
  fit.held_out_prediction = mean(predicted);
  fit.held_out_loss = mean(observed);
}

class Fitter {
 public:
  Fitter(const Results& results, Amounts sizes) : results_(results), sizes_(std::move(sizes)) {}

  /// The grid points must be ordered by size.
  ScalingFits fit(const std::vector<GridPoint>& grid_points, bool joint) const {
    ScalingFits group{.grid_point = grid_points[0], .joint = joint};
    Cell runs;
    for (const GridPoint& grid_point : grid_points) {
      std::ranges::copy(results_.runs_at(grid_point), std::back_inserter(runs));
    }
    const bool one_protocol = protocol_of(runs).has_value();
    for (std::size_t encoding = 0; encoding < results_.encodings().size(); ++encoding) {
      const Observations seen = observe(grid_points, encoding);
      ScalingFit& made = group.fits.emplace_back(ScalingFit{encoding, seen.points});
      made.no_fit = one_protocol ? obstacle(seen.points, joint) : "the evaluation protocols differ";
      if (made.no_fit.empty()) {
        complete(made, seen.losses, joint);
      }
    }
    return group;
  }

  bool any_supports_joint_law(const std::vector<GridPoint>& grid_points) const {
    for (std::size_t encoding = 0; encoding < results_.encodings().size(); ++encoding) {
      if (supports_joint_law(observe(grid_points, encoding).points)) {
        return true;
      }
    }
    return false;
  }

 private:
  struct Observations {
    std::vector<ScalingPoint> points;
    std::vector<Estimate> losses;
  };

  /// A cell with a diverged run is left out, since the mean of the other seeds would be too good.
  Observations observe(const std::vector<GridPoint>& grid_points, std::size_t encoding) const {
    Observations seen;
    for (const GridPoint& grid_point : grid_points) {
      const Cell& cell = results_.cell(grid_point, encoding);
      const Estimate loss = estimate_mean(losses(cell));
      if (loss.value > 0 && count_of(cell, Outcome::diverged) == 0) {
        const Run& run = **std::ranges::find(cell, Outcome::done, &Run::outcome);
        const double size = sizes_.values[grid_point[Axis::size]];
        const double tokens = std::isnan(run.tokens) ? run.flops / (6 * size) : run.tokens;
        seen.points.push_back({size, tokens, loss.value});
        seen.losses.push_back(loss);
      }
    }
    return seen;
  }

  std::string obstacle(const std::vector<ScalingPoint>& points, bool joint) const {
    if (!sizes_.all_known()) {
      return "the sizes have no parameter counts";
    }
    if (joint) {
      return supports_joint_law(points)
                 ? ""
                 : fmt::format("it takes {} results, over {} sizes and several budgets",
                               kPointsForJointLaw, kSizesForJointLaw);
    }
    if (count_sizes(points) < kSizesForSizeLaw) {
      return fmt::format("it takes at least {} sizes with results, not {}", kSizesForSizeLaw,
                         count_sizes(points));
    }
    if (!std::ranges::is_sorted(points, {}, &ScalingPoint::params)) {
      return "the sizes' counts of parameters with and without embeddings differ in order";
    }
    return fit_size_law(points).a > 0 ? "" : "the loss does not fall with size";
  }

  static void complete(ScalingFit& fit, const std::vector<Estimate>& losses, bool joint) {
    if (joint) {
      std::ranges::stable_sort(fit.points, {}, &ScalingPoint::params);
    }
    fit.law = joint ? fit_joint_law(fit.points) : fit_size_law(fit.points);
    set_intervals(fit, joint ? refit_on_resamples(fit) : refit_on_noise(fit, losses));
    if (fit.high.alpha > kWidestExponents * fit.low.alpha ||
        fit.high.beta > kWidestExponents * fit.low.beta || fit.law.alpha < kLeastExponent) {
      fit.no_fit = "the results do not determine its exponents";
    } else {
      back_test(fit, joint);
    }
  }

  const Results& results_;
  Amounts sizes_;
};

}  // namespace

Scaling fit_scaling(const Results& results) {
  const Amounts sizes = amounts_of(results, Axis::size);
  Scaling scaling{.size_measure = sizes.unit};
  const Fitter fitter(results, sizes);
  std::map<GridPoint, std::vector<GridPoint>> over_budgets;
  for (const auto& line : results.lines(Axis::size)) {
    if (!fitter.any_supports_joint_law(line)) {
      scaling.groups.push_back(fitter.fit(line, false));
    }
    GridPoint key = line[0];
    key[Axis::size] = key[Axis::budget] = 0;
    std::ranges::copy(line, std::back_inserter(over_budgets[key]));
  }
  for (auto& [key, grid_points] : over_budgets) {
    std::ranges::sort(grid_points);
    if (fitter.any_supports_joint_law(grid_points)) {
      scaling.groups.push_back(fitter.fit(grid_points, true));
    }
  }
  return scaling;
}

}  // namespace posweep::analysis
