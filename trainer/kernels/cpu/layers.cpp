#include <ATen/ops/embedding.h>

#include "trainer/kernels/autograd.h"
#include "trainer/kernels/cpu/kernels.h"
#include "trainer/kernels/product.h"
#include "trainer/kernels/threads.h"

namespace posweep {
namespace {

using Untracked = at::AutoDispatchBelowADInplaceOrView;

std::int64_t row_count(const at::Tensor& x) { return x.numel() / x.size(-1); }

/// x [..., in] times matrix [in, out].
at::Tensor product(const at::Tensor& x, const at::Tensor& matrix) {
  const Untracked untracked;
  std::vector<std::int64_t> shape = x.sizes().vec();
  shape.back() = matrix.size(1);
  at::Tensor y = x.new_empty(shape);
  multiply_into(as_rows(y), as_rows(x), matrix);
  return y;
}

/// Adds the weight's gradient to its buffer, and returns the input's.
at::Tensor product_backward(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& dy) {
  const at::Tensor d_weight = gradient_buffer(weight);
  const Untracked untracked;
  multiply_into(d_weight, as_rows(dy).t(), as_rows(x), /*add=*/true);
  return product(dy, weight);
}

/// A vector parameter's gradient, summed over rows by several threads and then in a fixed order.
class ColumnSums {
 public:
  explicit ColumnSums(const at::Tensor& parameter) {
    if (parameter.defined()) {
      gradient_ = gradient_buffer(parameter);
      if (free_threads() > 1) {
        parts_ = gradient_.new_zeros({free_threads(), gradient_.numel()});
      }
    }
  }

  float* of(std::int64_t part) const {
    return parts_.defined() ? floats(parts_, part * gradient_.numel()) : floats(gradient_);
  }

  void finish() const {
    if (parts_.defined()) {
      gradient_.add_(parts_.sum(0).view_as(gradient_));
    }
  }

 private:
  at::Tensor gradient_;
  at::Tensor parts_;
};

/// Calls task(part, rows, offset of their first value) for each thread's share of x's rows.
template <typename Task>
void for_rows_of(const at::Tensor& x, const Task& task) {
  const std::int64_t width = x.size(-1);
  for_row_ranges(row_count(x), [&](std::int64_t part, IndexRange range) {
    task(part, cpu::Rows{range.count, width}, range.first * width);
  });
}

/// linear(x) + residual, where `residual` may be undefined.
at::Tensor linear_plus(const at::Tensor& x, const Weights& weights, const at::Tensor& residual) {
  const at::Tensor input = x.contiguous();
  const at::Tensor added = residual.defined() ? residual.contiguous() : residual;
  const at::Tensor y = product(input, weights.weight.detach().t());
  if (weights.bias.defined() || added.defined()) {
    for_rows_of(y, [&](std::int64_t /*part*/, cpu::Rows rows, std::int64_t at) {
      cpu::row_kernels().add_bias(rows, floats(weights.bias), floats(added, at), floats(y, at));
    });
  }
  return with_gradient(y, {input, added, weights.weight}, [input, weights](const at::Tensor& dy) {
    if (weights.bias.defined()) {
      const ColumnSums d_bias(weights.bias);
      for_rows_of(dy, [&](std::int64_t part, cpu::Rows rows, std::int64_t at) {
        cpu::row_kernels().sum_columns(rows, floats(dy, at), d_bias.of(part));
      });
      d_bias.finish();
    }
    return Tensors{product_backward(input, weights.weight, dy), dy, {}};
  });
}

at::Tensor masked(const Dropout& dropout, const at::Tensor& x) {
  const cpu::Rows rows{x.size(-2), x.size(-1)};
  at::Tensor y = x.new_empty(x.sizes());
  in_parallel(x.numel() / (rows.count * rows.width), [&](std::int64_t matrix) {
    const std::int64_t at = matrix * rows.count * rows.width;
    cpu::row_kernels().drop(rows, dropout.mask(matrix), floats(x, at), floats(y, at));
  });
  return y;
}

}  // namespace

at::Tensor CpuKernels::linear(const at::Tensor& x, const Weights& weights) const {
  return linear_plus(x, weights, {});
}

Residual CpuKernels::add_linear(const at::Tensor& residual, const at::Tensor& x,
                                const Weights& weights, const Dropout& dropout) const {
  return dropout.rate == 0 ? Residual{linear_plus(x, weights, residual)}
                           : Kernels::add_linear(residual, x, weights, dropout);
}

at::Tensor CpuKernels::activated_linear(const at::Tensor& x, const Weights& weights,
                                        cpu::Activation activation, bool gated) const {
  if (gated) {
    return Kernels::activated_linear(x, weights, activation, gated);
  }
  const at::Tensor input = x.contiguous();
  const at::Tensor slopes = product(input, weights.weight.detach().t());
  const at::Tensor y = slopes.new_empty(slopes.sizes());
  for_rows_of(y, [&](std::int64_t /*part*/, cpu::Rows rows, std::int64_t at) {
    cpu::row_kernels().activate(rows, activation, floats(weights.bias), floats(slopes, at),
                                floats(y, at));
  });
  return with_gradient(y, {input, weights.weight}, [input, weights, slopes](const at::Tensor& dy) {
    const ColumnSums d_bias(weights.bias);
    for_rows_of(dy, [&](std::int64_t part, cpu::Rows rows, std::int64_t at) {
      cpu::row_kernels().activate_backward(rows, floats(dy, at), floats(slopes, at),
                                           d_bias.of(part));
    });
    d_bias.finish();
    return Tensors{product_backward(input, weights.weight, slopes), {}};
  });
}

at::Tensor CpuKernels::activate(const at::Tensor& x, cpu::Activation activation, bool gated) const {
  const at::Tensor input = x.contiguous();
  const std::int64_t spread = gated ? 2 : 1;
  const at::Tensor y = input.new_empty({input.size(0), input.size(1), input.size(2) / spread});
  for_rows_of(y, [&](std::int64_t /*part*/, cpu::Rows rows, std::int64_t at) {
    cpu::row_kernels().apply_curve(rows, activation, gated, floats(input, spread * at), nullptr,
                                   floats(y, at));
  });
  return with_gradient(y, {input}, [=](const at::Tensor& dy) {
    const at::Tensor dx = dy.new_empty(input.sizes());
    for_rows_of(dy, [&](std::int64_t /*part*/, cpu::Rows rows, std::int64_t at) {
      cpu::row_kernels().apply_curve(rows, activation, gated, floats(input, spread * at),
                                     floats(dy, at), floats(dx, spread * at));
    });
    return Tensors{dx};
  });
}

at::Tensor CpuKernels::add_convolution(const at::Tensor& x, const at::Tensor& taps,
                                       const at::Tensor& token_positions) const {
  const at::Tensor input = x.contiguous();
  const at::Tensor all_positions = token_positions.expand({x.size(0), x.size(1)}).contiguous();
  const auto of_rows = [taps, all_positions](std::int64_t first) {
    return cpu::Convolution{floats(taps), taps.size(0),
                            all_positions.const_data_ptr<std::int64_t>() + first,
                            all_positions.numel() - first};
  };
  const at::Tensor y = input.new_empty(input.sizes());
  for_rows_of(y, [&](std::int64_t /*part*/, cpu::Rows rows, std::int64_t at) {
    cpu::row_kernels().convolve(rows, of_rows(at / rows.width), floats(input, at), floats(y, at));
  });
  return with_gradient(y, {input, taps}, [=](const at::Tensor& dy) {
    const at::Tensor dx = dy.new_empty(dy.sizes());
    const ColumnSums d_taps(taps);
    for_rows_of(dy, [&](std::int64_t part, cpu::Rows rows, std::int64_t at) {
      cpu::row_kernels().convolve_backward(rows, of_rows(at / rows.width), floats(input, at),
                                           floats(dy, at), floats(dx, at), d_taps.of(part));
    });
    d_taps.finish();
    return Tensors{dx, {}};
  });
}

at::Tensor CpuKernels::normalise(const at::Tensor& x, const NormWeights& norm) const {
  const std::int64_t width = x.size(-1);
  const cpu::Norm raw{floats(norm.weight), floats(norm.bias), static_cast<float>(norm.epsilon),
                      norm.centred};
  const at::Tensor input = x.contiguous();
  const at::Tensor y = input.new_empty(input.sizes());
  const at::Tensor moments = input.new_empty({row_count(input), 2});
  for_rows_of(y, [&](std::int64_t /*part*/, cpu::Rows rows, std::int64_t at) {
    cpu::row_kernels().normalise(rows, raw, floats(input, at), floats(y, at),
                                 floats(moments, at / width * 2));
  });
  return with_gradient(y, {input, norm.weight}, [=](const at::Tensor& dy) {
    const at::Tensor dx = dy.new_empty(dy.sizes());
    const ColumnSums d_gain(norm.weight);
    const ColumnSums d_bias(norm.bias);
    for_rows_of(dy, [&](std::int64_t part, cpu::Rows rows, std::int64_t at) {
      cpu::row_kernels().normalise_backward(rows, raw, floats(input, at),
                                            floats(moments, at / width * 2), floats(dy, at),
                                            floats(dx, at), d_gain.of(part), d_bias.of(part));
    });
    d_gain.finish();
    d_bias.finish();
    return Tensors{dx, {}};
  });
}

at::Tensor CpuKernels::apply_masks(const at::Tensor& x, const Dropout& dropout) const {
  return with_gradient(masked(dropout, x.contiguous()), {x},
                       [dropout](const at::Tensor& dy) { return Tensors{masked(dropout, dy)}; });
}

at::Tensor CpuKernels::look_up(const at::Tensor& table, const at::Tensor& ids) const {
  // ATen's backward pass would fill and add a whole table for every micro-batch.
  return with_gradient(at::embedding(table.detach(), ids), {table},
                       [table, ids](const at::Tensor& dy) {
                         gradient_buffer(table).index_add_(0, ids.flatten(), as_rows(dy));
                         return Tensors(1);
                       });
}

}  // namespace posweep
