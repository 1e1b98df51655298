#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/figures/figure.h"

namespace posweep {

/// analysis/figures/draw.py, which draws NAME.svg and NAME.pdf from NAME.json and NAME.csv.
std::string_view drawing_script();

namespace analysis {

/// As many encodings as draw.py gives a colour and dash of their own.
inline constexpr std::size_t kMaxStyles = 35;

/// Leaves the script and the four files of each figure in `folder`, removes those of figures
/// without panels, and sets each `svg`. Returns why some could not be drawn, or an empty text.
std::string draw(std::vector<Figure>& figures, const std::filesystem::path& folder);

}  // namespace analysis
}  // namespace posweep
