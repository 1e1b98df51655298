#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace posweep {

/// A question and its answer, a character a token, with the ids of Cho et al. 2024.
struct Problem {
  std::string text;
  std::vector<std::vector<std::int64_t>> positions;  // [streams, text.size()]
};

/// "$653+049=2070$": the sum is reversed, and digits of equal weight share an id. The smallest id
/// is `start`, and goes to the heaviest digit or, if `mirrored`, to the signs.
Problem addition_problem(std::string a, std::string b, std::int64_t start, bool mirrored);

/// "$7595*79=500006$", where `b` is below 100.
Problem multiplication_problem(const std::string& a, int b, std::int64_t start);

/// "^MEEEEM=M2112M$", from rows of M (a mine) and E. The streams are columns, then rows.
Problem minesweeper_problem(const std::vector<std::string>& board, std::int64_t column_start,
                            std::int64_t row_start);

}  // namespace posweep
