#include <ATen/Parallel.h>

#include "weft/backend/backend.h"
#include "weft/backend/backends.h"
#include "weft/base/host.h"
#include "weft/cli/commands.h"
#include "weft/cli/ranks.h"
#include "weft/job/data_input.h"
#include "weft/job/sharding.h"
#include "weft/job/summary.h"
#include "weft/job/turn_tokens.h"
#include "weft/job/weight_storage.h"
#include "weft/kernels/cuda/gpu.h"
#include "weft/plan/plan_report.h"
#include "weft/settings/method_keys.h"

namespace weft::cli {
namespace {

MeshShape mesh_to_plan(const Settings& settings) {
  const int64_t named = settings.nproc * settings.num_processes.value_or(1);
  if (!settings.devices && named == 1) return intended_mesh(settings);
  return resolve_mesh(settings.mesh, static_cast<int>(settings.devices.value_or(named)));
}

/// The kind of device to plan for, and the memory of each.
struct Target {
  Device device;
  int64_t memory;
  std::string owner;
};

Target target_of(const Settings& settings) {
  const int64_t of_host = memory_room().free / settings.nproc;
  if (!settings.gpu.empty()) {
    const GpuModel& gpu_model = *std::ranges::find(known_gpus(), settings.gpu, &GpuModel::key);
    return {Device::gpu(&gpu_model), std::llround(1e9 * gpu_model.gigabytes), "the GPU's "};
  }
  if (const TpuModel* model = tpu_named(settings.tpu).model) {
    return {Device::tpu(model), model->bytes(), "the device's "};
  }
  if (settings.device == "tpu") return {Device::tpu(nullptr), of_host, "this host's "};
  if (settings.devices) return {Device::gpu(), of_host, "this host's "};
  if (usable_gpus(settings) == 0) {
    const int threads = std::max<int>(1, usable_cores() / settings.nproc);
    return {Device::cpu(threads, mesh_to_plan(settings).ranks()), of_host, "this host's "};
  }
  const Gpu& gpu = claim_gpu(0);
  Device device = Device::gpu(model_of(gpu.info()));
  device.host_room = static_cast<double>(of_host);
  device.multiplies_bfloat16 = gpu.info().has_bfloat16();
  return {device, gpu.room().free, "the GPU's free "};
}

/// Gives the device a speed, so that the plan has times. A CPU's is measured, if they are asked
/// for.
void add_speeds(Device& device, const Settings& settings) {
  // The shares of a matmul's peak rate that whole steps reach.
  constexpr double sustained_on_gpu = 0.4;
  constexpr double sustained_on_cpu = 0.8;
  constexpr double usual_gbps = 200;
  const std::optional<double> given = settings.network_gbps;
  const DType type = compute_type(settings);
  if (device.gpu_model != nullptr) {
    device.flops_per_second = sustained_on_gpu * device.gpu_model->rate(type == at::kBFloat16);
  } else if (given && device.is_cpu()) {
    // On all cores, since busy neighbours slow a core down.
    at::set_num_threads(static_cast<int>(usable_cores()));
    double rate = 0;
    for (int round = 0; round < 20; ++round)
      rate = std::max(rate, measure_matmul_rate(cpu_kernels(), type, 1024));
    device.flops_per_second = sustained_on_cpu * rate / settings.nproc;
  } else if (given) {
    device.flops_per_far_byte *= usual_gbps / *given;
  }
  if (device.flops_per_second > 0)
    device.flops_per_far_byte = device.flops_per_second / (given.value_or(usual_gbps) * 1e9 / 8);
}

/// A plan reads no data, so it assumes that every row has the maximum length.
Workload workload_of(Settings settings, const ModelInput& model, Device device) {
  const MeshShape mesh = mesh_to_plan(settings);
  if (model.text().has_tokenizer()) device.add_tokenizer(model.architecture().vocabulary);
  if (settings.dtype == "auto" || (device.is_gpu && !device.multiplies_bfloat16))
    settings.dtype = dtype_choice(device.multiplies_bfloat16);
  add_speeds(device, settings);
  if (const auto rows = settings.per_device_train_batch_size)
    settings.total_batch_size = *rows * mesh.size(data_axes);
  settings.max_length = resolve_max_length(settings, model);
  // Rewards without anything to evaluate on can only be for training.
  if (settings.objective == "auto" && !settings.reward_funcs.empty() && !has_own_eval(settings))
    settings.objective = "grpo";
  if (settings.trains_on_samples()) settle_sampling(settings);
  const int64_t sides = settings.wants_pairs() ? 2 : 1;
  const int64_t length = *settings.max_length * sides;
  Workload work{
      Command::train,
      settings,
      model.architecture(),
      mesh,
      device,
      {.longest = length, .mean = static_cast<double>(length), .count = INT64_MAX, .sides = sides},
      {},
      settings.reward_funcs.empty() || (settings.objective == "grpo" && !has_own_eval(settings))
          ? GenerationSizes()
          : GenerationSizes::of(INT32_MAX, *settings.max_length, settings, model.architecture()),
      frozen_models(settings, model)};
  work.add_method(PrefixSharing(work.model).is_on() && settings.micro_batch_size != 1);
  return work;
}

int64_t bytes_in_final_model(const Settings& settings, const Architecture& model) {
  const bool is_wide = settings.save_dtype == "auto"
                           ? model.adapter.exists() || model.adapter.base_type == at::kFloat
                           : settings.save_dtype == "float32";
  int64_t elements = 0;
  for (const StoredTensor& tensor : saved_tensors(model)) elements += tensor.elements();
  return elements * (is_wide ? 4 : 2);
}

}  // namespace

void plan(Settings settings) {
  announce(Command::plan, settings);
  check_partition_rules(settings);
  ModelInput model(settings, Command::train);
  resolve_load_in_4bit(settings, model);
  avoid_unsafe_dtype(settings, model);
  assume_turn_tokens(settings, model);
  summarize_model(model, /*reads_weights=*/false);
  summarize_frozen(settings, model.architecture());

  const Target target = target_of(settings);
  if (target.device.is_tpu) check_model_for_tpus(model.architecture());
  const int64_t limit = settings.memory_limit ? settings.memory_limit->bytes : target.memory;
  PlanReport plan_report{workload_of(settings, model, target.device), limit, target.owner};
  Workload& work = plan_report.work;
  if (settings.devices) plan_report.ranking = rank_meshes(work, limit);
  if (settings.devices && settings.mesh == all_along_fsdp)
    work.mesh = plan_report.ranking.front().mesh;
  report_sharding(Sharding(settings, work.model), work.mesh, settings, Command::plan);
  plan_report.plan = make_plan(work, limit);
  if (!plan_report.plan.fits) plan_report.remedies = find_remedies(work, limit);
  plan_report.checkpoint_bytes = bytes_in_checkpoint(settings, work.model);
  plan_report.model_bytes = bytes_in_final_model(settings, work.model);
  print(settings.json ? plan_report.to_json().dump() + '\n' : plan_report.to_text());
}

}  // namespace weft::cli
