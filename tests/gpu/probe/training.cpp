#include <fstream>
#include <sstream>

#include <ATen/ops/empty.h>

#include "probe/probe.h"
#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/base/stopwatch.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/step/next_token.h"
#include "weft/step/optimizer.h"

#ifdef WEFT_REAL_GPU
#include <c10/cuda/CUDAFunctions.h>
#endif

namespace weft::probe {
namespace {

class Numbers {
 public:
  explicit Numbers(const Path& file) {
    std::ifstream lines(file);
    for (std::string name; lines >> name;) lines >> values_[name];
  }

  double real(const std::string& name) const { return values_.at(name); }
  int64_t operator[](const std::string& name) const { return std::llround(real(name)); }
  bool has(const std::string& name) const { return real(name) != 0; }
  DType type(const std::string& name) const { return has(name) ? at::kBFloat16 : at::kFloat; }

 private:
  std::map<std::string, double> values_;
};

/// With Qwen2's biases, and a tied head.
Architecture llama_of(const Numbers& job) {
  Architecture model{.vocabulary = job["vocabulary"],
                     .hidden = job["hidden"],
                     .layers = job["layers"],
                     .heads = job["heads"],
                     .kv_heads = job["kv_heads"],
                     .head_dim = job["head_dim"],
                     .mlp_width = job["mlp_width"],
                     .norm = NormKind::rms,
                     .norm_epsilon = 1e-6,
                     .activation = Activation::silu,
                     .gated = true,
                     .qkv_bias = true,
                     .attention_scale = 1 / std::sqrt(job["head_dim"]),
                     .tied_head = true};
  model.layer_kinds.resize(model.layers);
  if (job.has("window")) model.layer_kinds.front().window = job["window"];
  if (job.has("soft_cap")) model.attention_soft_cap = job.real("soft_cap");
  model.rotaries = {{.theta = 1e4,
                     .width = model.head_dim,
                     .frequencies = floats_of(rotary_periods(1e4, model.head_dim).reciprocal())}};
  model.names = {.token_embedding = "embedding",
                 .blocks = "blocks",
                 .attention_norm = "attention_norm",
                 .qkv = {"q", "k", "v"},
                 .attention_output = "o",
                 .mlp_norm = "mlp_norm",
                 .mlp = {{"gate", "up"}, "down"},
                 .final_norm = "norm"};
  return model;
}

void load_weights(Decoder& decoder, const Path& folder) {
  for (const Parameter& weight : decoder.parameters()) {
    if (!std::filesystem::exists(folder)) {
      Tensor value = weight.value;
      value.normal_(weight.stored.name.ends_with("norm.weight") ? 1 : 0, 0.02);
      continue;
    }
    const Tensor values = at::empty(weight.value.sizes(), at::kFloat);
    InputFile(folder / weight.stored.name)
        .read(0, {static_cast<char*>(values.data_ptr()), values.nbytes()});
    weight.value.copy_(values);
  }
  decoder.note_change();
}

void save_gradients(const Decoder& decoder, const Path& folder) {
  for (const Parameter& weight : decoder.parameters()) {
    const Tensor values = weight.gradient.contiguous().cpu();
    write_file(folder / weight.stored.name,
               {static_cast<char*>(values.data_ptr()), values.nbytes()});
  }
}

std::vector<std::vector<int32_t>> read_rows(const Path& file) {
  std::vector<std::vector<int32_t>> rows;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream ids(line);
    rows.emplace_back(std::istream_iterator<int32_t>(ids), std::istream_iterator<int32_t>());
  }
  return rows;
}

/// Has libtorch throw where one of its operators would make the host wait.
void forbid_waits([[maybe_unused]] bool is_forbidden) {
#ifdef WEFT_REAL_GPU
  using enum c10::cuda::SyncDebugMode;
  c10::cuda::warning_state().set_sync_debug_mode(is_forbidden ? L_ERROR : L_DISABLED);
#endif
}

Tensor differentiate(Decoder& decoder, std::span<const ExampleView> examples, const Numbers& job) {
  int64_t targets = 0;
  for (const ExampleView& example : examples) targets += example.targets();
  NextTokenLoss loss(decoder, {job["loss_chunk"], job["recomputed_blocks"]}, targets);
  while (!examples.empty()) {
    const auto some = examples.first(std::min<size_t>(job["rows_at_once"], examples.size()));
    examples = examples.subspan(some.size());
    loss.differentiate(make_batch(some, {}).to(decoder.device()), {}, examples.empty());
  }
  return loss.total().loss;
}

}  // namespace

void train(Gpu& gpu, const Path& folder) {
  const Numbers job(folder / "numbers");
  const CudaKernels kernels(gpu);
  const Mesh mesh;
  Decoder decoder(
      llama_of(job), mesh, kernels,
      {{.type = job.type("bfloat16")},
       {.trains = true, .matrices = job.type("bfloat16_weights"), .on_host = job.has("offloads")}});
  load_weights(decoder, folder / "weights");
  const auto optimizer = make_optimizer(decoder.parameters(), mesh, kernels,
                                        {.epsilon = job.real("epsilon"),
                                         .weight_decay = job.real("weight_decay"),
                                         .offloads = job.has("offloads")});
  const std::vector<std::vector<int32_t>> rows = read_rows(folder / "rows");
  std::vector<ExampleView> examples;
  examples.reserve(rows.size());
  for (const std::vector<int32_t>& row : rows) examples.push_back({row, row});

  const auto update = [&](int64_t step, bool may_wait) {
    wait_for_device(gpu.device());
    const Stopwatch stopwatch;
    forbid_waits(!may_wait);
    const Tensor loss = differentiate(decoder, examples, job);
    if (step == 1 && std::filesystem::exists(folder / "gradients"))
      save_gradients(decoder, folder / "gradients");
    const Tensor norm = optimizer->update({step, step, job.real("learning_rate")}, loss);
    decoder.note_change();
    forbid_waits(false);
    wait_for_device(gpu.device());
    return fmt::format("{} {} {} {}", loss.item<double>(), norm.item<double>(), stopwatch.seconds(),
                       gpu.peak_bytes());
  };
  for (int64_t step = 1; step <= job["steps"]; ++step) fmt::print("{}\n", update(step, step == 1));
  if (!job.has("profiles")) return;
  Profile profile([&] { wait_for_device(gpu.device()); });
  {
    const Profile::Recording recording(&profile);
    update(job["steps"] + 1, /*may_wait=*/true);
  }
  write_file(folder / "profile", profile.table());
}

}  // namespace weft::probe
