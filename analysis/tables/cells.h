#pragma once

#include <optional>
#include <string>
#include <string_view>

// The text of one cell, as people and spreadsheets write it.

namespace posweep::analysis {

/// With U+FFFD for what a terminal would obey or XML forbids. Line feeds and tabs stay.
std::string printable(std::string_view text);

/// As parse_number(), but an underscore only groups thousands: 0_6b is someone's 0.6B, never 6B.
std::optional<double> amount(std::string_view text);

/// "1,024", "1.024.000" or "1 300M" without its separators. A single point stays a decimal point.
std::string ungrouped(std::string_view text);

/// Of a comma and a point together, the later is the decimal mark.
std::string with_decimal_point(std::string text);

/// A label that is a number in one spelling, as "1.3B" for "1,3B"; any other as it is.
std::string plain_label(const std::string& label);

/// The value of a label that is only a number, such as 125M, "1,3 B" or "1,024".
std::optional<double> whole_label_value(std::string label);

/// The same, or else the value of its first word, as in "2000 steps".
std::optional<double> label_value(std::string_view label);

}  // namespace posweep::analysis
