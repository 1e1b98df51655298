#pragma once

#include <filesystem>

// The files of a report: its tables, its page and figures/. Each is known for ours by its first
// lines, so that a user's file of the same name is neither replaced nor removed.

namespace posweep {

/// Beside these, a sweep's folder keeps the report's options in this file.
inline constexpr const char* kReportOptionsFile = "report.json";

/// An InputError where a report in `folder` would replace `input`, or a file that no report wrote.
void reject_foreign_report_files(const std::filesystem::path& folder,
                                 const std::filesystem::path& input = {});

/// Removes what a report wrote in `folder`.
void remove_report(const std::filesystem::path& folder);

}  // namespace posweep
