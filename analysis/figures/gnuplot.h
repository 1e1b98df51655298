#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "analysis/figures/figure.h"

namespace posweep::analysis {

/// As many encodings as have a colour and dash of their own.
inline constexpr std::size_t kMostStyles = 35;

/// `gnuplot NAME.gp` draws NAME.svg and NAME.pdf from the data in NAME.csv.
struct FigureSource {
  std::string script;
  std::string data;
};

FigureSource source_of(const Figure& figure);

/// Leaves the four files of each figure in `folder`, removes those of figures without panels, and
/// sets each `svg`. Returns why some could not be drawn, or an empty text.
std::string draw(std::vector<Figure>& figures, const std::filesystem::path& folder);

}  // namespace posweep::analysis
