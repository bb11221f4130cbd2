#include "weft/kernels/cuda/startup_check.h"

#include "weft/base/files.h"
#include "weft/base/log.h"
#include "weft/base/random.h"
#include "weft/base/version.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/kernels/cuda/cudnn_attention.h"

namespace weft {
namespace {

/// Runs `check` unless it has passed before.
std::vector<KernelCheck> faults_of(const Gpu& gpu, const std::string& what,
                                   const std::function<std::vector<KernelCheck>()>& check) {
  const std::string subject =
      fmt::format("weft {}, libtorch {}, {}, {}, {}\n", full_version(), libtorch_version(),
                  gpu_driver()->versions(), gpu.info().name, what);
  const Path record = user_cache_folder() / "weft" / "checked-kernels" /
                      fmt::format("{:016x}", RandomKey(0).fold(subject).bits(0));
  if (std::error_code ignored; std::filesystem::exists(record, ignored)) return {};

  const log::Activity activity("checking the GPU's kernels");
  std::vector<KernelCheck> checks = check();
  std::erase_if(checks, std::mem_fn(&KernelCheck::passed));
  if (!checks.empty()) return checks;
  try {
    make_folders(record.parent_path());
    write_file(record, subject);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is then checked each time
  }
  return {};
}

}  // namespace

std::vector<KernelCheck> find_faulty_kernels(Gpu& gpu, DType compute,
                                             const std::vector<HeadSizes>& all_heads,
                                             bool tries_cudnn) {
  std::vector<KernelCheck> faulty;
  const auto add = [&](DType type, const std::string& remark, const std::vector<TrialSizes>& trials,
                       const std::set<Operation>& operations) {
    const auto check = [&] {
      return check_against_reference(CudaKernels(gpu), type, trials, operations);
    };
    std::ranges::move(faults_of(gpu, c10::toString(type) + remark, check),
                      std::back_inserter(faulty));
  };
  add(compute, "", usual_trials, common_operations());
  // Weights and their updates are float32 in either compute dtype.
  if (compute != at::kFloat) add(at::kFloat, "", usual_trials, common_operations());

  // libtorch has a kernel for each head size. Two key-value heads are enough to test it.
  for (const HeadSizes& heads : all_heads) {
    const int64_t kv_heads = std::min<int64_t>(heads.kv_heads, 2);
    TrialSizes sizes = usual_trials.front();
    sizes.heads = {heads.heads / heads.kv_heads * kv_heads, kv_heads, heads.head_dim};
    const auto add_for_model = [&](Operation operation) {
      add(compute,
          fmt::format(", {} with {} and {} heads of {}", name_of(operation), sizes.heads.heads,
                      kv_heads, heads.head_dim),
          {sizes}, {operation});
    };
    add_for_model(Operation::attention);
    if (tries_cudnn) add_for_model(Operation::cudnn_attention);
  }
  gpu.reset_peak();  // The checks must not count towards the job's peak memory.
  return faulty;
}

std::vector<KernelCheck> check_all_kernels(Gpu& gpu, DType compute) {
  // Rows so wide that a thread block loops over them, and every class of head size.
  std::vector<TrialSizes> trials = usual_trials;
  trials.insert(trials.end(), {{5, 18, 9, {6, 2, 6}},
                               {9, 8200, 40, {4, 4, 256}},
                               {33, 72, 8195, {6, 1, 80}},
                               {300, 64, 136, {6, 2, 128}},
                               {65, 96, 72, {2, 1, 200}},
                               {17, 24, 33000, {2, 2, 264}}});
  const CudaKernels kernels(gpu);
  std::vector<KernelCheck> checks = check_against_reference(kernels, compute, trials);
  // Each head size takes cuDNN a while to compile, so only the usual ones are tried.
  std::erase_if(trials, [&](const TrialSizes& sizes) {
    return sizes.heads.head_dim % 64 != 0 || !has_cudnn_attention(gpu, compute, sizes.heads);
  });
  if (!trials.empty())
    checks.push_back(
        check_against_reference(kernels, compute, trials, {Operation::cudnn_attention}).front());
  return checks;
}

}  // namespace weft
