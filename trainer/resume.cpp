#include "trainer/resume.h"

#include <fmt/format.h>

#include "support/progress.h"
#include "support/text.h"
#include "trainer/hdf5_file.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

/// Rank 0's view of the folder, since another host's may lag.
std::vector<std::string> checkpoint_names(const RunFolder& folder, Team team) {
  std::vector<std::string> names;
  team.agreement.attempt_on_root([&] {
    if (fs::exists(folder.final_weights_path())) {
      names.push_back(folder.final_weights_path().filename());
    }
    for (const fs::path& path : folder.checkpoints()) {
      names.push_back(path.filename());
    }
  });
  const std::string joined = team.group.broadcast(join(names, "/"));
  return joined.empty() ? std::vector<std::string>() : split(joined, '/');
}

}  // namespace

std::optional<CheckpointHeader> resume(
    const RunFolder& folder, const std::string& run_id, Team team, Journal& journal,
    const std::function<void(const fs::path&, const CheckpointHeader&)>& load) {
  for (const std::string& name : checkpoint_names(folder, team)) {
    const fs::path path = folder.path() / name;
    CheckpointHeader header;
    std::string damage;
    team.agreement.attempt([&] {
      try {
        header = read_checkpoint_header(path);
        if (header.run_id != run_id) {
          throw InputError({path.string()}, "this checkpoint is another run's; move it away");
        }
        load(path, header);
      } catch (const DamagedFile& error) {
        damage = error.what();
      }
    });
    team.agreement.settle();
    for (const std::string& found : team.group.all_gather(damage)) {
      damage = damage.empty() ? found : damage;
    }
    if (damage.empty()) {
      return header;
    }
    journal.publish([&] {
      const std::string message =
          damage + "; going back to the checkpoint before it, if there is one";
      warn(message);
      folder.log(message);
      fs::rename(path, path.string() + ".damaged");
    });
  }
  return std::nullopt;
}

std::string describe_changes(const Config& before, const Config& after) {
  std::vector<std::string> changes;
  for (const auto& [key, value] : after.entries()) {
    const Config* old = before.find(key);
    if (old != nullptr && old->scalar() != value.scalar()) {
      changes.push_back(fmt::format("{} {} -> {}", key, old->scalar(), value.scalar()));
    }
  }
  return join(changes, ", ");
}

}  // namespace posweep
