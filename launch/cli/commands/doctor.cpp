#include "trainer/tools/doctor/doctor.h"

#include <fmt/format.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <map>
#include <set>
#include <utility>

#include "dist/world.h"
#include "launch/cli/acceptance.h"
#include "launch/cli/commands/checkpoint_arguments.h"
#include "launch/embedded.h"
#include "launch/schedule/cpus.h"
#include "launch/sweep/sweep.h"
#include "support/csv.h"
#include "support/files.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

Finding examine_world(Communicator& world) {
  if (const std::string mismatch = world_mismatch(world); !mismatch.empty()) {
    return {"ranks", false, mismatch};
  }
  const std::vector<std::string> all = world.all_gather(host_name());
  const std::set hosts(all.begin(), all.end());
  return {"ranks", true,
          fmt::format("{} on {}", world.size(), join({hosts.begin(), hosts.end()}, ", "))};
}

/// Rank 0 writes a file as a run would, and every rank must find it. A folder that does not exist
/// yet is tried through the nearest one above it that does.
Finding examine_folder(const fs::path& out, Communicator& world) {
  fs::path folder = fs::absolute(out);
  std::error_code unknown;
  while (!fs::exists(folder, unknown) && folder != folder.root_path()) {
    folder = folder.parent_path();
  }
  const PendingFile unique(folder / ".posweep-doctor");
  const fs::path file = world.broadcast(unique.temporary_path());
  Finding finding{"output folder"};
  try {
    if (world.rank() == 0) {
      write_file(file, "posweep");
    }
  } catch (const std::exception& error) {
    finding.detail = error.what();
  }
  finding.detail = world.broadcast(finding.detail);
  if (finding.detail.empty() && !fs::exists(file, unknown)) {
    finding.detail = fmt::format("{} is not shared with rank 0; choose a folder that all hosts see",
                                 folder.string());
  }
  world.barrier();
  finding.passed = finding.detail.empty();
  if (finding.passed) {
    finding.detail = fmt::format("{} is writable and shared", folder.string());
  }
  return finding;
}

/// Prints each distinct finding once, naming the ranks where not all have it.
bool print_findings(const std::vector<Finding>& own, Communicator& world) {
  std::string text;
  for (const Finding& finding : own) {
    text += csv_line({finding.passed ? "ok" : "FAILED", finding.subject, finding.detail});
  }
  const std::vector<std::string> by_rank = world.all_gather(text);
  std::map<std::pair<int, std::vector<std::string>>, std::vector<std::string>> ranks_by_finding;
  for (std::size_t rank = 0; rank < by_rank.size(); ++rank) {
    for (const CsvRow& row : parse_csv(by_rank[rank], "")) {
      ranks_by_finding[{row.line, row.cells}].push_back(std::to_string(rank));
    }
  }
  std::vector<std::vector<std::string>> table;
  for (const auto& [finding, ranks] : ranks_by_finding) {
    std::vector<std::string> row = finding.second;
    if (ranks.size() < by_rank.size()) {
      row.back() += fmt::format(" [rank {}]", join(ranks, ", "));
    }
    for (const std::string& line : split(row[2], '\n')) {
      table.push_back({std::exchange(row[0], ""), std::exchange(row[1], ""), line});
    }
  }
  if (world.rank() == 0) {
    fmt::print("{}", text_table(table, 3));
  }
  return std::ranges::none_of(table, [](const auto& row) { return row[0] == "FAILED"; });
}

/// Prints each finding as it comes, so that a crash loses none: rank 0's, and other ranks' faults.
int run_stage(const std::string& name, DoctorContext doctor) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // Ctrl-C reaches only the process that started this one
  bool passed = true;
  doctor.report = [&](Finding finding) {
    const int rank = doctor.world.rank();
    passed = passed && finding.passed;
    if (rank == 0 || !finding.passed) {
      finding.detail += rank == 0 ? "" : fmt::format(" [rank {}]", rank);
      fmt::print("{}", finding_line(finding));
      static_cast<void>(std::fflush(stdout));
    }
  };
  if (name == "ranks") {
    doctor.report(examine_world(doctor.world));
  }
  std::ranges::find(stages(), name, &Stage::name)->check(doctor);
  // Rank 0 must know of all faults, since the others' output may not reach it.
  const auto verdicts = doctor.world.all_gather(passed ? "" : "failed");
  return doctor.world.rank() == 0 && std::ranges::count(verdicts, "failed") > 0 ? kExitFailed
                                                                                : kExitDone;
}

/// From FILE.py, FILE.py:CLASS, an entry in braces, or a sweep file.
std::map<std::string, Config> chosen_encodings(const std::string& text) {
  std::map<std::string, Config> chosen;
  if (text.ends_with(".yaml") || text.ends_with(".yml") || text.ends_with(".json")) {
    for (const SweepCell& cell : read_sweep(load_sweep_source(text, {})).cells) {
      chosen.emplace(cell.name.encoding, cell.settings.at("encoding"));
    }
    return chosen;
  }
  const std::size_t end = text.rfind(".py");
  Config entry = Config::map({{"type", Config::text("python")}});
  if (text.starts_with('{') || end == std::string::npos) {
    entry = parse_yaml(text, "ENCODING");
  } else {
    entry.set("file", Config::text(text.substr(0, end + 3)));
    entry.set("class", Config::text(text.substr(std::min(end + 4, text.size()))));
  }
  PythonFiles files;
  return {{text, with_python_sources(entry, {}, files)}};
}

int doctor(const Invocation& given) {
  if (given.has("ENCODING") && (given.has("--full") || given.has("--stage"))) {
    throw InputError("an encoding is checked by itself; leave out --full and --stage");
  }
  const std::string device = given.choice("--device", {"auto", "cpu", "cuda"});
  if (given.has("--full") && !given.has("--stage")) {
    std::vector<std::string> options = {"--device", device};
    if (given.has("--small")) {
      options.emplace_back("--small");
    }
    return run_acceptance(options, given.has("--json")) ? kExitDone : kExitFailed;
  }
  if (given.has("--json") && !given.has("--stage")) {
    throw InputError("--json goes with --full");
  }
  std::vector<std::string> names;
  std::ranges::transform(stages(), std::back_inserter(names), &Stage::name);
  const std::string stage = given.has("--stage") ? given.choice("--stage", names) : "";
  const auto world = stage.empty() || stage == "ranks" ? open_world() : single_process();
  world->set_timeout(50);
  std::vector<Finding> findings;
  DoctorContext doctor{.device = device,
                       .resources = share_hosts(*world, 0),
                       .world = *world,
                       .text = demo_corpus(),
                       .report = [&](const Finding& finding) { findings.push_back(finding); }};
  doctor.small = given.has("--small") || !doctor.has_gpu();
  if (!stage.empty()) {
    return run_stage(stage, doctor);
  }
  if (given.has("ENCODING")) {
    read_trust(given);
    for (const std::string& text : given.all("ENCODING")) {
      for (const auto& [name, encoding] : chosen_encodings(text)) {
        check_own_encoding(doctor, name, encoding);
      }
    }
    return print_findings(findings, *world) ? kExitDone : kExitFailed;
  }
  findings = {examine_world(*world),
              {"threads", true,
               fmt::format("{} per rank, which may run on {} CPUs", doctor.resources.threads,
                           usable_cpus())},
              examine_folder(given.text("--out", "results"), *world)};
  if (check_devices(doctor)) {
    check_encodings(doctor);
  }
  return print_findings(findings, *world) ? kExitDone : kExitFailed;
}

}  // namespace

Command doctor_command() {
  return {
      .name = "doctor",
      .summary = "Check this machine or, under mpirun or srun, this allocation",
      .arguments = {{.name = "ENCODING",
                     .help =
                         "Check only these: FILE.py[:CLASS], an entry in braces, or a sweep file's",
                     .repeatable = true},
                    trust_argument(),
                    {"--out", "DIR", "The folder to try writing to (results)"},
                    {"--device", "DEVICE", "auto, cpu or cuda (auto)"},
                    {"--full", "", "The acceptance run: kernels, training, speed and memory"},
                    {"--json", "", "With --full, print a line of JSON per stage"},
                    {"--small", "", "With --full, take a CPU's shapes on a GPU too"},
                    {"--stage", "NAME", "Run one stage of --full; prints JSON per check"}},
      .run = doctor};
}

}  // namespace posweep
