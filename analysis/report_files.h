#pragma once

#include <filesystem>
#include <map>
#include <string>

// The files of a report: its tables, its page and figures/. Each is recognised by its first lines,
// so that a user's file of the same name is neither replaced nor removed.

namespace posweep {

/// Beside these, a sweep's folder keeps the report's options in this file.
inline constexpr const char* kReportOptionsFile = "report.json";

/// An InputError where a report in `folder` would replace `input`, or a file that no report wrote.
void reject_foreign_report_files(const std::filesystem::path& folder,
                                 const std::filesystem::path& input = {});

/// The content of each file, by its path within the report's folder.
using ReportContents = std::map<std::filesystem::path, std::string>;

/// Writes each file whole, and removes those of an earlier report that this one does not have.
void replace_report(const std::filesystem::path& folder, const ReportContents& contents);

/// Removes what a report wrote in `folder`.
void remove_report(const std::filesystem::path& folder);

}  // namespace posweep
