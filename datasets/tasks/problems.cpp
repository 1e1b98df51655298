#include "datasets/tasks/problems.h"

#include <algorithm>
#include <functional>
#include <initializer_list>

namespace posweep {
namespace {

void append(Problem& problem, char symbol, std::initializer_list<std::int64_t> ids) {
  problem.text += symbol;
  problem.positions.resize(ids.size());
  for (std::size_t stream = 0; stream < ids.size(); ++stream) {
    problem.positions[stream].push_back(ids.begin()[stream]);
  }
}

int digit_of_weight(const std::string& number, std::int64_t weight) {
  return weight < std::ssize(number) ? number.rbegin()[weight] - '0' : 0;
}

/// The digit of weight 10^k has the id `sign_id + (k + 1) * step`. `column(k)` is what that weight
/// adds to the result before carries.
Problem arithmetic(const std::string& a, char sign, const std::string& b,
                   std::int64_t result_digits, std::int64_t sign_id, std::int64_t step,
                   const std::function<int(std::int64_t)>& column) {
  Problem problem;
  const auto operand = [&](const std::string& digits) {
    std::int64_t remaining = std::ssize(digits);
    for (const char digit : digits) {
      append(problem, digit, {sign_id + (remaining-- * step)});
    }
  };
  append(problem, '$', {0});
  operand(a);
  append(problem, sign, {sign_id});
  operand(b);
  append(problem, '=', {sign_id});
  int carry = 0;
  for (std::int64_t weight = 0; weight < result_digits; ++weight) {
    carry += column(weight);
    append(problem, static_cast<char>('0' + (carry % 10)), {sign_id + ((weight + 1) * step)});
    carry /= 10;
  }
  append(problem, '$', {0});
  return problem;
}

char solved_cell(const std::vector<std::string>& board, std::size_t row, std::size_t column) {
  if (board[row][column] == 'M') {
    return 'M';
  }
  const std::size_t left = std::max<std::size_t>(column, 1) - 1;
  std::int64_t mines = 0;
  for (std::size_t r = std::max<std::size_t>(row, 1) - 1; r <= row + 1 && r < board.size(); ++r) {
    mines += std::ranges::count(std::string_view(board[r]).substr(left, column + 2 - left), 'M');
  }
  return static_cast<char>('0' + mines);
}

}  // namespace

Problem addition_problem(std::string a, std::string b, std::int64_t start, bool mirrored) {
  const std::size_t digits = std::max(a.size(), b.size());
  a.insert(0, digits - a.size(), '0');
  b.insert(0, digits - b.size(), '0');
  const std::int64_t result_digits = std::ssize(a) + 1;
  return arithmetic(
      a, '+', b, result_digits, mirrored ? start : start + result_digits, mirrored ? 1 : -1,
      [&](std::int64_t weight) { return digit_of_weight(a, weight) + digit_of_weight(b, weight); });
}

Problem multiplication_problem(const std::string& a, int b, std::int64_t start) {
  const std::int64_t result_digits = std::ssize(a) + 2;
  return arithmetic(a, '*', (b < 10 ? "0" : "") + std::to_string(b), result_digits,
                    start + result_digits, -1,
                    [&](std::int64_t weight) { return digit_of_weight(a, weight) * b; });
}

Problem minesweeper_problem(const std::vector<std::string>& board, std::int64_t column_start,
                            std::int64_t row_start) {
  Problem problem;
  const auto cells = [&](bool solved) {
    for (std::int64_t row = 0; row < std::ssize(board); ++row) {
      for (std::int64_t column = 0; column < std::ssize(board[row]); ++column) {
        append(problem, solved ? solved_cell(board, row, column) : board[row][column],
               {column_start + 1 + column, row_start + 1 + row});
      }
    }
  };
  append(problem, '^', {0, 0});
  cells(false);
  append(problem, '=', {column_start, row_start});
  cells(true);
  append(problem, '$', {0, 0});
  return problem;
}

}  // namespace posweep
