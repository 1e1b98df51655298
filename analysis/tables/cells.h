#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

// The text of one cell, as people and spreadsheets write it.

namespace posweep::analysis {

/// Replaces control characters, invalid UTF-8 and what XML forbids with U+FFFD. Line feeds and tabs
/// stay.
std::string printable(std::string_view text);

/// Reads true, Yes, 1.0 and the like, and their opposites.
std::optional<bool> flag_value(std::string_view text);

/// The flag that all these texts are, if there is one.
std::optional<bool> shared_flag(const std::set<std::string>& texts);

/// As parse_number(), but an underscore only groups thousands: 0_6b is someone's 0.6B, never 6B.
std::optional<double> amount(std::string_view text);

/// Removes the thousands separators of "1,024", "1.024.000" or "1 300M". A single point stays a
/// decimal point.
std::string ungrouped(std::string_view text);

/// Rewrites a number with a decimal point. If it has a comma and a point, the later one is its
/// decimal mark.
std::string with_decimal_point(std::string text);

/// Gives a numeric label one standard spelling, such as "1.3B" for "1,3B". Other labels stay as
/// they are.
std::string plain_label(const std::string& label);

/// The value of a label that is only a number, such as 125M, "1,3 B" or "1,024".
std::optional<double> whole_label_value(std::string label);

/// The same, or else the value of its first word, as in "2000 steps".
std::optional<double> label_value(std::string_view label);

}  // namespace posweep::analysis
