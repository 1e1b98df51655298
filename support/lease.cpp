#include "support/lease.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <system_error>

#include "support/files.h"
#include "support/numbers.h"
#include "support/process.h"
#include "support/progress.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

/// A lease is written just after it is created. One still unreadable after this lost its writer.
constexpr double kUnwrittenLifetime = 10;
constexpr double kLongestRenewalGap = 2;

/// What a lease's file holds.
struct LeaseRecord {
  Claimant holder;
  LeaseTerms terms{.lifetime = kUnwrittenLifetime, .ranks = 0};
  std::int64_t step = 0;
};

fs::path lease_file(const fs::path& leases, std::int64_t number, std::string_view suffix = {}) {
  return leases / fmt::format("{}{}", number, suffix);
}

/// The start of a lease's file. It has a fixed width, so that a renewal can write over it.
std::string opening(std::int64_t step) { return fmt::format("{{\"step\": {:<12},", step); }

std::string record_text(const LeaseRecord& record) {
  const Claimant& holder = record.holder;
  const Config stored = Config::map({{"job", Config::text(holder.job)},
                                     {"host", Config::text(holder.host)},
                                     {"pid_space", Config::text(holder.pid_space)},
                                     {"pid", Config::integer(holder.pid)},
                                     {"started", Config::text(holder.started)},
                                     {"slurm_job", Config::text(holder.slurm_job)},
                                     {"restarts", Config::integer(holder.restarts)},
                                     {"ranks", Config::integer(record.terms.ranks)},
                                     {"lifetime", Config::number(record.terms.lifetime)},
                                     {"checkpoint", Config::text(record.terms.checkpoint)}});
  return opening(record.step) + stored.json().substr(1);
}

LeaseRecord read_record(const fs::path& file) {
  try {
    const Config stored = parse_yaml(read_file(file), file.string());
    const auto text = [&](const char* key) { return stored.at(key).as_text(key); };
    const auto integer = [&](const char* key) { return stored.at(key).as_integer(key); };
    return {.holder = {text("job"), text("host"), text("pid_space"), integer("pid"),
                       text("started"), text("slurm_job"), integer("restarts")},
            .terms = {stored.at("lifetime").as_number("lifetime"), integer("ranks"),
                      text("checkpoint")},
            .step = integer("step")};
  } catch (const InputError&) {
    return {};
  }
}

std::string kernel_text(const std::string& file) {
  try {
    return std::string(trim(read_file(file)));
  } catch (const std::system_error&) {
    return {};
  }
}

/// Empty where the process has ended, even if nobody has collected it yet.
std::string start_time_of(std::int64_t pid) {
  constexpr std::size_t kStartTimeField = 19;  // counted from the state; see proc(5)
  const std::string stat = kernel_text(fmt::format("/proc/{}/stat", pid));
  const auto fields = split(trim(stat.substr(stat.rfind(')') + 1)), ' ');
  return fields.size() <= kStartTimeField || fields[0] == "Z" ? "" : fields[kStartTimeField];
}

bool process_has_ended(const Claimant& holder) {
  // /proc may hide another user's process, which a signal of 0 still finds.
  if (::kill(static_cast<pid_t>(holder.pid), 0) != 0 && errno == EPERM) {
    return false;
  }
  return start_time_of(holder.pid) != holder.started;
}

double modified_at(const fs::path& path) {
  // Opening makes a network file system ask its server rather than its cache.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat facts{};
  const bool found = descriptor >= 0 && ::fstat(descriptor, &facts) == 0;
  const int cause = errno;
  if (descriptor >= 0) {
    ::close(descriptor);
  }
  if (!found) {
    throw std::system_error(cause, std::generic_category(), "cannot read " + path.string());
  }
  return static_cast<double>(facts.st_mtim.tv_sec) +
         (1e-9 * static_cast<double>(facts.st_mtim.tv_nsec));
}

/// The hosts' clocks may disagree, so a lease's age is read off the one clock that stamped it.
double file_system_time(const fs::path& folder) {
  return ::utimensat(AT_FDCWD, folder.c_str(), nullptr, 0) == 0
             ? modified_at(folder)
             : static_cast<double>(std::time(nullptr));
}

/// Whether this process has seen the lease's time advance in the last `seconds`. That holds under
/// any clocks: Lustre stamps a file by its writer's, so there a live lease may look old.
bool was_seen_renewed(const fs::path& file, double renewed, double seconds) {
  struct Observation {
    double renewed;
    std::optional<Stopwatch> since_change;
  };
  static std::mutex mutex;
  static std::map<fs::path, Observation> observations;
  const std::scoped_lock lock(mutex);
  Observation& last = observations.try_emplace(file, renewed).first->second;
  if (renewed > last.renewed) {
    last = {renewed, Stopwatch()};
  }
  return last.since_change && last.since_change->seconds() < seconds;
}

double renewal_gap(double lifetime) { return std::min(kLongestRenewalGap, lifetime / 8); }

bool is_known_dead(const Claimant& holder, const Claimant& asker) {
  if (!holder.slurm_job.empty() && holder.slurm_job == asker.slurm_job &&
      holder.restarts < asker.restarts) {
    return true;
  }
  return !holder.pid_space.empty() && holder.pid_space == asker.pid_space &&
         holder.host == asker.host && process_has_ended(holder);
}

/// Counts the leases, from the newest back, that began at `checkpoint` and were never released.
int count_crashes(const fs::path& leases, std::int64_t newest, const std::set<fs::path>& files,
                  const std::string& checkpoint) {
  int crashes = 0;
  for (std::int64_t number = newest; files.contains(lease_file(leases, number)) &&
                                     !files.contains(lease_file(leases, number, ".released"));
       --number) {
    const LeaseRecord record = read_record(lease_file(leases, number));
    if (record.terms.checkpoint != checkpoint) {
      break;
    }
    // When one rank crashes, the launcher signals all the others: only its own run is to blame.
    bool all_signalled = true;
    for (int rank = 0; rank < record.terms.ranks; ++rank) {
      all_signalled = all_signalled && files.contains(signal_note_in(leases, number, rank));
    }
    crashes += all_signalled ? 0 : 1;
  }
  return crashes;
}

}  // namespace

Claimant this_process(const std::string& job) {
  std::error_code unknown;
  const std::string boot = kernel_text("/proc/sys/kernel/random/boot_id");
  const std::string space = fs::read_symlink("/proc/self/ns/pid", unknown).string();
  const std::string started = start_time_of(::getpid());
  const std::string slurm_job = variable("SLURM_JOB_ID");
  return {.job = job,
          .host = host_name(),
          .pid_space = started.empty() ? "" : boot + " " + space,
          .pid = ::getpid(),
          .started = started,
          .slurm_job = slurm_job.empty() ? "" : variable("SLURM_CLUSTER_NAME") + " " + slurm_job,
          .restarts = parse_integer(variable("SLURM_RESTART_COUNT")).value_or(0)};
}

fs::path signal_note_in(const fs::path& leases, std::int64_t number, int rank) {
  return lease_file(leases, number, fmt::format(".signalled-{}", rank));
}

void mark_released(const fs::path& leases, std::int64_t number) {
  append_to_file(lease_file(leases, number, ".released"), "");
}

LeaseView newest_lease(const fs::path& leases, const Claimant& asker,
                       const std::function<std::string()>& newest_checkpoint) {
  LeaseView view;
  std::set<fs::path> files;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(leases, absent)) {
    files.insert(entry.path());
    view.number =
        std::max(view.number, parse_integer(entry.path().filename().string()).value_or(0));
  }
  if (view.number == 0) {
    return view;
  }
  const fs::path file = lease_file(leases, view.number);
  const LeaseRecord record = read_record(file);
  view.holder = record.holder;
  view.ranks = record.terms.ranks;
  view.step = record.step;
  view.released = files.contains(lease_file(leases, view.number, ".released"));
  view.handed_back = view.released && fs::exists(lease_file(leases, view.number, ".handed-back"));
  if (!view.released) {
    view.renewed = modified_at(file);
    if (!is_known_dead(record.holder, asker)) {
      view.held = was_seen_renewed(file, view.renewed, record.terms.lifetime) ||
                  file_system_time(leases) - view.renewed < record.terms.lifetime;
      view.silent = !view.held;
    }
    if (!view.held && newest_checkpoint) {
      view.crashes = count_crashes(leases, view.number, files, newest_checkpoint());
    }
  }
  return view;
}

std::unique_ptr<Lease> Lease::claim(const fs::path& leases, const LeaseView& seen,
                                    const Claimant& claimant, const LeaseTerms& terms) {
  if (seen.silent) {
    // The holder's clock may merely be behind, so it gets the time for three more renewals.
    const fs::path old = lease_file(leases, seen.number);
    sleep_seconds(3 * renewal_gap(read_record(old).terms.lifetime));
    if (modified_at(old) != seen.renewed) {
      return nullptr;
    }
  }
  const fs::path file = lease_file(leases, seen.number + 1);
  fs::create_directories(leases);
  const std::string text = record_text({claimant, terms});
  const int descriptor = ::open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0 && errno == EEXIST) {
    return nullptr;
  }
  if (descriptor < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot create " + file.string());
  }
  ::close(descriptor);
  append_to_file(file, text);
  return std::make_unique<Lease>(leases, seen.number + 1, terms.lifetime);
}

Lease::Lease(fs::path leases, std::int64_t number, double lifetime)
    : leases_(std::move(leases)),
      number_(number),
      renewal_(renewal_gap(lifetime), [this] { renew(); }) {}

bool Lease::still_owned() const {
  // NFS remembers that a name is absent until its folder is opened. Its errors often pass.
  for (int attempt = 0; attempt < 4; ++attempt) {
    try {
      modified_at(leases_);
      return !fs::exists(lease_file(leases_, number_ + 1)) &&
             fs::exists(lease_file(leases_, number_));
    } catch (const std::system_error& error) {
      if (error.code() == std::errc::no_such_file_or_directory) {
        break;
      }
      sleep_seconds(1 << attempt);
    }
  }
  return false;
}

void Lease::renew() const {
  if (still_owned()) {
    overwrite_start(lease_file(leases_, number_), opening(step_));
  }
}

void Lease::release() const {
  if (still_owned()) {
    mark_released(leases_, number_);
  }
}

void Lease::hand_back() const {
  if (still_owned()) {
    append_to_file(lease_file(leases_, number_, ".handed-back"), "");
    release();
  }
}

}  // namespace posweep
