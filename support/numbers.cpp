#include "support/numbers.h"

#include <fmt/format.h>

#include <charconv>

#include "support/text.h"

namespace posweep {
namespace {

/// digits x 10^exponent. Kept as text, so that 2.3B is exact and 1.5 is known to be no integer.
struct Decimal {
  bool negative = false;
  std::string digits;
  std::int64_t exponent = 0;
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool skip(std::string_view& text, char c) {
  const bool found = text.starts_with(c);
  text.remove_prefix(found ? 1 : 0);
  return found;
}

bool take_minus(std::string_view& text) { return !skip(text, '+') && skip(text, '-'); }

std::string take_digits(std::string_view& text) {
  std::string digits;
  while (!text.empty()) {
    const bool separator =
        text[0] == '_' && !digits.empty() && text.size() > 1 && is_digit(text[1]);
    if (is_digit(text[0])) {
      digits += text[0];
    } else if (!separator) {
      break;
    }
    text.remove_prefix(1);
  }
  return digits;
}

template <typename Number>
std::optional<Number> convert_whole(std::string_view text) {
  Number value{};
  const char* end = std::to_address(text.end());
  const auto result = std::from_chars(std::to_address(text.begin()), end, value);
  return result.ec == std::errc{} && result.ptr == end ? std::optional(value) : std::nullopt;
}

std::optional<Decimal> parse_decimal(std::string_view written) {
  const std::string lower = lowercase(trim(written));
  std::string_view text = lower;
  Decimal decimal;
  decimal.negative = take_minus(text);
  decimal.digits = take_digits(text);
  if (skip(text, '.')) {
    const std::string fraction = take_digits(text);
    decimal.digits += fraction;
    decimal.exponent = -std::ssize(fraction);
  }
  if (skip(text, 'e')) {
    const int sign = take_minus(text) ? -1 : 1;
    const auto power = convert_whole<std::int16_t>(take_digits(text));
    if (!power) {
      return std::nullopt;
    }
    decimal.exponent += std::int64_t{sign} * *power;
  } else if (skip(text, 'k')) {
    decimal.exponent += 3;
  } else if (skip(text, 'm')) {
    decimal.exponent += 6;
  } else if (skip(text, 'b') || skip(text, 'g')) {
    decimal.exponent += 9;
  } else if (skip(text, 't')) {
    decimal.exponent += 12;
  }
  return text.empty() && !decimal.digits.empty() ? std::optional(decimal) : std::nullopt;
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  const auto decimal = parse_decimal(text);
  if (!decimal) {
    return std::nullopt;
  }
  return convert_whole<double>(
      fmt::format("{}{}e{}", decimal->negative ? "-" : "", decimal->digits, decimal->exponent));
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  auto decimal = parse_decimal(text);
  if (!decimal) {
    return std::nullopt;
  }
  std::string& digits = decimal->digits;
  for (; decimal->exponent < 0 && !digits.empty(); ++decimal->exponent) {
    if (digits.back() != '0') {
      return std::nullopt;
    }
    digits.pop_back();
  }
  if (decimal->exponent > 0) {
    digits.append(static_cast<std::size_t>(decimal->exponent), '0');
  }
  return convert_whole<std::int64_t>((decimal->negative ? "-0" : "0") + digits);
}

std::string exact_text(double value) { return fmt::format("{}", value); }

std::optional<double> parse_exact(std::string_view text) { return convert_whole<double>(text); }

}  // namespace posweep
