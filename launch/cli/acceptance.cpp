#include "launch/cli/acceptance.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "dist/world.h"
#include "support/files.h"
#include "support/periodic.h"
#include "support/process.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

using Words = std::vector<std::string>;

/// Beside the program, as the extra [mpi] is, or on PATH. Empty if neither.
std::string find_tool(const std::string& name) {
  for (const std::string& folder :
       split(this_program().parent_path().string() + ":" + variable("PATH"), ':')) {
    if (fs::path tool = fs::path(folder) / name;
        !folder.empty() && ::access(tool.c_str(), X_OK) == 0) {
      return tool;
    }
  }
  return "";
}

Words stage_command(Words prefix, const std::string& stage, const Words& options) {
  prefix.insert(prefix.end(), {this_program(), "doctor", "--stage", stage});
  prefix.insert(prefix.end(), options.begin(), options.end());
  return prefix;
}

/// What a stage's process reports. If it fails without saying why, its last words are a finding.
std::vector<Finding> findings_of(const Words& command, double seconds) {
  ChildProcess child(command, {.with_stderr = true, .seconds = seconds});
  std::vector<Finding> findings;
  Words others;
  for (std::optional<std::string> next; (next = child.read_line());) {
    const std::string& line = *next;
    if (line.starts_with("{\"check\":") && line.ends_with('}')) {
      const Config told = parse_yaml(line, "a stage's output");
      findings.push_back({told.at("check").scalar(), told.at("ok").as_flag("ok"),
                          told.at("detail").scalar(), told.at("skipped").as_flag("skipped"),
                          told.at("figures")});
      // A run that is cut off has still shown all that it found.
      say(fmt::format("  {}{}: {}", findings.back().passed ? "" : "FAILED ",
                      findings.back().subject, findings.back().detail));
    } else if (!trim(line).empty()) {
      others.push_back(line.substr(0, 200));
    }
  }
  const std::string failure = child.failure();
  if (!failure.empty() &&
      (!failure.starts_with("it exited") || std::ranges::all_of(findings, &Finding::passed))) {
    others.erase(others.begin(), others.end() - std::min<std::ptrdiff_t>(3, std::ssize(others)));
    others.insert(others.begin(), failure);
    findings.push_back({"its process", false, join(others, " | ")});
  }
  return findings;
}

void check_under_sanitizer(const DoctorContext& doctor) {
  const std::string tool = find_tool("compute-sanitizer");
  if (tool.empty() || !doctor.has_gpu()) {
    doctor.report({"memcheck", true, "it needs a GPU, and compute-sanitizer on PATH", true});
    return;
  }
  // Or a write beyond one tensor would land in the allocator's block, unseen.
  ::setenv("PYTORCH_NO_CUDA_MEMORY_CACHING", "1", /*overwrite=*/1);
  // Libraries make CUDA calls that are meant to fail.
  ChildProcess child(stage_command({tool, "--report-api-errors", "no"}, "kernels",
                                   {"--device", "cuda", "--small"}),
                     {.with_stderr = true});
  const Words lines = split(trim(child.read_all()), '\n');
  const auto holds = [&](std::string_view words) {
    return std::ranges::find_if(
        lines, [&](const std::string& line) { return line.find(words) != std::string::npos; });
  };
  if (const auto refusal = holds("not supported"); refusal != lines.end()) {
    doctor.report({"memcheck", true, *refusal, true});
    return;
  }
  const bool clean = holds("ERROR SUMMARY: 0 errors") != lines.end() && child.failure().empty();
  const auto first = holds("========= Invalid");
  doctor.report({"memcheck", clean,
                 clean ? "compute-sanitizer finds no error in the kernels' small cases"
                       : (first == lines.end() ? lines.back() : *first)});
}

void check_sweep(const DoctorContext& doctor) {
  const TemporaryFolder folder;
  ::setenv("POSWEEP_CACHE", (folder.path() / "cache").c_str(), /*overwrite=*/1);
  Words command = {this_program(), "demo", "--out", folder.path(), "--expect-ranks", "1"};
  for (const std::string& setting :
       Words{"device=" + doctor.device, "sizes=[100k]", "encodings=[alibi, rope]", "seeds=[1, 2]",
             "train.steps=30", "train.lr=5e-3", "eval.every=10", "eval.max_tokens=8192"}) {
    command.insert(command.end(), {"--set", setting});
  }
  std::vector<Finding> findings = findings_of(command, 0);
  if (findings.empty()) {
    const bool drawn = fs::exists(folder.path() / "figures" / "perplexity_by_tokens.pdf");
    findings = {
        {"four runs", fs::exists(folder.path() / "verdicts.csv"), "trained and reported"},
        {"figures", drawn,
         drawn ? "drawn as SVG and PDF" : "none; does POSWEEP_PYTHON have matplotlib and Jinja2?"}};
  }
  std::ranges::for_each(findings, doctor.report);
}

Config to_config(const Finding& finding) {
  return Config::map({{"check", Config::text(finding.subject)},
                      {"detail", Config::text(finding.detail)},
                      {"figures", finding.figures},
                      {"ok", Config::flag(finding.passed)},
                      {"skipped", Config::flag(finding.skipped)}});
}

/// Under a launcher each rank's child takes its place in the MPI world. Otherwise we start two.
std::vector<Finding> run_ranks(const Stage& stage, const Words& options) {
  if (find_launch().value_or(Launch()).size != 1) {
    return findings_of(stage_command({}, stage.name, options), stage.seconds);
  }
  const std::string mpirun = find_launch() ? "" : find_tool("mpirun");
  if (mpirun.empty()) {
    return {{"two ranks", true, "start this under mpirun, or install posweep[mpi]", true}};
  }
  // Open MPI's settings, as variables so that another MPI ignores them: one host, as any user.
  for (const auto& [name, value] : {std::pair{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                                    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                                    {"OMPI_MCA_btl", "self,sm"},
                                    {"PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"}}) {
    ::setenv(name, value, /*overwrite=*/0);
  }
  return findings_of(stage_command({mpirun, "-n", "2", "--bind-to", "none"}, stage.name, options),
                     stage.seconds);
}

}  // namespace

const std::vector<Stage>& stages() {
  // `ranks` is first, since a launcher's other ranks cannot wait long for rank 0 to join them.
  static const std::vector<Stage> all = {{"ranks", 180,
                                          [](const DoctorContext& doctor) {
                                            if (check_devices(doctor)) {
                                              check_ranks(doctor);
                                            }
                                          }},
                                         {"machine", 90,
                                          [](const DoctorContext& doctor) {
                                            if (check_devices(doctor)) {
                                              check_rates(doctor);
                                            }
                                          }},
                                         {"kernels", 180, check_kernels},
                                         {"sanitizer", 180, check_under_sanitizer},
                                         {"encodings", 240,
                                          [](const DoctorContext& doctor) {
                                            check_encodings(doctor);
                                            check_model_options(doctor);
                                          }},
                                         {"training", 240, check_training},
                                         {"speed", 480, check_speed},
                                         {"sweep", 120, check_sweep},
                                         {"pytorch", 900, check_against_pytorch}};
  return all;
}

std::string finding_line(const Finding& finding) { return to_config(finding).canonical() + "\n"; }

bool run_acceptance(const Words& options, bool json) {
  std::vector<Words> table;
  bool all_passed = true;
  const Stopwatch total;
  for (const Stage& stage : stages()) {
    const Stopwatch watch;
    const std::vector<Finding> findings =
        stage.name == "ranks" ? run_ranks(stage, options)
                              : findings_of(stage_command({}, stage.name, options), stage.seconds);
    if (find_launch().value_or(Launch()).rank > 0) {
      // A launcher ends the job when a rank leaves MPI without a goodbye, so give rank 0 its time.
      for (const Stage& other : findings.empty() ? std::vector<Stage>() : stages()) {
        sleep_seconds(other.seconds);
      }
      return true;
    }
    const bool passed = std::ranges::all_of(findings, &Finding::passed);
    all_passed = all_passed && passed;
    std::vector<Config> checks;
    for (const Finding& finding : findings) {
      checks.push_back(to_config(finding));
      const char* outcome = finding.skipped ? "skipped" : "ok";
      table.push_back(
          {finding.passed ? outcome : "FAILED", stage.name, finding.subject, finding.detail});
    }
    if (json) {
      fmt::print("{}\n", Config::map({{"stage", Config::text(stage.name)},
                                      {"ok", Config::flag(passed)},
                                      {"seconds", Config::number(watch.seconds())},
                                      {"checks", Config::list(checks)}})
                             .canonical());
      static_cast<void>(std::fflush(stdout));
    }
    say(fmt::format("{}: {} in {}", stage.name, passed ? "ok" : "FAILED",
                    human_duration(watch.seconds())));
  }
  fmt::print(json ? stderr : stdout, "{}{} in {}\n", text_table(table, 4),
             all_passed ? "Every stage passed" : "Some stages FAILED",
             human_duration(total.seconds()));
  return all_passed;
}

}  // namespace posweep
