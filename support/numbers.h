#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace posweep {

/// A finite decimal number as people write it: 0.001, 1e-3, 10_000, 2.5B. The suffixes k, M,
/// B or G, and T, in either case, are powers of a thousand. A leading zero does not mean octal.
std::optional<double> parse_number(std::string_view text);

/// The same spellings, where the value is exactly a whole number that fits.
std::optional<std::int64_t> parse_integer(std::string_view text);

/// The shortest text that reads back as the same double; "nan", "inf" and "-inf" included.
std::string exact_text(double value);

/// Reads what exact_text wrote.
std::optional<double> parse_exact(std::string_view text);

constexpr std::int64_t divide_up(std::int64_t value, std::int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace posweep
