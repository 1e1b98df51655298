#include "datasets/prepare/once.h"

#include <system_error>

#include "support/errors.h"
#include "support/files.h"
#include "support/lease.h"
#include "support/progress.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr const char* kUnfinishedMark = ".partial@";
constexpr double kLeaseSeconds = 90;
constexpr double kPollSeconds = 0.1;

/// Returns this lease's work folder, with any unfinished work in it. That work is renamed, so that
/// an earlier holder which was only suspended finds its paths gone and cannot publish.
fs::path take_over_work(const fs::path& folder, const Lease& lease) {
  const std::string prefix = folder.filename().string() + kUnfinishedMark;
  fs::path work = folder.parent_path() / (prefix + std::to_string(lease.number()));
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.parent_path())) {
    if (entry.path().filename().native().starts_with(prefix)) {
      fs::rename(entry.path(), work);
      return work;
    }
  }
  fs::create_directory(work);
  return work;
}

void fill_and_publish(const fs::path& folder, const fs::path& work,
                      const std::function<void(const fs::path&)>& fill) {
  try {
    fill(work);
  } catch (const InputError&) {
    fs::remove_all(work);
    throw;
  } catch (...) {
    // The folder stays for the next try, unless it is empty.
    std::error_code not_empty;
    fs::remove(work, not_empty);
    throw;
  }
  sync_to_disk(work);
  fs::rename(work, folder);
  sync_to_disk(folder.parent_path());
}

/// Returns null while another process holds the lease.
std::unique_ptr<Lease> try_to_claim(const fs::path& folder) {
  const fs::path leases = cache_folder() / "leases" / folder.filename();
  const Claimant self = this_process();
  const LeaseView seen = newest_lease(leases, self);
  return seen.held ? nullptr : Lease::claim(leases, seen, self, {.lifetime = kLeaseSeconds});
}

}  // namespace

void produce_once(const fs::path& folder, const std::function<void(const fs::path&)>& fill) {
  Progress waiting("waiting for another process to finish " + folder.string());
  for (; !fs::exists(folder); sleep_seconds(kPollSeconds)) {
    if (const std::unique_ptr<Lease> lease = try_to_claim(folder)) {
      try {
        // The last holder may have finished since the check above. NFS remembers that a name is
        // absent until its parent is opened, which syncing does.
        fs::create_directories(folder.parent_path());
        sync_to_disk(folder.parent_path());
        if (!fs::exists(folder)) {
          fill_and_publish(folder, take_over_work(folder, *lease), fill);
        }
      } catch (...) {
        lease->release();  // Other hosts then need not wait for it to expire.
        throw;
      }
      lease->release();
      return;
    }
    waiting.update(0, 0);
  }
}

bool is_unfinished(const fs::path& folder) {
  return folder.filename().native().find(kUnfinishedMark) != std::string::npos;
}

std::int64_t folder_bytes(const fs::path& folder) {
  std::int64_t total = 0;
  std::error_code gone;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, gone)) {
    const auto size = static_cast<std::int64_t>(entry.file_size(gone));
    total += gone ? 0 : size;
  }
  return total;
}

}  // namespace posweep
