#include "weft/plan/workload.h"

#include <numeric>

#include "weft/backend/backend.h"
#include "weft/base/host.h"
#include "weft/data/prompt_file.h"
#include "weft/kernels/cpu/matmul.h"
#include "weft/kernels/cuda/gpu.h"
#include "weft/kernels/device.h"

namespace weft {
namespace {

/// What a process has allocated before it reads anything, plus a margin.
constexpr int64_t allocated_at_start = 72'000'000;
/// Coarse, so that the same job gets the same plan each time.
constexpr int64_t allocated_step = 16'000'000;
/// The memory that loading the CUDA libraries adds even if they are unused, and the part of it that
/// they allocate.
constexpr double cuda_libraries_bytes = 230e6;
constexpr int64_t allocated_by_cuda_libraries = 125'000'000;
constexpr double tokenizer_bytes_per_token = 600;
constexpr double nccl_channel_bytes = 15e6;
constexpr double nccl_group_bytes = 500e6;

bool loads_cuda() { return native_gpu_driver() != nullptr; }

void estimate_sharing(const Examples& examples, const PrefixSharing& sharing, int64_t rows_per_step,
                      bool is_shuffled, RowSizes& sizes) {
  constexpr int64_t most_samples = 16;
  constexpr int64_t most_rows = 128;
  const int64_t size = std::min({rows_per_step, most_rows, sizes.count});
  const int64_t steps = sizes.count / size;
  const int64_t samples = std::min(steps, most_samples);
  Rows order(is_shuffled ? sizes.count : 0);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t sample = 0; sample < samples; ++sample) {
    Rows rows(size);
    std::iota(rows.begin(), rows.end(), sample * steps / samples * size);
    for (int64_t place = sample * size; is_shuffled && place < (sample + 1) * size; ++place) {
      std::swap(order[place], order[place + RandomKey(0).bits(place) % (sizes.count - place)]);
      rows[place % size] = order[place];
    }
    double apart = 0;
    for (const int64_t row : rows) apart += computed_tokens(examples, {&row, 1}, sharing);
    const double together = computed_tokens(examples, rows, sharing);
    const double common = size > 1 ? (apart - together) / (size - 1) : 0;
    sizes.common += common / samples;
    sizes.shared += (common + (computed_tokens(examples, rows, {}) - apart) / size) / samples;
  }
}

int64_t longest_row(const Examples& examples, const PrefixSharing& sharing) {
  int64_t longest = 0;
  for (int64_t row = 0; row < examples.rows(); ++row) {
    if (examples.tokens_in_row(row) > longest)
      longest = std::max(longest, computed_tokens(examples, {&row, 1}, sharing));
  }
  return longest;
}

}  // namespace

RowSizes RowSizes::of(const Examples& examples, const PrefixSharing& sharing, int64_t rows_per_step,
                      bool is_shuffled) {
  RowSizes sizes{.count = examples.rows(), .sides = examples.has_pairs() ? 2 : 1};
  for (int64_t row = 0; row < sizes.count; ++row) {
    sizes.longest = std::max(sizes.longest, examples.tokens_in_row(row));
  }
  sizes.mean = static_cast<double>(examples.tokens()) / std::max<int64_t>(sizes.count, 1);
  if (!sharing.is_on() || sizes.count == 0) return sizes;
  estimate_sharing(examples, sharing, rows_per_step, is_shuffled, sizes);
  if (examples.has_pairs() && sizes.shared > 0) sizes.longest_pair = longest_row(examples, sharing);
  return sizes;
}

// docs/memory.md explains these figures.
GenerationSizes GenerationSizes::of(int64_t prompts, int64_t length,
                                    const GenerationSettings& settings, const Architecture& model) {
  const int64_t longest = std::min(model.context_length(), length + new_token_limit(settings));
  return {prompts * samples_per_prompt(settings), longest, static_cast<double>(longest), length};
}

GenerationSizes GenerationSizes::of(const PromptFile& prompts, const GenerationSettings& settings,
                                    const Architecture& model) {
  GenerationSizes sizes = of(prompts.size(), prompts.longest(), settings, model);
  sizes.mean = of(1, divide_up(prompts.tokens(), prompts.size()), settings, model).mean;
  return sizes;
}

Device Device::cpu(int threads, int ranks) {
  return {.threads = threads,
          .multiplies_bfloat16 = cpu_multiplies_bfloat16(),
          .program_bytes = 180e6 + (2e6 + matmul_scratch_bytes) * threads +
                           (loads_cuda() ? cuda_libraries_bytes : 0),
          // With so few cores, two passes of 1024 tokens are as fast as one of 2048.
          .most_tokens = threads <= 2 && ranks == 1 ? 2047 : 2048,
          .most_loss_chunk = ExecutionPlan().loss_chunk,
          .margin = 0.02,
          .pass_tokens = 48,
          .per_host = 1,
          .flops_per_near_byte = 200,
          .flops_per_far_byte = 200};
}

void Device::add_what_is_allocated() {
  if (!is_cpu()) return;
  const int64_t counted = allocated_at_start + (loads_cuda() ? allocated_by_cuda_libraries : 0);
  const int64_t more = std::max<int64_t>(0, allocated_memory_bytes() - counted);
  program_bytes += round_up(more, allocated_step);
}

void Device::add_tokenizer(int64_t vocabulary) {
  if (is_cpu()) program_bytes += tokenizer_bytes_per_token * vocabulary;
}

Device Device::gpu(const GpuModel* gpu_model) {
  return {.is_gpu = true,
          .gpu_model = gpu_model,
          .multiplies_bfloat16 = gpu_model == nullptr || gpu_model->bfloat16_rate > 0,
          .program_bytes = 1e9,
          .most_tokens = 16384,
          .most_loss_chunk = 4096,
          .margin = 0.05,
          .pass_tokens = 256,
          .per_host = 8,
          .flops_per_near_byte = 2'000,
          .flops_per_far_byte = 16'000,
          .flops_per_offloaded_byte = 16'000,
          .flops_per_memory_byte = 200};
}

// The TPU interconnect spans hosts, so near and far bytes cost the same.
Device Device::tpu(const TpuModel* model) {
  return {.is_tpu = true,
          .chip = model,
          .program_bytes = model != nullptr ? 1e9 : 0,
          .most_tokens = 16384,
          .most_loss_chunk = 2048,
          .margin = 0.1,
          .pass_tokens = 256,
          .per_host = 1,
          .flops_per_near_byte = 2'000,
          .flops_per_far_byte = 2'000};
}

Device Device::claimed(const ClusterHardware& hardware, int ranks) {
  if (hardware.tpus != nullptr) return tpu(tpu_named(hardware.tpus->kind).model);
  if (own_gpu() == nullptr) return cpu(hardware.threads, ranks);
  Device device = gpu(model_of(own_gpu()->info()));
  device.host_room = static_cast<double>(hardware.least_host_room.free);
  return device;
}

void Workload::add_method(bool shares) {
  if (settings.objective == "kto") {
    // Its KL estimate scores one row's prompt with another row's answer.
    const int64_t longest = std::max(rows.longest, eval_rows.longest);
    const int64_t limit =
        settings.truncation == true ? *settings.max_length : model.context_length();
    eval_rows.longest = std::max(longest, std::min(2 * longest, limit));
    eval_rows.count = std::max(eval_rows.count, std::min(rows.count, settings.rows_per_step()));
  }
  if (!settings.trains_on_samples() || rows.count == 0) return;
  const int64_t group = settings.group_size();
  const int64_t prompts = trains() ? std::min(rows.count, settings.rows_per_step()) : rows.count;
  const int64_t longest_prompt = std::max(rows.longest, eval_rows.longest);
  const GenerationSizes own = GenerationSizes::of(prompts, longest_prompt, settings, model);
  generated = {
      std::max(generated.count, own.count), std::max(generated.longest, own.longest),
      std::max(generated.mean, GenerationSizes::of(1, std::ceil(rows.mean), settings, model).mean),
      std::max(generated.longest_prompt, longest_prompt)};
  if (shares) rows.shared += (rows.mean - rows.shared) * (group - 1) / group;
  rows.count = std::min<int64_t>(rows.count, INT32_MAX) * group;
  for (RowSizes* sizes : {&rows, &eval_rows}) {
    if (sizes->count == 0) continue;
    sizes->longest = std::max(sizes->longest, own.longest);
    sizes->mean = std::min<double>(sizes->longest, sizes->mean + new_token_limit(settings));
  }
}

bool Workload::has_quantized_weights() const {
  const bool stay_as_published = !device.is_tpu && (model.adapter.exists() || !trains());
  return settings.load_in_4bit == true ||
         (stay_as_published && model.quantization.method != Quantization::Method::none);
}

bool Workload::kernels_convert_weights() const {
  return device.is_cpu() && (device.multiplies_bfloat16 || compute_type(settings) == at::kFloat);
}

double Workload::program_bytes() const {
  if (!device.is_gpu) return device.program_bytes;
  // NCCL opens channels to each peer on the host, and many more if the whole group is on NVLink.
  const auto of_peers = [&](int ranks) {
    const bool is_wide =
        ranks <= device.per_host && (device.gpu_model == nullptr || device.gpu_model->has_nvlink);
    return (std::min(ranks, device.per_host) - 1) * (is_wide ? 32 : 2) * nccl_channel_bytes;
  };
  const int neighbours = mesh.size(activation_axes);
  // Each further group of ranks has a communicator of its own.
  std::set<Axes> of_weights{mesh.in_use({all_axes.begin(), all_axes.end()}), {}};
  for (const Axes& axes : weight_group_axes) of_weights.insert(mesh.in_use(axes));
  const int tp = mesh.size(Axis::tp);
  const int64_t groups = std::max<int64_t>(std::ssize(of_weights) - 2, 0) +
                         (neighbours > 1 ? 1 : 0) + (tp > 1 && tp < neighbours ? 1 : 0);
  return device.program_bytes + of_peers(mesh.ranks()) + of_peers(neighbours) +
         groups * nccl_group_bytes;
}

int64_t Workload::rows_per_rank() const {
  const int64_t per_step = settings.total_batch_size * settings.gradient_accumulation_steps;
  return divide_up(trains() ? std::min(per_step, rows.count) : rows.count, mesh.size(data_axes));
}

}  // namespace weft
