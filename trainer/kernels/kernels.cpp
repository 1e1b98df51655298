#include "trainer/kernels/kernels.h"

#include "trainer/kernels/cpu/kernels.h"
#include "trainer/kernels/gpu/kernels.h"

namespace posweep {

at::Tensor Kernels::for_product(const at::Tensor& x) const {
  if (narrow_type_ == at::kFloat || !x.defined()) {
    return x;
  }
  // Autograd must see the rounding of a weight whose gradient it is to find.
  if (flat_.defined() && x.is_alias_of(flat_) && !x.requires_grad()) {
    return rounded_.as_strided(x.sizes(), x.strides(), x.storage_offset() - flat_.storage_offset());
  }
  return x.to(narrow_type_);
}

void Kernels::keep_rounded(const at::Tensor& flat) {
  flat_.reset();
  rounded_ = for_product(flat);
  flat_ = flat;
}

std::unique_ptr<Kernels> fused_kernels(at::Device device, at::ScalarType narrow_type,
                                       const DeviceKernels& offered) {
  if (device.is_cpu()) {
    return std::make_unique<CpuKernels>(narrow_type);
  }
  if (offered.triton != nullptr && offered.triton->narrow_type() == narrow_type) {
    return std::make_unique<gpu::TritonKernels>(offered);
  }
  return std::make_unique<LibraryKernels>(narrow_type, offered);
}

}  // namespace posweep
