#include <c10/util/ScopeExit.h>

#include "settings/read.h"
#include "weft/settings/setting_info.h"

namespace weft {
namespace {

constexpr const char* trl_job = "model_name_or_path: m\ndataset_name: d\n";
constexpr const char* axolotl_job = "base_model: m\ndatasets: [{path: d, type: chat_template}]\n";
constexpr const char* factory_job = "model_name_or_path: m\nstage: sft\ndataset: d.json\n";
constexpr const char* easydel_job = "model: {name_or_path: m}\nmixture: {informs: [{type: d}]}\n";

Settings read_job(const std::string& yaml, Names flags = {}) {
  // The notes would fill the test log.
  testing::internal::CaptureStderr();
  const auto release = c10::make_scope_exit(testing::internal::GetCapturedStderr);
  const ScratchFolder folder;
  flags.insert(flags.begin(), folder.write("job.yaml", yaml));
  return read_settings(Command::train, flags);
}

struct Meaning {
  std::string job;
  std::string more;
  const char* settings;  ///< as JSON
};

// NOLINTNEXTLINE(readability-function-size): it is one table
std::vector<Meaning> meanings() {
  // clang-format off
  return {
    {trl_job, "", R"({"num_train_epochs": 3, "max_length": 1024, "assistant_only_loss": false})"},
    {trl_job, "dialect: weft", R"({"num_train_epochs": 1, "max_length": null})"},
    {trl_job, "max_length: null\ncompletion_only_loss: null", R"({"max_length": 0, "assistant_only_loss": false})"},
    {trl_job, "lora_r: 4", R"({"lora_rank": 0})"},
    {trl_job, "use_peft: true\nlora_r: 4\nlora_target_modules: null",
     R"({"lora_alpha": 32, "lora_dropout": 0.05, "lora_targets": ["peft-default"], "scale_lr_for_lora": false})"},
    {trl_job, "lr_scheduler_type: constant\nwarmup_ratio: 0.1", R"({"warmup_steps": 0})"},
    {trl_job, "reward_funcs: [think_format_reward]",
     R"({"objective": "grpo", "max_length": null, "reward_funcs": ["trl.rewards.think_format_reward"]})"},
    {trl_job, "model_init_kwargs: {revision: v2, dtype: bfloat16}", R"({"model_revision": "v2", "dtype": "bfloat16"})"},
    {trl_job, "num_processes: 2\nper_device_train_batch_size: 3", R"({"nproc": 2, "total_batch_size": 6})"},
    {trl_job, "datasets: [{path: a, name: c, fraction: 0.75}, {path: json, data_files: b.json, fraction: 0.25}]",
     R"({"dataset": ["a", "b.json"], "dataset_options": [{"config": "c"}, {}],
         "dataset_weights": [0.75, 0.25], "dataset_stopping_strategy": "first_exhausted"})"},
    {trl_job, "dataset_mixture: {datasets: [{id: a, split: x, columns: [messages], weight: 0.5}], test_split_size: 9}",
     R"({"dataset_options": [{"split": "x", "sample": 0.5, "keep": ["messages"]}], "eval_split": 9})"},

    {axolotl_job, "micro_batch_size: 2\ngradient_accumulation_steps: 3",
     R"({"total_batch_size": 2, "gradient_accumulation_steps": 3, "micro_batch_size": null})"},
    {axolotl_job, "", R"({"model": "m", "total_batch_size": 1, "max_length": 512, "on_long_row": "drop",
                          "scheduler": "cosine", "warmup_steps": 0.03, "assistant_only_loss": true})"},
    {axolotl_job, "adapter:\nlora_r: 8", R"({"lora_rank": null, "use_peft": null})"},
    {axolotl_job, "adapter: qlora\nlora_r: 8\nlora_alpha: 4\nlora_target_linear: true\npeft_use_dora: true",
     R"({"lora_rank": 8, "lora_alpha": 4, "lora_targets": ["all-linear"], "use_dora": true})"},
    {axolotl_job, "adapter: lora\nlora_model_dir: a\nlora_r: 8", R"({"model": "a", "base_model": "m", "lora_rank": null})"},
    {axolotl_job, "num_epochs: 2\nevals_per_epoch: 4\nsaves_per_epoch: 1\nval_set_size: 0.1",
     R"({"eval_steps": 0.125, "save_steps": 0.5, "eval_split": 0.1})"},
    {axolotl_job, "evals_per_epoch: 4\nval_set_size: 0", R"({"eval_steps": null, "do_eval": null})"},
    {axolotl_job, "train_on_inputs: true\nchat_template: gemma3", R"({"assistant_only_loss": false, "chat_template": "gemma"})"},
    {axolotl_job, "rl: ipo\nrl_beta: 0.5", R"({"objective": "dpo", "loss_type": "ipo", "beta": 0.5})"},
    {axolotl_job, "unfrozen_parameters: ['^lm_head.weight$', 'model.layers.1.+']",
     R"json({"frozen_weights": ["^(?!^lm_head\\.weight$|model\\.layers\\.1.+)"]})json"},

    {factory_job, "", R"({"lora_rank": 8, "learning_rate": 5e-5, "num_train_epochs": 3, "max_length": 2048})"},
    {factory_job, "finetuning_type: full\nlora_rank: 4\nmax_length: 9", R"({"lora_rank": null, "max_length": 2048})"},
    {factory_job, "finetuning_type: freeze", R"({"trainable_layers": 2, "lora_rank": null})"},
    {factory_job, "max_samples: 7\nquantization_bit: 4\nddp_timeout: 180000000",
     R"({"dataset_options": [{"split": "[:7]"}], "load_in_4bit": true, "timeout": "600s"})"},
    {"model_name_or_path: m\nstage: dpo\n", "pref_loss: simpo\npref_beta: 2", R"({"objective": "simpo", "beta": 2})"},

    {easydel_job, "trainer: {trainer_type: sft, max_training_steps: 5, gradient_accumulation_steps: 2}",
     R"({"max_steps": 5, "total_batch_size": 32, "scheduler": "constant", "max_grad_norm": 0})"},
    {easydel_job, "reward_model: {name_or_path: r}\ntrainer: {trainer_type: grpo, total_batch_size: 2}",
     R"({"total_batch_size": 8, "num_generations": 4, "beta": 0.04, "reward_funcs": ["r"]})"},
  };
  // clang-format on
}

TEST(Dialects, AFileHasItsToolsMeaningsAndDefaults) {
  for (const auto& [job, more, expected] : meanings()) {
    const Settings settings = read_job(job + more);
    const Json wanted = Json::parse(expected);
    for (const auto& [key, value] : wanted.items())
      EXPECT_EQ(find_setting(key)->get(settings), value) << key << " of " << job << more;
  }
}

TEST(Dialects, ThePrintedConfigIsTheSameJob) {
  for (const auto& [job, more, expected] : meanings()) {
    const std::string printed = to_short_yaml(read_job(job + more, {"--print_config"}));
    EXPECT_EQ(to_yaml(read_job(printed), Command::train),
              to_yaml(read_job(job + more), Command::train));
  }
}

TEST(Dialects, AFlagOverridesTheFileUnderEitherName) {
  const std::string job = axolotl_job + std::string("num_epochs: 2\nsample_packing: true\n");
  EXPECT_EQ(read_job(job, {"--num_epochs", "5"}).num_train_epochs, 5);
  EXPECT_EQ(read_job(job, {"--num_train_epochs", "5"}).num_train_epochs, 5);
  EXPECT_EQ(read_job(job, {"--micro_batch_size", "3"}).total_batch_size, 3);
  EXPECT_EQ(read_job(job, {"--total_batch_size", "3"}).total_batch_size, 3);
  EXPECT_FALSE(read_job(job, {"--no_sample_packing"}).packing);
  EXPECT_FALSE(read_job(job, {"--no-packing"}).packing);
  EXPECT_TRUE(read_job(job, {"--dataset", "other"}).dataset_options.empty());
  EXPECT_EQ(read_job(factory_job, {"--max_length", "9"}).max_length, 9);
  EXPECT_THAT([] { read_job(trl_job, {"--no_seed"}); }, rejects_with("--no_seed"));
}

TEST(Dialects, EveryProblemIsListedWithItsLine) {
  const std::string job =
      "base_model: m\ndatasets:\n  - path: d\n    type: jeopardy\n    spllit: x\n"
      "sequence_lenn: 9\nrelora: true\nnum_epochs: many\nload_best_model_at_end: true\n";
  EXPECT_THAT([&] { read_job(job); },
              rejects_with("6 problems", "line 4: \"type\"", "line 5", "nearest is split", "line 6",
                           "nearest is sequence_len", "line 7", "line 8", "line 9"));
  EXPECT_THAT([] { read("sequence_len: 9"); }, rejects_with("nearest is max_length"));
}

TEST(SourceOptions, SlicesAreThoseOfDatasets) {
  const auto rows = [](const char* text) {
    return SplitSlice::parse(text).rows([] { return 50; }).overlap({0, 50});
  };
  EXPECT_EQ(rows("train"), (Range{0, 50}));
  EXPECT_EQ(rows("train[:5%]"), (Range{0, 2}));  // 2.5 goes to the even row
  EXPECT_EQ(rows("train[7%:-10]"), (Range{4, 40}));
  EXPECT_EQ(rows("[-20%:99]"), (Range{40, 50}));
  for (const char* wrong : {"train[", "train[5]", "train[:101%]", "train+test", "train[:1.5%]"})
    EXPECT_THROW(SplitSlice::parse(wrong), InputError) << wrong;
}

}  // namespace
}  // namespace weft
