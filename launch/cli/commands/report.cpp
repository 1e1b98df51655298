#include "analysis/report.h"

#include <fmt/format.h>

#include <ranges>

#include "launch/cli/command.h"
#include "launch/folder/tables.h"
#include "support/progress.h"
#include "support/text.h"

namespace posweep {
namespace {

/// "report.headline.to=1m" as {headline: {to: 1m}}.
Config setting_of(const std::string& assignment) {
  const Location where{"--set " + assignment};
  constexpr std::string_view kSection = "report.";
  const auto equals = assignment.find('=');
  if (!assignment.starts_with(kSection) || equals == std::string::npos) {
    throw InputError(where, "a report takes --set report.KEY=VALUE, as in report.margin=0.02");
  }
  const auto keys = split(assignment.substr(kSection.size(), equals - kSection.size()), '.');
  Config setting = Config::text(assignment.substr(equals + 1)).located(where);
  for (const std::string& key : keys | std::views::reverse) {
    setting = Config::map({{key, setting}}).located(where);
  }
  return setting;
}

int report(const Invocation& given) {
  ReportRequest request{.out = given.text("--out"),
                        .overrides = Config::map(),
                        .selection = {given.all("--column"), given.all("--where")},
                        .paired = given.has("--paired")};
  for (const std::string& assignment : given.all("--set")) {
    request.overrides = request.overrides.merged_with(setting_of(assignment));
  }
  const std::filesystem::path source = given.text("DIR-or-CSV");
  try {
    rebuild_tables(source);
  } catch (const std::system_error& error) {
    // Someone else's sweep may be read-only, and can still be reported with --out.
    warn(fmt::format("{}; using the tables as they are, which may be out of date", error.what()));
  }
  fmt::print("{}", std::filesystem::is_directory(source) ? report_sweep(source, request)
                                                         : report_table(source, request));
  return kExitDone;
}

}  // namespace

Command report_command() {
  return {.name = "report",
          .summary = "Give verdicts, tables and figures, for a sweep or for anyone's results table",
          .arguments =
              {{.name = "DIR-or-CSV",
                .help = "A sweep's folder, or a table with the columns encoding, size, and "
                        "loss or perplexity",
                .required = true},
               {"--out", "DIR",
                "Where to write; by default the sweep's folder, or NAME-report beside NAME.csv"},
               {.name = "--column",
                .value_name = "OURS=THEIRS",
                .help = "Read the table's column THEIRS as OURS",
                .repeatable = true},
               {.name = "--where",
                .value_name = "COLUMN=VALUE",
                .help = "Use only these rows",
                .repeatable = true},
               {"--paired", "", "In this table, runs with one seed share weights and batches"},
               {.name = "--set",
                .value_name = "KEY=VALUE",
                .help = "Change a report option, as in report.margin=0.02",
                .repeatable = true}},
          .run = report};
}

}  // namespace posweep
