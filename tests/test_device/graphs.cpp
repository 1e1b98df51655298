// The test device's stand-in for CUDA graphs.

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/full.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "tests/test_device/test_device.h"

namespace posweep::testing {
namespace {

struct Graph {
  std::vector<std::function<void()>> operations;
  /// At first all memory that they touch; after the capture, only the graph's temporaries.
  std::map<const void*, c10::Storage> owned;
  std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> borrowed;
};

Graph* recording = nullptr;

at::Tensor over(const c10::Storage& storage, caffe2::TypeMeta type) {
  return at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(c10::Storage::use_byte_size_t(), storage.nbytes(),
                   c10::DataPtr(storage.mutable_data(), storage.device())),
      c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), type);
}

/// A real capture computes nothing, so what this one computed becomes NaN.
void spoil(const c10::Storage& storage) {
  const auto bytes = static_cast<std::int64_t>(storage.nbytes());
  const at::Tensor all = over(storage, caffe2::TypeMeta::Make<std::uint8_t>());
  all.unsafeGetTensorImpl()->set_sizes_contiguous({bytes});
  const Uncounted inside;
  all.copy_(at::full({bytes}, 255, at::kByte));
}

}  // namespace

bool is_capturing() { return recording != nullptr; }

at::Tensor frozen(const at::Tensor& x) {
  if (!x.defined() || x.is_cpu()) {
    return x;
  }
  recording->owned[x.storage().data()] = x.storage();
  at::Tensor alias = over(x.storage(), x.dtype());
  alias.unsafeGetTensorImpl()->set_sizes_and_strides(x.sizes(), x.strides(), x.storage_offset());
  return alias;
}

void record(std::function<void()> operation) {
  recording->operations.push_back(std::move(operation));
}

void perform(const Tensors& tensors, const std::function<void(const Tensors&)>& operation) {
  const Uncounted inside;
  operation(tensors);
  if (is_capturing()) {
    Tensors held;
    std::ranges::transform(tensors, std::back_inserter(held), frozen);
    record([held, operation] { operation(held); });
  }
}

std::function<void()> capture(const std::function<void()>& work) {
  const auto graph = std::make_shared<Graph>();
  {
    const auto end = c10::make_scope_exit([] { recording = nullptr; });
    recording = graph.get();
    work();
  }
  std::erase_if(graph->owned, [&](const auto& entry) {
    const bool temporary = entry.second.use_count() == 1;
    if (temporary) {
      spoil(entry.second);
    } else {
      graph->borrowed.push_back(entry.second.getWeakStorageImpl());
    }
    return !temporary;
  });
  return [graph] {
    note_operation("graph");
    TORCH_CHECK(std::ranges::none_of(graph->borrowed, [](const auto& at) { return at.expired(); }),
                "a graph's memory has been freed");
    const Uncounted inside;
    const c10::NoGradGuard no_graph;
    for (const auto& operation : graph->operations) {
      operation();
    }
  };
}

}  // namespace posweep::testing
