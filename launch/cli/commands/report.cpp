#include "analysis/report.h"

#include <fmt/format.h>

#include "analysis/report_files.h"
#include "launch/cli/command.h"
#include "launch/folder/tables.h"
#include "launch/sweep/overrides.h"
#include "support/files.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

/// The `report` section that --set gives, read as for a sweep.
Config settings_of(const Invocation& given) {
  Config file = Config::map({{"report", Config::map()}});
  for (const std::string& assignment : given.all("--set")) {
    if (!apply_assignments({assignment}, file).entries().empty() || file.entries().size() > 1) {
      throw InputError({"--set " + quote(assignment)},
                       "a report takes --set report.KEY=VALUE, as in report.margin=0.02");
    }
  }
  Config section = file.at("report");
  for (const std::string key : {"metric", "forecast"}) {
    if (const std::string flag = "--" + key; given.has(flag)) {
      section.set(key, Config::text(given.text(flag)).located({flag}));
    }
  }
  if (given.has("--higher-is-better")) {
    section.set("higher_is_better", Config::flag(true).located({"--higher-is-better"}));
  }
  return section;
}

std::string report_folder(const fs::path& source, ReportRequest request) {
  request.sweep_folder = source;
  std::error_code absent;
  if (request.out.empty() || fs::equivalent(source, request.out, absent)) {
    refresh_tables(SweepFolder(source), source);
    return report_sweep(source, request);
  }
  // With --out the source is only read, so the fresh tables go elsewhere.
  const TemporaryFolder tables;
  if (!fs::exists(source / kReportOptionsFile) ||
      !refresh_tables(SweepFolder(source), tables.path())) {
    return report_sweep(source, request);
  }
  fs::copy(source / kReportOptionsFile, tables.path());
  return report_sweep(tables.path(), request);
}

int report(const Invocation& given) {
  const ReportRequest request{.out = given.text("--out"),
                              .overrides = settings_of(given),
                              .selection = {given.all("--column"), given.all("--where")},
                              .paired = given.has("--paired")};
  const fs::path source = given.text("DIR-or-CSV");
  fmt::print("{}", fs::is_directory(source) ? report_folder(source, request)
                                            : report_table(source, request));
  return kExitDone;
}

}  // namespace

Command report_command() {
  return {.name = "report",
          .summary = "Give verdicts, tables and figures, for a sweep or for anyone's results table",
          .arguments =
              {{.name = "DIR-or-CSV",
                .help = "A sweep's folder, or a table with the columns encoding, a result "
                        "such as loss, and size or another axis",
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
               {"--forecast", "SIZE",
                "The size to forecast, as in 7b; by default ten times the largest"},
               {"--metric", "NAME", "Rank by this column of a table, or metric of a sweep"},
               {"--higher-is-better", "", "Of that metric; implied by a name such as test_acc"},
               {"--paired", "", "In this table, runs with one seed share weights and batches"},
               {.name = "--set",
                .value_name = "KEY=VALUE",
                .help = "Change a report option, as in report.margin=0.02",
                .repeatable = true}},
          .run = report};
}

}  // namespace posweep
