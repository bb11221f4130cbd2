#include "weft/kernels/cuda/vetting.h"

#include "weft/base/files.h"
#include "weft/base/log.h"
#include "weft/base/random.h"
#include "weft/base/version.h"
#include "weft/kernels/cuda/cuda_kernels.h"

namespace weft {
namespace {

std::string describe_subject(const Gpu& gpu, DType compute) {
  return fmt::format("weft {}, libtorch {}, {}, {}, {}\n", full_version(), libtorch_version(),
                     gpu_driver()->versions(), gpu.card().name, c10::toString(compute));
}

}  // namespace

std::vector<KernelCheck> find_faulty_kernels(Gpu& gpu, DType compute) {
  const std::string subject = describe_subject(gpu, compute);
  const Path record = user_cache_folder() / "weft" / "checked-kernels" /
                      fmt::format("{:016x}", RandomKey(0).fold(subject).bits(0));
  if (std::error_code ignored; std::filesystem::exists(record, ignored)) return {};

  const log::Activity activity("checking the GPU's kernels");
  std::vector<KernelCheck> checks = check_against_reference(CudaKernels(gpu), compute);
  std::erase_if(checks, std::mem_fn(&KernelCheck::passed));
  if (!checks.empty()) return checks;
  try {
    make_folders(record.parent_path());
    write_file(record, subject);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is then checked each time
  }
  return {};
}

}  // namespace weft
