#include "trainer/doctor.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "launch/command.h"
#include "launch/launcher.h"
#include "launch/schedule/cpus.h"
#include "support/csv.h"
#include "support/files.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

Finding examine_world(Communicator& world) {
  const Launch launch = find_launch().value_or(Launch());
  if (launch.size > 1 && world.size() == 1) {
    return {
        "ranks", false,
        fmt::format("the launcher started {} processes, but each is alone in its MPI world; use "
                    "`srun --mpi=pmix`, or the mpirun of the MPI that posweep was built with",
                    launch.size)};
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
  finding.sound = finding.detail.empty();
  if (finding.sound) {
    finding.detail = fmt::format("{} is writable and shared", folder.string());
  }
  return finding;
}

/// Prints each distinct finding once, naming the ranks where not all have it.
bool report(const std::vector<Finding>& own, Communicator& world) {
  std::string text;
  for (const Finding& finding : own) {
    text += csv_line({finding.sound ? "ok" : "FAILED", finding.subject, finding.detail});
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
    table.push_back(finding.second);
    if (ranks.size() < by_rank.size()) {
      table.back().back() += fmt::format(" [rank {}]", join(ranks, ", "));
    }
  }
  if (world.rank() == 0) {
    fmt::print("{}", text_table(table, 3));
  }
  return std::ranges::all_of(table, [](const auto& row) { return row[0] == "ok"; });
}

int doctor(const Invocation& given) {
  const std::vector<std::string> devices = {"auto", "cpu", "cuda"};
  const std::string device =
      Options(Config::map({{"--device", Config::text(given.text("--device", "auto"))}}), "")
          .choice("--device", devices, "");
  const auto world = find_launch() ? mpi_world() : single_process();
  world->set_timeout(50);
  std::vector<Finding> findings = {examine_world(*world)};
  const Resources resources = share_hosts(*world, 0);
  findings.push_back(
      {"threads", true,
       fmt::format("{} a rank, which may run on {} CPUs", resources.threads, usable_cpus())});
  findings.push_back(examine_folder(given.text("--out", "results"), *world));
  const auto choice =
      static_cast<DeviceChoice>(std::ranges::find(devices, device) - devices.begin());
  std::ranges::move(examine_device(choice, given.encodings, resources, *world),
                    std::back_inserter(findings));
  return report(findings, *world) ? kExitDone : kExitFailed;
}

}  // namespace

Command doctor_command() {
  return {
      .name = "doctor",
      .summary = "Check this machine or, under mpirun or srun, this allocation",
      .arguments =
          {{.name = "--out", .value_name = "DIR", .help = "The folder to try writing to (results)"},
           {.name = "--device", .value_name = "DEVICE", .help = "auto, cpu or cuda (auto)"}},
      .run = doctor};
}

}  // namespace posweep
