#include <algorithm>
#include <span>
#include <utility>

#include "trainer/kernels/autograd.h"
#include "trainer/kernels/cpu/kernels.h"
#include "trainer/kernels/product.h"
#include "trainer/kernels/threads.h"

namespace posweep {
namespace {

std::int64_t row_count(const at::Tensor& x) { return x.numel() / x.size(-1); }

/// x [..., in] times `matrix` [in, out]. x is contiguous.
at::Tensor product(const at::Tensor& x, cpu::Matrix matrix, std::int64_t out, bool bf16) {
  at::DimVector shape(x.sizes());
  shape.back() = out;
  at::Tensor y = empty_floats(shape);
  multiply_on_threads({.a = {floats(x), x.size(-1), 1},
                       .b = matrix,
                       .c = floats(y),
                       .c_stride = out,
                       .rows = row_count(x),
                       .columns = out,
                       .depth = x.size(-1),
                       .bf16 = bf16});
  return y;
}

at::Tensor times_weight(const at::Tensor& x, const at::Tensor& weight, bool bf16) {
  TORCH_CHECK(weight.is_contiguous() && weight.size(1) == x.size(-1), "cannot multiply ", x.sizes(),
              " by the weight ", weight.sizes());
  return product(x, {floats(weight), 1, weight.size(1)}, weight.size(0), bf16);
}

/// Adds the weight's gradient to its buffer, and returns the input's.
at::Tensor product_backward(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& dy,
                            bool bf16) {
  const std::int64_t in = weight.size(1);
  const std::int64_t out = weight.size(0);
  multiply_on_threads({.a = {floats(dy), 1, out},
                       .b = {floats(x), in, 1},
                       .c = floats(gradient_buffer(weight)),
                       .c_stride = in,
                       .rows = out,
                       .columns = in,
                       .depth = row_count(x),
                       .add = true,
                       .bf16 = bf16});
  return product(dy, {floats(weight), in, 1}, in, bf16);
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
at::Tensor linear_plus(const at::Tensor& x, const Weights& weights, const at::Tensor& residual,
                       bool bf16) {
  const at::Tensor input = x.contiguous();
  const at::Tensor added = residual.defined() ? residual.contiguous() : residual;
  const at::Tensor y = times_weight(input, weights.weight, bf16);
  if (weights.bias.defined() || added.defined()) {
    for_rows_of(y, [&](std::int64_t /*part*/, cpu::Rows rows, std::int64_t at) {
      cpu::row_kernels().add_bias(rows, floats(weights.bias), floats(added, at), floats(y, at));
    });
  }
  return with_gradient(y, {input, added, weights.weight},
                       [input, weights, bf16](const at::Tensor& dy) {
                         if (weights.bias.defined()) {
                           const ColumnSums d_bias(weights.bias);
                           for_rows_of(dy, [&](std::int64_t part, cpu::Rows rows, std::int64_t at) {
                             cpu::row_kernels().sum_columns(rows, floats(dy, at), d_bias.of(part));
                           });
                           d_bias.finish();
                         }
                         return Tensors{product_backward(input, weights.weight, dy, bf16), dy, {}};
                       });
}

/// The norm of x and, `with_input`, x itself. The gradient that reaches x through that second
/// result is added in the norm's own backward pass.
Tensors normalised(const at::Tensor& x, const NormWeights& norm, bool with_input) {
  const std::int64_t width = x.size(-1);
  const cpu::Norm raw{floats(norm.weight), floats(norm.bias), static_cast<float>(norm.epsilon),
                      norm.centred};
  const at::Tensor input = x.contiguous();
  const at::Tensor y = empty_floats(input.sizes());
  const at::Tensor moments = empty_floats({row_count(input), 2});
  for_rows_of(y, [&](std::int64_t /*part*/, cpu::Rows rows, std::int64_t at) {
    cpu::row_kernels().normalise(rows, raw, floats(input, at), floats(y, at),
                                 floats(moments, at / width * 2));
  });
  const Tensors outputs = with_input ? Tensors{y, input.detach()} : Tensors{y};
  return with_gradients(outputs, {input, norm.weight}, [=](const Tensors& gradients) {
    const at::Tensor dx = empty_floats(input.sizes());
    const ColumnSums d_gain(norm.weight);
    const ColumnSums d_bias(norm.bias);
    for_rows_of(dx, [&](std::int64_t part, cpu::Rows rows, std::int64_t at) {
      cpu::row_kernels().normalise_backward(
          rows, raw, floats(input, at), floats(moments, at / width * 2), floats(gradients[0], at),
          with_input ? floats(gradients[1], at) : nullptr, floats(dx, at), d_gain.of(part),
          d_bias.of(part));
    });
    d_gain.finish();
    d_bias.finish();
    return Tensors{dx, {}};
  });
}

at::Tensor masked(const Dropout& dropout, const at::Tensor& x) {
  const cpu::Rows rows{x.size(-2), x.size(-1)};
  at::Tensor y = empty_floats(x.sizes());
  in_parallel(x.numel() / (rows.count * rows.width), [&](std::int64_t matrix) {
    const std::int64_t at = matrix * rows.count * rows.width;
    cpu::row_kernels().drop(rows, dropout.mask(matrix), floats(x, at), floats(y, at));
  });
  return y;
}

}  // namespace

at::Tensor CpuKernels::linear(const at::Tensor& x, const Weights& weights) const {
  return linear_plus(x, weights, {}, in_bf16());
}

Residual CpuKernels::add_linear(const at::Tensor& residual, const at::Tensor& x,
                                const Weights& weights, const Dropout& dropout) const {
  return dropout.rate == 0 ? Residual{linear_plus(x, weights, residual, in_bf16())}
                           : Kernels::add_linear(residual, x, weights, dropout);
}

at::Tensor CpuKernels::activated_linear(const at::Tensor& x, const Weights& weights,
                                        cpu::Activation activation, bool gated) const {
  if (gated) {
    return Kernels::activated_linear(x, weights, activation, gated);
  }
  const at::Tensor input = x.contiguous();
  const bool bf16 = in_bf16();
  const at::Tensor slopes = times_weight(input, weights.weight, bf16);
  const at::Tensor y = empty_floats(slopes.sizes());
  for_rows_of(y, [&](std::int64_t /*part*/, cpu::Rows rows, std::int64_t at) {
    cpu::row_kernels().activate(rows, activation, floats(weights.bias), floats(slopes, at),
                                floats(y, at));
  });
  return with_gradient(y, {input, weights.weight},
                       [input, weights, slopes, bf16](const at::Tensor& dy) {
                         const ColumnSums d_bias(weights.bias);
                         for_rows_of(dy, [&](std::int64_t part, cpu::Rows rows, std::int64_t at) {
                           cpu::row_kernels().activate_backward(
                               rows, floats(dy, at), floats(slopes, at), d_bias.of(part));
                         });
                         d_bias.finish();
                         return Tensors{product_backward(input, weights.weight, slopes, bf16), {}};
                       });
}

at::Tensor CpuKernels::activate(const at::Tensor& x, cpu::Activation activation, bool gated) const {
  const at::Tensor input = x.contiguous();
  const std::int64_t spread = gated ? 2 : 1;
  const at::Tensor y = empty_floats({input.size(0), input.size(1), input.size(2) / spread});
  for_rows_of(y, [&](std::int64_t /*part*/, cpu::Rows rows, std::int64_t at) {
    cpu::row_kernels().apply_curve(rows, activation, gated, floats(input, spread * at), nullptr,
                                   floats(y, at));
  });
  return with_gradient(y, {input}, [=](const at::Tensor& dy) {
    const at::Tensor dx = empty_floats(input.sizes());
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
  const at::Tensor y = empty_floats(input.sizes());
  for_rows_of(y, [&](std::int64_t /*part*/, cpu::Rows rows, std::int64_t at) {
    cpu::row_kernels().convolve(rows, of_rows(at / rows.width), floats(input, at), floats(y, at));
  });
  return with_gradient(y, {input, taps}, [=](const at::Tensor& dy) {
    const at::Tensor dx = empty_floats(dy.sizes());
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
  return normalised(x, norm, /*with_input=*/false)[0];
}

at::Tensor CpuKernels::normalise_for_products(Residual& x, const NormWeights& norm) const {
  const Tensors both = normalised(total(x), norm, /*with_input=*/true);
  x = {both[1]};
  return both[0];
}

at::Tensor CpuKernels::apply_masks(const at::Tensor& x, const Dropout& dropout) const {
  return with_gradient(masked(dropout, x.contiguous()), {x},
                       [dropout](const at::Tensor& dy) { return Tensors{masked(dropout, dy)}; });
}

at::Tensor CpuKernels::look_up(const at::Tensor& table, const at::Tensor& ids) const {
  const at::Tensor dense = ids.contiguous();
  const std::span rows(dense.const_data_ptr<std::int64_t>(), dense.numel());
  const std::int64_t width = table.size(1);
  at::DimVector shape(ids.sizes());
  shape.push_back(width);
  const at::Tensor y = empty_floats(shape);
  const float* values = floats(table);
  for (float* to = floats(y); const std::int64_t row : rows) {
    TORCH_CHECK(row >= 0 && row < table.size(0), "the token ", row, " lies outside the vocabulary");
    to = std::copy_n(values + (row * width), width, to);
  }
  // ATen's backward pass would fill and add a whole table for every micro-batch.
  return with_gradient(y, {table}, [table, dense, rows, width](const at::Tensor& dy) {
    float* sums = floats(gradient_buffer(table));
    const cpu::RowKernels& kernels = cpu::row_kernels();
    for (const float* from = floats(dy); const std::int64_t row : rows) {
      kernels.sum_columns({1, width}, std::exchange(from, from + width), sums + (row * width));
    }
    return Tensors(1);
  });
}

}  // namespace posweep
