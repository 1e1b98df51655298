#include "trainer/run/checkpoint_store.h"

#include <utility>

#include "support/progress.h"
#include "support/text.h"
#include "trainer/checkpoint/hdf5_file.h"
#include "trainer/checkpoint/stored_tokenizer.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

/// Rank 0's view of the folder, since another host's may lag.
std::vector<std::string> checkpoint_names(const RunFolder& folder, ProcessGroup group) {
  std::vector<std::string> names;
  group.failures.attempt_on_root([&] {
    if (fs::exists(folder.final_weights_path())) {
      names.push_back(folder.final_weights_path().filename());
    }
    for (const fs::path& path : folder.checkpoints()) {
      names.push_back(path.filename());
    }
  });
  const std::string joined = group.communicator.broadcast(join(names, "/"));
  return joined.empty() ? std::vector<std::string>() : split(joined, '/');
}

}  // namespace

CheckpointStore::CheckpointStore(const RunRequest& request, const Replicas& replicas,
                                 const TrainStep& train_step, ProcessGroup group, RunWriter& writer)
    : request_(request),
      options_(request.spec.checkpoint),
      replicas_(replicas),
      train_step_(train_step),
      group_(group),
      writer_(writer),
      run_id_(run_id(request.spec, request.dataset.fingerprint())) {}

std::optional<Start> CheckpointStore::load_newest(std::int64_t steps) {
  const RunFolder& folder = request_.folder;
  for (const std::string& name : checkpoint_names(folder, group_)) {
    const fs::path path = folder.path() / name;
    CheckpointHeader header;
    std::string damage;
    group_.failures.attempt([&] {
      try {
        header = read_checkpoint_header(path);
        if (header.run_id != run_id_) {
          throw InputError({path.string()}, "this checkpoint is another run's; move it away");
        }
        load_checkpoint(path, replicas_, header.step < steps ? &train_step_ : nullptr);
      } catch (const DamagedFile& error) {
        damage = error.what();
      }
    });
    group_.failures.settle();
    for (const std::string& found : group_.communicator.all_gather(damage)) {
      damage = damage.empty() ? found : damage;
    }
    if (damage.empty()) {
      return Start{header.step, header.execution, path == folder.final_weights_path()};
    }
    writer_.publish([&] {
      const std::string message =
          damage + "; going back to the checkpoint before it, if there is one";
      warn(message);
      folder.log(message);
      fs::rename(path, path.string() + ".damaged");
    });
  }
  return std::nullopt;
}

/// The curve reaches the disk first, so that it never lacks a step that a checkpoint has.
void CheckpointStore::write(const fs::path& path, const RunState& state, const Config& execution,
                            const TrainStep* train_step) {
  const Dataset& dataset = request_.dataset;
  writer_.flush(state, /*now=*/true);
  if (!std::exchange(has_tokenizer_, true) && options_.keep != Keep::none) {
    writer_.publish(
        [&] { store_tokenizer(request_.folder.path(), run_id_, dataset.tokenizer().get()); });
  }
  CheckpointHeader header{state.step,
                          dataset.vocabulary_size(),
                          run_id_,
                          request_.spec.resolved,
                          request_.dataset_entry,
                          execution};
  if (!state.programs.empty()) {
    header.execution.set("programs", Config::text(state.programs));
  }
  save_checkpoint(path, header, replicas_, train_step, group_,
                  [&] { writer_.require_ownership(); });
  since_saving_ = {};
}

void CheckpointStore::save(const RunState& state, const Config& execution) {
  write(request_.folder.checkpoint_path(state.step), state, execution, &train_step_);
}

void CheckpointStore::save_final_weights(const RunState& state, const Config& execution) {
  write(request_.folder.final_weights_path(), state, execution, nullptr);
}

void CheckpointStore::prune(bool ended) {
  if (options_.keep == Keep::all) {
    return;
  }
  const std::size_t kept_at_end = options_.keep == Keep::last ? 1 : 0;
  writer_.publish([&] {
    const std::vector<fs::path> newest_first = request_.folder.checkpoints();
    for (std::size_t i = ended ? kept_at_end : 2; i < newest_first.size(); ++i) {
      fs::remove(newest_first[i]);
    }
  });
}

}  // namespace posweep
