#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "analysis/axis.h"
#include "analysis/measure.h"
#include "support/config.h"
#include "support/options.h"

namespace posweep {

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
  double margin = 0.01;  // in the measure's unit
  bool margin_given = false;
  Measure measure;
  std::string baseline;
  bool baseline_only = false;
  bool equal_compute = false;
  Headline headline;
  std::string forecast;  // the target: a level's name or a number, or empty for the default
  Config resolved;       // reads back as the same options
};

/// The one of `known` that `name` stands for, in any case or as the same amount; else empty.
std::string spelling_among(const std::string& name, const std::vector<std::string>& known);

/// The spelling among `known` of the name under `key`; empty where the key is absent.
std::string read_name(Options& options, const std::string& key,
                      const std::vector<std::string>& known, const std::string& help);

/// `section` may be null. An unknown key, or a name that the sweep lacks, is an InputError.
ReportOptions read_report_options(const Config& section, const SweepNames& names);

/// Its keys that say what to rank by, which decide how a table is read.
Measure read_measure(const Config& section);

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
