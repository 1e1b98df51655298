#include "dist/tensors/collectives.h"

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <vector>

namespace posweep {
namespace {

class HostCollectives final : public Collectives {
 public:
  explicit HostCollectives(Communicator& group) : group_(group) {}

  std::string name() const override { return "MPI"; }

  void start_sum(const at::Tensor& values) override {
    if (group_.size() > 1) {
      summing_.push_back({values, to_host(values)});
      group_.start_sum(span_of(summing_.back().on_host));
    }
  }

  void finish_sums() override {
    group_.finish_sums();
    for (const Staged& staged : summing_) {
      on_device([&] { staged.values.copy_(staged.on_host); });
    }
    summing_.clear();
  }

  void broadcast(const at::Tensor& values, int root) override {
    if (group_.size() > 1) {
      const at::Tensor on_host = to_host(values);
      group_.broadcast(span_of(on_host), root);
      on_device([&] { values.copy_(on_host); });
    }
  }

 private:
  struct Staged {
    at::Tensor values;
    at::Tensor on_host;  // on the CPU the same tensor, and copying it back costs nothing
  };

  at::Tensor to_host(const at::Tensor& values) {
    at::Tensor copy;
    on_device([&] { copy = values.cpu(); });
    return copy.defined() ? copy : at::zeros(values.sizes(), at::kFloat);
  }

  static std::span<float> span_of(const at::Tensor& x) {
    return {x.data_ptr<float>(), static_cast<std::size_t>(x.numel())};
  }

  Communicator& group_;
  std::vector<Staged> summing_;
};

}  // namespace

void Collectives::wait() {
  if (fault_) {
    std::rethrow_exception(fault_);
  }
}

void Collectives::on_device(const std::function<void()>& work) {
  try {
    if (!fault_) {
      work();
    }
  } catch (const std::exception&) {
    fault_ = std::current_exception();
  }
}

std::unique_ptr<Collectives> host_collectives(Communicator& group) {
  return std::make_unique<HostCollectives>(group);
}

GradientBuckets::GradientBuckets(Collectives& collectives, at::Tensor gradients,
                                 std::int64_t bucket_values)
    : collectives_(collectives),
      gradients_(std::move(gradients)),
      bucket_values_(bucket_values),
      unsent_(gradients_.numel()) {}

void GradientBuckets::ready_from(std::int64_t offset) {
  while (unsent_ > 0) {
    const std::int64_t first = std::max<std::int64_t>(0, unsent_ - bucket_values_);
    if (first < offset) {
      return;
    }
    collectives_.start_sum(gradients_.slice(0, first, unsent_));
    unsent_ = first;
  }
}

void GradientBuckets::finish() {
  ready_from(0);
  collectives_.finish_sums();
  unsent_ = gradients_.numel();
}

}  // namespace posweep
