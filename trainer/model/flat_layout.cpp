#include "trainer/model/flat_layout.h"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "support/numbers.h"
#include "support/random.h"
#include "trainer/kernels/tensors.h"

namespace posweep {
namespace {

constexpr std::int64_t kCacheLine = 16;  // floats

double initial_value(const Init& init, RandomKey key, std::int64_t index, std::int64_t size) {
  const std::vector<double>& numbers = init.numbers;
  if (init.kind == Init::Kind::normal) {
    return numbers[index * std::ssize(numbers) / size] * key.normal(index);
  }
  if (init.kind == Init::Kind::uniform) {
    return numbers[0] + ((numbers[1] - numbers[0]) * key.uniform(index));
  }
  return numbers[index % std::ssize(numbers)];
}

}  // namespace

FlatLayout::FlatLayout(ParameterList parameters) : parameters_(std::move(parameters)) {
  for (const auto& slot : parameters_) {
    offsets_.push_back(size_);
    size_ += round_up(slot->size(), kCacheLine);
  }
  size_ = round_up(size_, kPage);
}

IndexRange FlatLayout::range_of(std::size_t parameter) const {
  return {offsets_[parameter], parameters_[parameter]->size()};
}

at::Tensor FlatLayout::view(const at::Tensor& flat, std::size_t parameter) const {
  const IndexRange where = range_of(parameter);
  return flat.narrow(0, where.first, where.count).view(parameters_[parameter]->shape);
}

IndexRange FlatLayout::shard(std::int64_t index, std::int64_t parts) const {
  const IndexRange pages = IndexRange{0, size_ / kPage}.part(index, parts);
  const auto past_any_matrix = [&](std::int64_t cut) {
    const auto after = std::ranges::lower_bound(offsets_, cut);
    const std::size_t next = after - offsets_.begin();
    const bool inside = next > 0 && !parameters_[next - 1]->stacked_rows.empty();
    return inside ? std::max(cut, round_up(range_of(next - 1).end(), kCacheLine)) : cut;
  };
  const std::int64_t first = past_any_matrix(pages.first * kPage);
  return {first, past_any_matrix(pages.end() * kPage) - first};
}

void FlatLayout::initialise(const at::Tensor& flat, std::int64_t seed) const {
  for (std::size_t parameter = 0; parameter < parameters_.size(); ++parameter) {
    const ParameterSlot& slot = *parameters_[parameter];
    if (slot.init.draw) {
      view(flat, parameter).copy_(slot.init.draw(seed));
      continue;
    }
    const RandomKey key = RandomKey(seed).with("init").with(slot.name);
    const std::int64_t size = slot.size();
    const at::Tensor drawn = at::empty(slot.shape, at::kFloat);
    float* values = floats(drawn);
    for_row_ranges(size, [&](std::int64_t /*part*/, IndexRange share) {
      for (std::int64_t index = share.first; index < share.end(); ++index) {
        values[index] = static_cast<float>(initial_value(slot.init, key, index, size));
      }
    });
    view(flat, parameter).copy_(drawn);
  }
}

void FlatLayout::bind(const ParameterList& model, const at::Tensor& values,
                      const at::Tensor& gradients) const {
  for (std::size_t parameter = 0; parameter < parameters_.size(); ++parameter) {
    at::Tensor& tensor = model.at(parameter)->tensor;
    tensor = view(values, parameter).detach().requires_grad_(gradients.defined());
    if (gradients.defined()) {
      tensor.mutable_grad() = view(gradients, parameter).detach();
    }
  }
}

}  // namespace posweep
