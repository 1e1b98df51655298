#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "support/config.h"
#include "support/options.h"

namespace posweep {

enum class Axis : std::uint8_t { size, seq_len, dataset, budget };
inline constexpr std::array kAxes = {Axis::size, Axis::seq_len, Axis::dataset, Axis::budget};

/// Also the name of its column.
const char* axis_name(Axis axis);

template <typename Value>
struct ByAxis {
  std::array<Value, kAxes.size()> values{};

  Value& operator[](Axis axis) { return values[static_cast<std::size_t>(axis)]; }
  const Value& operator[](Axis axis) const { return values[static_cast<std::size_t>(axis)]; }
  auto operator<=>(const ByAxis&) const = default;
};

enum class Correction : std::uint8_t { fdr, holm };

/// The one comparison that is fixed in advance. What is empty takes its default.
struct Headline {
  Axis axis = Axis::size;
  bool axis_given = false;
  std::string from;
  std::string to;
  ByAxis<std::string> at;  // the level of each other axis
};

/// The sweep file's `report:` section.
struct ReportOptions {
  double margin = 0.01;  // nats per token
  std::string baseline;
  bool baseline_only = false;
  Correction correction = Correction::fdr;
  Headline headline;
  Config resolved;  // reads back as the same options
};

/// The names that the section may use, as results.csv spells them.
struct SweepNames {
  std::vector<std::string> encodings;
  std::vector<std::string> sizes;
  std::vector<std::string> seq_lens;
  std::vector<std::string> datasets;
  std::vector<std::string> budgets;
};

/// `section` may be null. An unknown key, or a name that the sweep lacks, is an InputError.
ReportOptions read_report_options(const Config& section, const SweepNames& names);

/// Every key of the section; those of the headline as "headline.axis".
std::vector<OptionInfo> report_option_keys();

/// Writes report.json, which keeps the options and the sweep's name for later reports.
void store_report_options(const std::filesystem::path& folder, const std::string& sweep_name,
                          const ReportOptions& options);

struct StoredReportOptions {
  std::string sweep_name;
  Config section;
};

/// Empty where the folder has none.
StoredReportOptions load_report_options(const std::filesystem::path& folder);

}  // namespace posweep
