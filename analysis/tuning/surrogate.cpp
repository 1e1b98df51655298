#include "analysis/tuning/surrogate.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace posweep::analysis {
namespace {

// Loss rises gently around its minimum and then falls off a cliff, which no smooth fit could
// follow. So the process models ln(1 + excess / kKnee), where the excess is over the best run's
// loss.
constexpr double kKnee = 0.1;
constexpr double kMaxExcess = 0.4;
// The next four are on that scale, or in steps.
constexpr double kNoise = 0.15;
constexpr double kMainEffect = 0.8;
constexpr double kInteraction = 0.5;
constexpr double kLengthScale = 1.8;
/// In nats. The loss has one minimum, so nothing better lies beyond a run that is this much worse.
constexpr double kClearlyWorse = 0.03;
/// Less than the gain at an edge that leaves a pair undecided; see record.cpp.
constexpr double kFlat = 0.01;

/// Settings act mostly on their own, so a run also tells about points that share one of its values.
double covariance(const Point& a, const Point& b) {
  double sum = 0;
  double product = 1;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double likeness = std::exp(-0.5 * std::pow((a[i] - b[i]) / kLengthScale, 2));
    sum += likeness;
    product *= likeness;
  }
  return (kMainEffect * kMainEffect * sum) + (kInteraction * kInteraction * product);
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

std::vector<Point> first_points(const std::vector<Dimension>& dimensions, const Point& start) {
  std::vector<Point> points = {start};
  for (std::size_t i = 0; i < start.size(); ++i) {
    for (const double step : {-1, 1}) {
      if (start[i] + step >= dimensions[i].low && start[i] + step <= dimensions[i].high) {
        points.emplace_back(start)[i] += step;
      }
    }
  }
  return points;
}

Surrogate::Surrogate(std::vector<Dimension> dimensions, std::vector<Observation> observations)
    : dimensions_(std::move(dimensions)), observations_(std::move(observations)) {
  const double lowest = std::ranges::min(observations_, {}, &Observation::loss).loss;
  const auto warped = [&](const Observation& one) {
    return std::log1p(std::fmin(one.loss - lowest, kMaxExcess) / kKnee);  // fmin drops a NaN
  };
  for (const Observation& one : observations_) {
    prior_mean_ += warped(one) / static_cast<double>(observations_.size());
  }
  for (const Observation& one : observations_) {
    std::vector<double> row = whitened(one.point);
    const double rest =
        std::sqrt(covariance(one.point, one.point) + (kNoise * kNoise) - dot(row, row));
    residuals_.push_back((warped(one) - prior_mean_ - dot(row, residuals_)) / rest);
    row.push_back(rest);
    cholesky_.push_back(std::move(row));
  }
}

std::vector<double> Surrogate::whitened(const Point& point) const {
  std::vector<double> solved;
  solved.reserve(cholesky_.size());
  for (const std::vector<double>& row : cholesky_) {
    solved.push_back((covariance(point, observations_[solved.size()].point) - dot(solved, row)) /
                     row.back());
  }
  return solved;
}

Surrogate::Belief Surrogate::belief(const Point& point) const {
  const std::vector<double> weights = whitened(point);
  return {prior_mean_ + dot(weights, residuals_),
          std::sqrt(std::max(1e-12, covariance(point, point) - dot(weights, weights)))};
}

Point Surrogate::best() const {
  // Of two equal fits, the better known is the safer.
  return std::ranges::min(observations_, {},
                          [&](const Observation& one) {
                            const auto [mean, std_dev] = belief(one.point);
                            return std::pair(std::isinf(one.loss), mean + std_dev);
                          })
      .point;
}

bool Surrogate::is_ruled_out(const Point& point, const Point& centre) const {
  const double lowest = std::ranges::min(observations_, {}, &Observation::loss).loss;
  return std::ranges::any_of(observations_, [&](const Observation& one) {
    bool between = one.loss > lowest + kClearlyWorse && one.point != centre;
    for (std::size_t i = 0; i < point.size(); ++i) {
      between = between && (one.point[i] - centre[i]) * (point[i] - one.point[i]) >= 0;
    }
    return between || one.point == point;
  });
}

std::optional<Point> Surrogate::most_promising(double worth) const {
  const Point centre = best();
  const double to_beat = belief(centre).mean;
  const auto improvement = [&](const Point& point) {
    const auto [mean, std_dev] = belief(point);
    const double z = (to_beat - mean) / std_dev;
    return is_ruled_out(point, centre)
               ? 0
               : std_dev * ((z * std::erfc(-z / std::numbers::sqrt2) / 2) +
                            (std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi)));
  };
  // Climbs along one dimension at a time, twice over, and once from each side of the centre.
  std::pair most = {0.0, centre};
  for (const Point& start : first_points(dimensions_, centre)) {
    std::pair own = {improvement(start), start};
    for (std::size_t turn = 0; turn < 2 * centre.size(); ++turn) {
      const std::size_t i = turn % centre.size();
      const auto [low, high, grain] = dimensions_[i];
      for (const double step : {-1.0, -grain, 0.0, grain, 1.0}) {
        Point point = own.second;
        point[i] = std::clamp(centre[i] + step, low, high);
        own = std::max(own, {improvement(point), point});
      }
    }
    most = std::max(most, own);
  }
  return kKnee * most.first > worth ? std::optional(most.second) : std::nullopt;
}

bool Surrogate::is_falling_at_an_edge() const {
  const Point centre = best();
  const double own = std::ranges::find(observations_, centre, &Observation::point)->loss;
  for (std::size_t i = 0; i < centre.size(); ++i) {
    for (const double side : {-1, 1}) {
      if (std::ranges::none_of(observations_, [&](const Observation& one) {
            const double beyond = side * (one.point[i] - centre[i]);
            return beyond > 0 || (beyond < 0 && one.loss < own + kFlat);
          })) {
        return true;
      }
    }
  }
  return false;
}

double Surrogate::gain(const Point& point, const Point& other) const {
  return kKnee * (std::exp(belief(other).mean) - std::exp(belief(point).mean));
}

}  // namespace posweep::analysis
