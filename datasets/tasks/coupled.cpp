// The three tasks of Cho et al. 2024, with their position ids. The defaults are the paper's.

#include <fmt/format.h>

#include "datasets/tasks/generator.h"
#include "datasets/tasks/problems.h"

namespace posweep {
namespace {

std::string random_number(RandomKey key, std::int64_t digits) {
  std::string number;
  for (std::int64_t place = 0; place < digits; ++place) {
    const int lowest = place == 0 && digits > 1 ? 1 : 0;
    number += static_cast<char>('0' + lowest + key.below(10 - lowest, place));
  }
  return number;
}

std::vector<std::string> random_board(RandomKey key, std::int64_t width, std::int64_t height) {
  const double density = 0.1 + (0.15 * key.with("density").uniform());
  std::vector<std::string> board(height);
  for (std::int64_t cell = 0; cell < width * height; ++cell) {
    board[cell / width] += key.uniform(cell) < density ? 'M' : 'E';
  }
  return board;
}

class Coupled : public Generator {
 public:
  /// A problem's ids span its size plus `extra_ids`.
  Coupled(Options& options, std::int64_t usual_position, std::int64_t extra_ids)
      : max_position_(options.integer("max_position", usual_position, Range::between(2, 1e5),
                                      "the largest position id")),
        extra_ids_(extra_ids) {}

  Example make(const Draw& draw) const final {
    Problem problem = pose(draw);
    const std::string all = symbols();
    const std::size_t equals_sign = problem.text.find('=');
    Example example{.positions = std::move(problem.positions)};
    const auto token = [&](std::size_t place) {
      return static_cast<std::int64_t>(all.find(problem.text[place]));
    };
    for (std::size_t place = 0; place + 1 < problem.text.size(); ++place) {
      example.add(token(place), place < equals_sign ? kIgnoredTarget : token(place + 1));
    }
    return example;
  }

  std::string identity() const override { return fmt::format("{} false", max_position_); }
  std::int64_t position_streams() const override { return 1; }
  std::int64_t max_position() const final { return max_position_; }
  std::optional<std::int64_t> largest_size() const final { return max_position_ - 1 - extra_ids_; }

 protected:
  virtual Problem pose(const Draw& draw) const = 0;

  std::int64_t start(const Draw& draw, std::int64_t size, std::int64_t stream = 0) const {
    return 1 + (draw.starts ? draw.starts->below(max_position_ - size - extra_ids_, stream) : 0);
  }

 private:
  std::int64_t max_position_;
  std::int64_t extra_ids_;
};

// Symbols are in the order of the paper's ids, which start with a filler and an unknown token.

class Addition final : public Coupled {
 public:
  explicit Addition(Options& options)
      : Coupled(options, 202, 1),
        mirrored_(options.flag("mirrored", false, "ids rise with a digit's weight")) {}

  std::string symbols() const override { return "_?$0123456789+="; }
  std::int64_t row_length(std::int64_t size) const override { return (3 * size) + 4; }
  std::string identity() const override { return fmt::format("{} {}", max_position(), mirrored_); }

 private:
  Problem pose(const Draw& draw) const override {
    return addition_problem(random_number(draw.key.with("a"), draw.size(0)),
                            random_number(draw.key.with("b"), draw.size(1)),
                            start(draw, std::max(draw.size(0), draw.size(1))), mirrored_);
  }

  bool mirrored_;
};

class Multiplication final : public Coupled {
 public:
  explicit Multiplication(Options& options) : Coupled(options, 203, 2) {}

  std::string symbols() const override { return "_?$0123456789*="; }
  std::int64_t row_length(std::int64_t size) const override { return (2 * size) + 7; }

 private:
  Problem pose(const Draw& draw) const override {
    return multiplication_problem(random_number(draw.key.with("a"), draw.size()),
                                  static_cast<int>(draw.key.with("b").below(100)),
                                  start(draw, draw.size()));
  }
};

class Minesweeper final : public Coupled {
 public:
  explicit Minesweeper(Options& options) : Coupled(options, 15, 0) {}

  std::string symbols() const override { return "_?^$012345678ME="; }
  std::int64_t row_length(std::int64_t size) const override { return (2 * size * size) + 2; }
  std::int64_t position_streams() const override { return 2; }

 private:
  Problem pose(const Draw& draw) const override {
    return minesweeper_problem(random_board(draw.key.with("board"), draw.size(0), draw.size(1)),
                               start(draw, draw.size(0), 0), start(draw, draw.size(1), 1));
  }
};

}  // namespace

std::unique_ptr<Generator> read_addition(Options& options) {
  return std::make_unique<Addition>(options);
}

std::unique_ptr<Generator> read_multiplication(Options& options) {
  return std::make_unique<Multiplication>(options);
}

std::unique_ptr<Generator> read_minesweeper(Options& options) {
  return std::make_unique<Minesweeper>(options);
}

}  // namespace posweep
