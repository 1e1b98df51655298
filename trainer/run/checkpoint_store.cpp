#include "trainer/run/checkpoint_store.h"

#include <fmt/format.h>

#include <map>
#include <ranges>
#include <utility>

#include "encodings/python/source.h"
#include "support/leftovers.h"
#include "support/numbers.h"
#include "support/progress.h"
#include "support/text.h"
#include "trainer/checkpoint/hdf5_file.h"
#include "trainer/checkpoint/stored_tokenizer.h"
#include "trainer/optim/schedule.h"

namespace posweep {
namespace fs = std::filesystem;

CheckpointStore::CheckpointStore(const RunRequest& request, const Replicas& replicas,
                                 const TrainStep& train_step, ProcessGroup group, RunWriter& writer)
    : request_(request),
      options_(request.spec.checkpoint),
      replicas_(replicas),
      train_step_(train_step),
      group_(group),
      writer_(writer),
      run_id_(run_id(request.spec, request.dataset.fingerprint())) {}

std::optional<Start> CheckpointStore::load_first(const std::function<std::vector<fs::path>()>& list,
                                                 const std::string& id, std::int64_t steps) {
  const RunFolder& folder = request_.folder;
  std::vector<std::string> found_on_root;  // another host's view may lag
  group_.failures.attempt_on_root([&] {
    for (const fs::path& path : list()) {
      found_on_root.push_back(path.lexically_relative(folder.path()));
    }
  });
  const std::string joined = group_.communicator.broadcast(join(found_on_root, "\n"));
  for (const std::string& name : joined.empty() ? found_on_root : split(joined, '\n')) {
    const fs::path path = (folder.path() / name).lexically_normal();
    CheckpointHeader header;
    std::string damage;
    group_.failures.attempt([&] {
      try {
        header = read_checkpoint_header(path);
        if (header.run_id != id) {
          throw InputError({path.string()}, "this checkpoint is another run's; move it away");
        }
        if (const PythonFiles code = python_sources(request_.spec.encoding);
            !code.empty() && code == python_sources(header.config)) {
          read_run_spec(header.config);  // This compares the code's fingerprint, also a trunk's.
        }
        load_checkpoint(path, replicas_, header.step < steps ? &train_step_ : nullptr);
      } catch (const DamagedFile& error) {
        damage = error.what();
      }
    });
    group_.failures.throw_if_any_failed();
    for (const std::string& found : group_.communicator.all_gather(damage)) {
      damage = damage.empty() ? found : damage;
    }
    if (damage.empty()) {
      return Start{header.step, header.execution, name == folder.final_weights_path().filename(),
                   path};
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

std::optional<Start> CheckpointStore::load_newest(std::int64_t steps) {
  const auto list = [&folder = request_.folder] {
    std::vector<fs::path> paths = folder.checkpoints();
    if (fs::exists(folder.final_weights_path())) {
      paths.insert(paths.begin(), folder.final_weights_path());
    }
    return paths;
  };
  return load_first(list, run_id_, steps);
}

fs::path CheckpointStore::trunk_folder(std::int64_t steps) const {
  return request_.trunks.empty() || request_.spec.train.decay != Decay::wsd
             ? fs::path()
             : request_.trunks / trunk_id(request_.spec, steps, request_.dataset.fingerprint());
}

std::optional<Start> CheckpointStore::load_shared(std::int64_t steps, RunState& state) {
  const bool copies = request_.spec.copies_parent;
  const fs::path trunk = trunk_folder(steps);
  if (trunk.empty() && !copies) {
    return std::nullopt;
  }
  const auto list = [&] {
    const std::int64_t last = std::min(decay_start(request_.spec.train, steps), steps - 1);
    std::map<std::int64_t, fs::path, std::greater<>> by_step;
    std::error_code absent;
    for (const fs::directory_entry& point : fs::directory_iterator(trunk, absent)) {
      const std::int64_t step = parse_integer(point.path().filename().string()).value_or(steps);
      if (const fs::path path = RunFolder(point).checkpoint_path(step);
          step <= last && fs::exists(path)) {
        by_step[step] = path;
      }
    }
    const auto paths = std::views::values(by_step);
    return std::vector(paths.begin(), paths.end());
  };
  const auto of_parent = [&] {
    const RunFolder parent(request_.parent);
    return std::vector<fs::path>(parent.has_weights() ? 1 : 0, parent.final_weights_path());
  };
  auto start = copies ? load_first(of_parent, request_.spec.parent_id, steps)
                      : load_first(list, trunk.filename(), steps);
  if (copies && !start) {
    throw AgreedFailure(
        fmt::format("the run that it evaluates has no weights; delete {} to train that anew",
                    request_.parent.string()));
  }
  if (start) {
    writer_.publish([&, point = RunFolder(start->file.parent_path())] {
      request_.folder.write_curve(point.curve());
      state.curve_key = point.state().curve_key;
    });
    state.curve_key = group_.communicator.broadcast(state.curve_key);
    state.trunk_steps = start->step;
    writer_.log("its first steps are those of " + start->file.string());
  }
  return start;
}

void CheckpointStore::extend_trunk(const RunState& state, const Config& execution) {
  if (state.step != decay_start(request_.spec.train, state.steps)) {
    return;
  }
  if (const fs::path trunk = trunk_folder(state.steps); !trunk.empty()) {
    const RunFolder point(trunk / std::to_string(state.step));
    writer_.flush(state, /*now=*/true);
    writer_.publish([&] {
      fs::create_directories(point.path());
      remove_leftovers(point.path());
      point.write_curve(request_.folder.curve());
      point.write_state(state);
    });
    write(point.checkpoint_path(state.step), trunk.filename(), state, execution, &train_step_);
  }
}

/// The curve reaches the disk first, so that it never lacks a step that a checkpoint has.
void CheckpointStore::write(const fs::path& path, const std::string& id, const RunState& state,
                            const Config& execution, const TrainStep* train_step) {
  const Dataset& dataset = request_.dataset;
  writer_.flush(state, /*now=*/true);
  if (!std::exchange(has_tokenizer_, true) && options_.keep != Keep::none) {
    writer_.publish(
        [&] { store_tokenizer(request_.folder.path(), run_id_, dataset.tokenizer().get()); });
  }
  const CheckpointHeader header{
      state.step, dataset.vocabulary_size(), id, request_.spec.resolved, request_.dataset_entry,
      execution};
  save_checkpoint(path, header, replicas_, train_step, group_,
                  [&] { writer_.require_ownership(); });
}

void CheckpointStore::save(const RunState& state, const Config& execution) {
  write(request_.folder.checkpoint_path(state.step), run_id_, state, execution, &train_step_);
  since_saving_ = {};
}

void CheckpointStore::save_final_weights(const RunState& state, const Config& execution) {
  write(request_.folder.final_weights_path(), run_id_, state, execution, nullptr);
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
