#include <ATen/ops/tensor.h>

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/kernels/cuda/launcher.h"
#include "weft/kernels/streams.h"

namespace weft {

CudaKernels::CudaKernels(Gpu& gpu, std::set<Operation> replaced)
    : gpu_(gpu),
      replaced_(std::move(replaced)),
      nf4_levels_(upload(at::tensor(at::ArrayRef<float>(nf4::levels), at::kFloat), gpu.device())) {}

Tensor CudaKernels::pack_nf4(const Tensor& values) const {
  if (lacks(Operation::nf4)) return ReferenceKernels::pack_nf4(values);
  const int64_t count = values.size(0);
  Tensor blocks = values.new_empty({count, nf4::block_bytes}, at::kByte);
  Launcher launch(gpu_, at::kFloat);
  launch.over_values(
      fused::PackNf4{launch.unaligned<const float>(nf4_levels_, nf4::levels.size()),
                     launch.unaligned<const float>(values, count * nf4::block_values),
                     launch.unaligned<uint8_t>(blocks, blocks.numel())},
      count);
  return blocks;
}

void CudaKernels::unpack_nf4(const PackedBox& box, const Tensor& values) const {
  const Profile::Section section("NF4 dequantization");
  if (lacks(Operation::nf4)) {
    ReferenceKernels::unpack_nf4(box, values);
    return;
  }
  const int64_t blocks = box.blocks.size(0);
  if (box.columns.end > box.width || box.rows.end * box.width > blocks * nf4::block_values)
    fail("a box of NF4 lies outside its matrix");
  const int64_t count = box.rows.size() * box.columns.size();
  Launcher launch(gpu_, values.scalar_type());
  launch.over_values(
      fused::UnpackNf4{
          .levels = launch.unaligned<const float>(nf4_levels_, nf4::levels.size()),
          .blocks = launch.unaligned<const uint8_t>(box.blocks, blocks * nf4::block_bytes),
          .width = launch.size(box.width),
          .corner = launch.size(box.rows.begin * box.width + box.columns.begin),
          .columns = launch.size(box.columns.size()),
          .values = launch.writes(values, count)},
      count);
}

}  // namespace weft
