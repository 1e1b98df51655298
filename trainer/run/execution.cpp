#include "trainer/run/execution.h"

#include <fmt/format.h>
#include <torch/version.h>

#include <algorithm>
#include <utility>

#include "support/text.h"
#include "trainer/device/kernel_trials.h"

namespace posweep {

ExecutionRecord::ExecutionRecord(const Config& earlier, const Device& device, int threads,
                                 Replicas& replicas, const TrainStep& train_step,
                                 ProcessGroup group)
    : device_(device),
      replicas_(replicas),
      train_step_(train_step),
      group_(group),
      planned_micro_batch_(replicas.plan().micro_batch) {
  if (const Config* planned = earlier.find("planned_micro_batch");
      planned != nullptr && planned->as_integer("") == planned_micro_batch_) {
    replicas.set_micro_batch(earlier.at("micro_batch").as_integer("micro_batch"));
  }
  const WorkPlan& plan = replicas.plan();
  record_ = Config::map({{"posweep", Config::text(POSWEEP_VERSION)},
                         {"libtorch", Config::text(TORCH_VERSION)},
                         {"processor", Config::text(device.name())},
                         {"kernels", Config::text(kKernelChoices.at(
                                         static_cast<std::size_t>(replicas.spec().train.kernels)))},
                         {"ranks", Config::integer(group.size())},
                         {"collectives", Config::text(group.collectives.name())},
                         {"threads", Config::integer(threads)},
                         {"lanes", Config::integer(plan.workers)},
                         {"shard_optimizer", Config::flag(train_step.sharded())}});
  record_micro_batch();
  if (!device.aten().is_cpu()) {
    record_.set("own_kernels", Config::flag(plan.kernels.triton != nullptr));
  }
  for (const char* key : {"attention", "fallbacks"}) {
    if (const Config* value = earlier.find(key)) {
      record_.set(key, *value);  // until this attempt's first step updates it
    }
  }
}

void ExecutionRecord::record_micro_batch() {
  record_.set("micro_batch", Config::integer(replicas_.plan().micro_batch));
  if (replicas_.plan().micro_batch != planned_micro_batch_) {
    record_.set("planned_micro_batch", Config::integer(planned_micro_batch_));
  }
}

void ExecutionRecord::update(std::int64_t step, RunWriter& writer) {
  const std::int64_t micro_batch = replicas_.plan().micro_batch;
  const bool halved = micro_batch != record_.at("micro_batch").as_integer("");
  if (std::exchange(stepped_, true) && !halved) {
    return;
  }
  if (halved) {
    record_micro_batch();
    writer.log(
        fmt::format("step {}: out of memory; going on with micro_batch {}", step, micro_batch));
  }
  // A rank that got no rows has run no attention kernel, so take the longest list of any rank.
  const auto by_rank = group_.communicator.all_gather(replicas_.model().attention_kernels());
  const std::string kernels = std::ranges::max(by_rank, {}, &std::string::size);
  if (const Config* old = record_.find("attention"); old == nullptr || old->scalar() != kernels) {
    writer.log(fmt::format("attention: {}{}", kernels,
                           old == nullptr ? "" : ", but before the checkpoint " + old->scalar()));
  }
  record_.set("attention", Config::text(kernels));
  note_fallbacks(writer);
  if (!replicas_.device().is_cpu()) {
    record_.set("graph", Config::flag(train_step_.captured()));
  }
  if (train_step_.captured()) {
    writer.log("each step replays a CUDA graph");
  }
}

void ExecutionRecord::note_fallbacks(RunWriter& writer) {
  if (device_.trials() == nullptr) {
    return;
  }
  std::string own;
  for (const auto& [name, cause] : device_.trials()->faults()) {
    own += fmt::format("{} ({})\n", name, cause);
  }
  for (const std::string& fault : split(join(group_.communicator.all_gather(own), ""), '\n')) {
    if (!fault.empty() && logged_faults_.insert(fault).second) {
      writer.log("a slower kernel takes the place of " + fault);
    }
  }
  const std::string all = join({logged_faults_.begin(), logged_faults_.end()}, "; ");
  if (const Config* old = record_.find("fallbacks");
      old != nullptr && !old->scalar().empty() && all.empty()) {
    writer.log("before the checkpoint, a slower kernel took the place of " + old->scalar());
  }
  record_.set("fallbacks", Config::text(all));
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
