#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/scaling/laws.h"

namespace posweep::analysis {
namespace {

constexpr double kHuberDelta = 1e-3;
constexpr std::size_t kUnknowns = 5;

/// The fitted parameters are log e, log a, alpha, log b and beta. Here a and b apply to sizes and
/// tokens that are divided by their typical values.
using Vector = std::array<double, kUnknowns>;
using Matrix = std::array<Vector, kUnknowns>;

double huber(double error) {
  const double size = std::abs(error);
  return size <= kHuberDelta ? size * size / 2 : kHuberDelta * (size - (kHuberDelta / 2));
}

/// Gauss-Jordan elimination, which needs no pivoting on a positive definite matrix.
Vector solve(Matrix matrix, Vector right) {
  for (std::size_t pivot = 0; pivot < kUnknowns; ++pivot) {
    for (std::size_t row = 0; row < kUnknowns; ++row) {
      const double factor = row == pivot ? 0 : matrix[row][pivot] / matrix[pivot][pivot];
      for (std::size_t column = pivot; column < kUnknowns; ++column) {
        matrix[row][column] -= factor * matrix[pivot][column];
      }
      right[row] -= factor * right[pivot];
    }
  }
  for (std::size_t row = 0; row < kUnknowns; ++row) {
    right[row] /= matrix[row][row];
  }
  return right;
}

class JointProblem {
 public:
  explicit JointProblem(const std::vector<ScalingPoint>& points) {
    const auto count = static_cast<double>(points.size());
    for (const ScalingPoint& point : points) {
      const auto& added = logs_.emplace_back(
          ScalingPoint{std::log(point.params), std::log(point.tokens), std::log(point.loss)});
      centre_ = {centre_.params + (added.params / count), centre_.tokens + (added.tokens / count),
                 centre_.loss + (added.loss / count)};
    }
  }

  Vector guess(double floor_share, double alpha, double beta) const {
    const double term = centre_.loss + std::log((1 - floor_share) / 2);
    return {centre_.loss + std::log(floor_share), term, alpha, term, beta};
  }

  Vector vector_of(const ScalingLaw& law) const {
    return {std::log(law.e), std::log(law.a) - (law.alpha * centre_.params), law.alpha,
            std::log(law.b) - (law.beta * centre_.tokens), law.beta};
  }

  ScalingLaw law_of(const Vector& x) const {
    return {std::exp(x[0]), std::exp(x[1] + (x[2] * centre_.params)), x[2],
            std::exp(x[3] + (x[4] * centre_.tokens)), x[4]};
  }

  /// Levenberg and Marquardt's method on reweighted least squares.
  Vector minimise(Vector x) const {
    constexpr int kMaxSteps = 300;
    constexpr double kLeastGain = 1e-8;
    Local here = linearise(x);
    double damping = 1e-3;
    for (int step = 0; step < kMaxSteps && damping < 1e9; ++step) {
      Matrix damped = here.curvature;
      for (std::size_t i = 0; i < kUnknowns; ++i) {
        damped[i][i] += damping;
      }
      Vector next = solve(damped, here.descent);
      std::ranges::transform(next, x, next.begin(), std::plus());
      const Local there = linearise(next);
      if (there.objective < here.objective) {
        const bool settled = there.objective > here.objective * (1 - kLeastGain);
        x = next;
        here = there;
        damping = std::max(damping / 5, 1e-12);
        if (settled) {
          break;
        }
      } else {
        damping *= 10;
      }
    }
    return x;
  }

 private:
  struct Local {
    double objective = 0;
    Vector descent{};
    Matrix curvature{};
  };

  Local linearise(const Vector& x) const {
    Local local;
    const double floor = std::exp(x[0]);
    for (const ScalingPoint& point : logs_) {
      const double size = point.params - centre_.params;
      const double data = point.tokens - centre_.tokens;
      const double size_term = std::exp(x[1] - (x[2] * size));
      const double data_term = std::exp(x[3] - (x[4] * data));
      const double total = floor + size_term + data_term;
      const double error = point.loss - std::log(total);
      const Vector slope = {floor, size_term, -size * size_term, data_term, -data * data_term};
      const double weight = kHuberDelta / std::max(std::abs(error), kHuberDelta) / total;
      local.objective += huber(error);
      for (std::size_t i = 0; i < kUnknowns; ++i) {
        local.descent[i] += weight * error * slope[i];
        const double row = weight * slope[i] / total;
        for (std::size_t j = 0; j < kUnknowns; ++j) {
          local.curvature[i][j] += row * slope[j];
        }
      }
    }
    return local;
  }

  std::vector<ScalingPoint> logs_;
  ScalingPoint centre_;
};

}  // namespace

double huber_sum(const ScalingLaw& law, const std::vector<ScalingPoint>& points) {
  double sum = 0;
  for (const ScalingPoint& point : points) {
    sum += huber(std::log(point.loss / law.loss(point.params, point.tokens)));
  }
  return sum;
}

ScalingLaw fit_joint_law(const std::vector<ScalingPoint>& points,
                         const std::optional<ScalingLaw>& start) {
  const JointProblem problem(points);
  if (start) {
    return problem.law_of(problem.minimise(problem.vector_of(*start)));
  }
  ScalingLaw best = problem.law_of(problem.guess(0.5, 0, 0));
  for (const double floor_share : {0.3, 0.8}) {
    for (const double alpha : {0.1, 0.4, 1.0}) {
      for (const double beta : {0.1, 0.4, 1.0}) {
        const ScalingLaw law =
            problem.law_of(problem.minimise(problem.guess(floor_share, alpha, beta)));
        best = huber_sum(law, points) < huber_sum(best, points) ? law : best;
      }
    }
  }
  return best;
}

}  // namespace posweep::analysis
