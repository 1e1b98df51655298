#pragma once

#include <optional>
#include <vector>

// Bayesian optimization, for the few settings and the dozen runs that tuning a cell can afford.

namespace posweep::analysis {

/// A setting, on a scale where one step is a change that may well matter, such as twice the rate.
struct Dimension {
  double low = 0;
  double high = 0;
  double grain = 1;  // the values lie this far apart
};

/// A coordinate for each dimension.
using Point = std::vector<double>;

struct Observation {
  Point point;
  double loss = 0;  // infinite where the run diverged or was abandoned
};

/// `start`, and one step from it along each dimension in both directions.
std::vector<Point> first_points(const std::vector<Dimension>& dimensions, const Point& start);

/// A Gaussian process that is fitted to the losses so far.
class Surrogate {
 public:
  Surrogate(std::vector<Dimension> dimensions, std::vector<Observation> observations);

  /// The untried point with the largest expected improvement, if that exceeds `worth`. It lies
  /// within a step of the best one, and so perhaps beyond all that have been tried.
  std::optional<Point> most_promising(double worth) const;
  /// The tried point at which the fit is lowest. Its neighbours' losses thus count against luck.
  Point best() const;
  /// Whether that is the outermost value of some setting, and clearly better than the others.
  bool is_falling_at_an_edge() const;
  /// How much lower the fitted loss is at `point` than at `other`.
  double gain(const Point& point, const Point& other) const;

 private:
  struct Belief {
    double mean = 0;
    double std_dev = 0;
  };

  /// Solves L x = k, where L is the Cholesky factor so far and k the covariances with `point`.
  std::vector<double> whitened(const Point& point) const;
  Belief belief(const Point& point) const;
  /// Whether it has been tried, or lies behind a clearly worse run as seen from `centre`.
  bool is_ruled_out(const Point& point, const Point& centre) const;

  std::vector<Dimension> dimensions_;
  std::vector<Observation> observations_;
  double prior_mean_ = 0;
  std::vector<std::vector<double>> cholesky_;  // its rows
  std::vector<double> residuals_;              // whitened
};

}  // namespace posweep::analysis
