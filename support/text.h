#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace posweep {

/// ASCII letters only, whatever the locale.
std::string lowercase(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// A user's text for a message: in single quotes, shortened, control characters escaped.
std::string quote(std::string_view text);
/// Quotes `text`, if needed, so that a shell reads it as one literal argument.
std::string shell_word(const std::string& text);

/// "did you mean 'rope'?" where a known name is close to `given`, else "choose from: a, b".
std::string suggest(std::string_view given, const std::vector<std::string>& known);

/// 950, 12.3k, 85.1M, 1.21B, 3.4e+18
std::string human_count(double count);
/// 512 B, 1.50 MiB
std::string human_bytes(double bytes);
/// 42s, 3m 05s, 2h 10m
std::string human_duration(double seconds);

/// Aligned columns for a terminal. The first row is the header; the first `text_columns` columns
/// are set to the left and the others to the right.
std::string text_table(const std::vector<std::vector<std::string>>& rows, int text_columns = 1);

}  // namespace posweep
