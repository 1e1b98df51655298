#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace posweep {

/// The dimensions that a sweep crosses its encodings with, in the order of kAxisTable. By default,
/// the headline comparison runs along the first axis that has two levels.
enum class Axis : std::uint8_t { size, seq_len, dataset, budget, recipe };

/// The kind of value on an axis. Names have no order; the other kinds go from small to large.
enum class LevelKind : std::uint8_t { name, amount, whole_number };

struct AxisInfo {
  const char* column;  // also its key in `exclude` and `report.headline`
  const char* word;    // in sentences and figures
  LevelKind levels;
  int position;               // among the axes' columns in a table; a new axis comes last
  bool may_be_empty = false;  // Whether a row may leave this column empty.
};

inline constexpr std::array kAxisTable = {
    AxisInfo{"size", "size", LevelKind::amount, 2},
    AxisInfo{"seq_len", "length", LevelKind::whole_number, 1},
    AxisInfo{"dataset", "dataset", LevelKind::name, 0},
    AxisInfo{"budget", "budget", LevelKind::amount, 3, true},
    AxisInfo{"recipe", "recipe", LevelKind::name, 4, true},
};

constexpr const AxisInfo& axis_info(Axis axis) {
  return kAxisTable.at(static_cast<std::size_t>(axis));
}
constexpr const char* axis_name(Axis axis) { return axis_info(axis).column; }
constexpr const char* axis_word(Axis axis) { return axis_info(axis).word; }
constexpr bool is_ordered(Axis axis) { return axis_info(axis).levels != LevelKind::name; }

inline constexpr auto kAxes = [] {
  std::array<Axis, kAxisTable.size()> axes{};
  std::ranges::generate(axes, [next = 0]() mutable { return static_cast<Axis>(next++); });
  return axes;
}();

/// The axes in the order of their columns in a table.
inline constexpr auto kColumnAxes = [] {
  auto axes = kAxes;
  std::ranges::sort(axes, {}, [](Axis axis) { return axis_info(axis).position; });
  return axes;
}();

template <typename Value>
struct ByAxis {
  std::array<Value, kAxes.size()> values{};

  Value& operator[](Axis axis) { return values[static_cast<std::size_t>(axis)]; }
  const Value& operator[](Axis axis) const { return values[static_cast<std::size_t>(axis)]; }
  auto operator<=>(const ByAxis&) const = default;
};

/// The names in a grid, as results.csv spells them.
struct SweepNames {
  std::vector<std::string> encodings;
  ByAxis<std::vector<std::string>> levels;
};

}  // namespace posweep
