#include "trainer/device/kernel_trials.h"

#include <ATen/ops/ones.h>
#include <fmt/format.h>
#include <torch/version.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "support/errors.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/process.h"
#include "support/text.h"
#include "trainer/kernels/trials.h"

namespace posweep {
namespace {

namespace fs = std::filesystem;

// A verdict is one line, which starts with one of these.
constexpr std::string_view kPassed = "passed";
constexpr std::string_view kFailed = "failed: ";
constexpr std::string_view kUntried = "not tried: ";  // which says nothing of the kernel

/// The child process prints this line once it has opened the GPU.
constexpr std::string_view kStarted = "trying the case on the card";
constexpr double kMaxSeconds = 600;
/// This path leads to the running file even after a new build has replaced it.
constexpr const char* kProgram = "/proc/self/exe";

bool has_trial_command = false;

std::string verdict_on(const KernelCase& tried, at::Device device, DeviceKernels offered) {
  // Other operations use their reference kernels, so that only this one can be at fault.
  bool reached = false;
  offered.trusts = [&](const KernelCase& asked) {
    reached = reached || asked.text() == tried.text();
    return asked.operation() == tried.operation();
  };
  std::string fault;
  try {
    fault = try_case(tried, device, offered).fault;
  } catch (const c10::OutOfMemoryError&) {
    return fmt::format("{}the card has no memory left for the trial", kUntried);
  } catch (const c10::Error& error) {
    fault = split(error.what_without_backtrace(), '\n').front();
  }
  if (fault.empty() && !reached) {
    return fmt::format("{}the trial did not reach this kernel", kUntried);
  }
  return fault.empty() ? std::string(kPassed) : std::string(kFailed) + fault;
}

/// Runs the trial in a child process. Returns nullopt if the child could not open the GPU, as in
/// CUDA's exclusive mode.
std::optional<std::string> verdict_of_child(const KernelCase& tried, int local_rank) {
  ChildProcess child({kProgram, "trial", tried.text(), "--card", std::to_string(local_rank)},
                     {.with_stderr = true, .seconds = kMaxSeconds});
  const std::vector<std::string> lines = split(child.read_all(), '\n');
  const std::string failure = child.failure();
  const auto started = std::ranges::find(lines, kStarted);
  if (started == lines.end()) {
    return std::nullopt;
  }
  const auto verdict = std::find_if(started, lines.end(), [](const std::string& line) {
    return line == kPassed || line.starts_with(kFailed) || line.starts_with(kUntried);
  });
  return verdict != lines.end() ? *verdict
                                : std::string(child.crashed() ? kFailed : kUntried) + failure;
}

std::string stored_verdict(const fs::path& file) {
  std::error_code absent;
  const std::string line = fs::exists(file, absent) ? split(read_file(file), '\n').front() : "";
  return line == kPassed || line.starts_with(kFailed) ? line : "";
}

}  // namespace

KernelTrials::KernelTrials(const Device& device)
    : device_(device.aten()),
      offered_(device.kernels()),
      local_rank_(std::max<int>(device_.index(), 0)),
      card_(fmt::format("the {} of {}", device.name(), host_name())) {
  static const std::string build = sha256_of_file(kProgram);
  key_ = fmt::format("{} {}\n{}\nLibTorch {}, build {}", device.name(), card_of(local_rank_).uuid,
                     device.software(), TORCH_VERSION, build);
}

bool KernelTrials::passes(const KernelCase& wanted) {
  const std::scoped_lock lock(mutex_);
  auto found = causes_.find(wanted.text());
  if (found == causes_.end()) {
    const Stopwatch watch;
    const std::string verdict = look_up_or_try(wanted);
    found = causes_.emplace(wanted.text(), verdict == kPassed ? "" : verdict).first;
    seconds_ += watch.seconds();
  }
  return found->second.empty();
}

std::string KernelTrials::look_up_or_try(const KernelCase& wanted) const {
  const std::string subject = wanted.text() + "\n" + key_ + "\n";
  const fs::path file = cache_folder() / "kernel-trials" / (sha256(subject).substr(0, 20) + ".txt");
  // A process decides once, so its runs all take the same kernels even if nothing can be stored.
  static std::map<std::string, std::string> decided;
  if (const auto found = decided.find(subject); found != decided.end()) {
    return found->second;
  }
  std::string verdict = stored_verdict(file);
  if (verdict.empty()) {
    const auto reply = has_trial_command ? verdict_of_child(wanted, local_rank_) : std::nullopt;
    verdict = reply ? *reply : verdict_on(wanted, device_, offered_);
    try {
      fs::create_directories(file.parent_path());
      write_file(file, verdict + "\n" + subject);
    } catch (const std::system_error& error) {
      warn(fmt::format("the next job will try its kernels again: {}", error.what()));
    }
  }
  if (verdict != kPassed) {
    warn(
        fmt::format("on {}, \"{}\" takes a slower kernel ({}); please report this with the file {}",
                    card_, wanted.text(), verdict, file.string()));
  }
  return decided[subject] = verdict;
}

std::map<std::string, std::string> KernelTrials::faults() const {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, std::string> refused = causes_;
  std::erase_if(refused, [](const auto& entry) { return entry.second.empty(); });
  return refused;
}

double KernelTrials::seconds() const {
  const std::scoped_lock lock(mutex_);
  return seconds_;
}

void make_trials_in_child_processes() { has_trial_command = true; }

bool serve_trial(const std::string& text, int local_rank) {
  const KernelCase tried(text);
  // Under MPS, a crash here would also end the other processes on the card.
  ::setenv("CUDA_MPS_PIPE_DIRECTORY", "", /*overwrite=*/1);
  const auto device =
      open_device({.choice = DeviceChoice::cuda, .deterministic = tried.has("deterministic")},
                  {.local_rank = local_rank});
  at::ones({1}, device->aten()).cpu();
  fmt::print("{}\n", kStarted);
  static_cast<void>(std::fflush(stdout));
  const std::string verdict = verdict_on(tried, device->aten(), device->kernels());
  fmt::print("{}\n", verdict);
  static_cast<void>(std::fflush(stdout));
  return verdict == kPassed;
}

}  // namespace posweep
