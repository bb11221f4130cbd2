#include <random>
#include <set>

#include "settings/read.h"
#include "weft/settings/foreign_keys.h"

namespace weft {
namespace {

TEST(OtherTools, TheirValuesBecomeWefts) {
  const std::vector<std::tuple<std::string, std::string, Json>> cases{
      {"optim: adamw_torch_fused", "optimizer", "adamw"},
      {"optim: paged_adamw_8bit", "optimizer", "adamw_8bit"},
      {"optim: paged_lion_32bit", "optimizer", "lion"},
      {"optimizer: adafactor", "optimizer", "adafactor"},
      {"scheduler: None", "scheduler", "constant"},
      {"scheduler: none\nlearning_rate_end: 5e-6", "learning_rate_end", 0},
      {"scheduler: warm_up_linear", "scheduler", "linear"},
      {"scheduler: warm_up_cosine", "scheduler", "cosine"},
      {"attn_mechanism: normal", "attn_mechanism", "vanilla"},
      {"attn_mechanism: sharded_vanilla\nuse_flash_attention: false", "attn_mechanism", "vanilla"},
      {"attn_mechanism: splash", "attn_mechanism", "flash"},
      {"attn_mechanism: cudnn", "attn_mechanism", "auto"},
      {"attn_mechanism: local_ring", "attn_mechanism", "ring"},
      {"attn_mechanism: wise_ring\nuse_flash_attention: true", "attn_mechanism", "ring"},
      {"use_flash_attention: true", "attn_mechanism", "flash"},
      {"use_flash_attention: false", "attn_mechanism", "auto"},
      {"attn_implementation: flash_attention_2", "attn_mechanism", "flash"},
      {"attn_implementation: eager", "attn_mechanism", "vanilla"},
      {"attn_implementation: sdpa", "attn_mechanism", "auto"},
      {"param_dtype: jnp.bfloat16", "param_dtype", "bfloat16"},
      {"torch_dtype: bfloat16", "dtype", "bfloat16"},
      {"torch_dtype: float32\nbf16: true", "dtype", "bfloat16"},
      {"dtype: float32\nbf16: true", "dtype", "bfloat16"},
      {"save_steps: 0", "save_steps", nullptr},
      {"completion_only_loss: false", "assistant_only_loss", false},
      {"completion_only_loss: true\nassistant_only_loss: false", "assistant_only_loss", true},
      {"save_total_limit: null", "save_total_limit", 0},
      {"max_grad_norm: null", "max_grad_norm", 0},
      {"resume_from_checkpoint: None", "resume", "auto"},
      {"metric_for_best_model: eval_loss", "metric_for_best_model", "loss"},
      {"model_name: mine", "run_name", "mine"},
      {"backend: None", "device", "auto"},
      {"ckpt_path: state.easy", "model", "state.easy"},
      {"checkpoint_path: state.easy", "base_model", "m"},
      {"checkpoint_path: .", "base_model", nullptr},
      {"report_to: all", "report_to", Json::array({"tensorboard", "wandb"})},
      {"report_to: [None]", "report_to", nullptr},
      {"report_to: ''", "report_to", nullptr},
      {"report_to: all\nuse_wandb: false", "report_to", Json::array({"tensorboard"})},
      {"push_to_hub: true\nhub_strategy: all_checkpoints", "hub_strategy", "checkpoint"},
      {"push_to_hub: true\nhub_private_repo: null", "hub_private_repo", true},
      {"hub_token: hf_secret", "hub_token", nullptr},
  };
  for (const auto& [yaml, key, value] : cases) {
    EXPECT_EQ(find_setting(key)->get(read(yaml)), value) << yaml;
  }
}

TEST(OtherTools, WhatWeftLacksIsRefusedUnlessItIsOff) {
  const std::vector<std::array<std::string, 4>> cases{
      {"fp16", "true", "false", "--bf16"},
      {"dataloader_drop_last", "true", "false", "drops no row"},
      {"packing_strategy", "wrapped", "bfd", "best fit"},
      {"rpo_alpha", "1", "null", "--loss_type sigmoid,sft"},
      {"extra_optimizer_kwargs", "{b1: 0.5}", "{}", "adam_beta1"},
      {"torch_dtype", "float16", "auto", "--dtype"},
  };
  for (const auto& [key, on, off, remedy] : cases) {
    const std::string line = fmt::format("{}: {}", key, on);
    EXPECT_THAT([&] { read(line); }, rejects_with("line 1", key, remedy));
    EXPECT_NO_THROW(read(fmt::format("{}: {}", key, off))) << key;
    EXPECT_NO_THROW(read(line, {"--" + key, off})) << key;
  }
  EXPECT_THAT([] { read("optim: sgd"); }, rejects_with("line 1", "optim", "adafactor"));
  EXPECT_THAT([] { read("fp16: true", {"--seq_kd"}); }, rejects_with("fp16", "--seq_kd"));
  EXPECT_THAT([] { read("attn_mechanism: normal\nuse_flash_attention: true"); },
              rejects_with("line 1", "line 2"));
}

TEST(OtherTools, UsePeftDecidesInAFileAndGivesWayToAFlag) {
  EXPECT_EQ(read("use_peft: true\nlora_r: 4").lora_rank, 4);
  EXPECT_EQ(read("use_peft: false\nlora_r: 4").lora_rank, 0);
  EXPECT_EQ(read("use_peft: false", {"--lora_r=4"}).lora_rank, 4);
  EXPECT_EQ(read("use_peft: true\nlora_r: 4", {"--use_peft=false"}).lora_rank, 0);
  EXPECT_EQ(read("use_peft: true", {"--lora_rank=0"}).use_peft, std::nullopt);
  EXPECT_EQ(read("loss_type: [ipo]").loss_type.items.front().name(), "ipo");
  EXPECT_THAT([] { read("use_peft: true\nlora_r: 0"); }, rejects_with("line 1", "line 2"));
}

TEST(OtherTools, MaxTrainingStepsCountsBatches) {
  const std::string job = "max_training_steps: 9\ngradient_accumulation_steps: 4";
  EXPECT_EQ(read(job).max_steps, 2);
  EXPECT_EQ(read(to_yaml(read(job), Command::train)).max_training_steps, 9);
  EXPECT_EQ(read(job, {"--max_steps=7"}).max_steps, 7);
  EXPECT_EQ(read(job, {"--max_steps=7"}).max_training_steps, std::nullopt);
  EXPECT_EQ(result_hash(read("max_training_steps: 9")), result_hash(read("max_steps: 9")));
  EXPECT_THAT([&] { read(job + "\nmax_steps: 2"); }, rejects_with("line 1", "line 3"));
  EXPECT_THAT([&] { read(job, {"--max_training_steps=3"}); }, rejects_with("one step takes 4"));
}

TEST(OtherTools, StreamingKeepsTheOrderAndTheRunsName) {
  const std::string job = "dataset_streaming: true\nmax_steps: 3";
  EXPECT_FALSE(read(job).shuffle);
  EXPECT_TRUE(read(job, {"--shuffle"}).shuffle);
  EXPECT_EQ(result_hash(read(job)), result_hash(read("max_steps: 3")));
  for (const char* reads_all : {"--max_steps=-1", "--eval_split=0.1"}) {
    EXPECT_FALSE(read(job, {reads_all}).dataset_streaming);
    EXPECT_TRUE(read(job, {reads_all}).shuffle);
  }
}

TEST(OtherTools, EnvIsAppliedAndOnlyItsSwitchesAreRecorded) {
  const Settings settings = read("env: {WANDB_ENTITY: team, WEFT_TEST_KEY: a, WEFT_TEST_IDS: 2}",
                                 {"--env", "WEFT_TEST_IDS=0,1"});
  EXPECT_STREQ(std::getenv("WEFT_TEST_KEY"), "a");
  EXPECT_STREQ(std::getenv("WEFT_TEST_IDS"), "0,1");
  EXPECT_EQ(settings.env, (Mapping{{"WANDB_ENTITY", "team"}}));
  EXPECT_THAT([] { read("env: hf_secret"); },
              testing::ThrowsMessage<InputError>(testing::Not(testing::HasSubstr("hf_secret"))));
  for (const char* name : {"WANDB_ENTITY", "WEFT_TEST_KEY", "WEFT_TEST_IDS"}) unsetenv(name);
}

TEST(OtherTools, SplitBatchesWouldChangeTheUpdateAndIsRefused) {
  EXPECT_THAT([] { read("accelerator_config: {split_batches: true}"); },
              rejects_with("line 1", "total_batch_size"));
  EXPECT_NO_THROW(read("accelerator_config: {split_batches: false}"));
}

TEST(OtherTools, NoNameMeansTwoThings) {
  Names names = keys_in(common_foreign_keys());
  for (const SettingInfo& info : all_settings()) {
    names.push_back(info.key);
    names.insert(names.end(), info.aliases.begin(), info.aliases.end());
  }
  std::set<std::string> seen{""};
  for (const std::string& name : names) EXPECT_TRUE(seen.insert(name).second) << name;
}

TEST(OtherTools, AStrategyDecidesInAFileAndGivesWayToAFlag) {
  EXPECT_EQ(read("").do_eval, std::nullopt);
  EXPECT_EQ(read("eval_strategy: no\neval_steps: 5").do_eval, false);
  EXPECT_EQ(read("eval_strategy: no\ndo_eval: true").do_eval, true);
  EXPECT_EQ(read("eval_strategy: epoch\ndo_eval: false").do_eval, true);
  EXPECT_EQ(read("eval_strategy: epoch\neval_steps: 5").eval_steps, std::nullopt);
  EXPECT_EQ(read("evaluation_strategy: steps\nlogging_steps: 7").eval_steps, 7);
  EXPECT_EQ(read("eval_strategy: no\ndo_eval: false", {"--eval_steps=5"}).eval_steps, 5);
  const std::string asks = "eval_strategy: steps\ndo_eval: true\nload_best_model_at_end: true";
  EXPECT_EQ(read(asks, {"--do_eval=false"}).do_eval, false);
  EXPECT_EQ(read(asks, {"--eval_strategy=no"}).do_eval, false);
  EXPECT_EQ(read("save_strategy: no\nsave_steps: 5").save_steps, std::nullopt);
  EXPECT_EQ(read("save_strategy: no", {"--save_steps=5"}).save_strategy.name(), "steps");
  EXPECT_THAT([] { read("", {"--save_strategy=no", "--save_steps=5"}); },
              rejects_with("contradicts"));
  EXPECT_THAT([] { read("load_best_model_at_end: true"); }, rejects_with("--eval_steps"));
  EXPECT_THAT([] { read("save_strategy: best"); }, rejects_with("save_strategy", "--eval_steps"));
  EXPECT_EQ(read("scheduler: wsd\ndecay_steps: 5", {"--scheduler=cosine"}).decay_steps,
            std::nullopt);
}

TEST(OtherTools, AnyMixOfEvaluationKeysIsRefusedOrSurvivesRunYaml) {
  const std::map<std::string, Names> values{{"do_eval", {"true", "false"}},
                                            {"eval_strategy", {"no", "steps", "epoch"}},
                                            {"eval_steps", {"0", "0.5"}},
                                            {"eval_on_start", {"true", "false"}},
                                            {"load_best_model_at_end", {"true", "false"}}};
  std::mt19937 draw(0);
  int accepted = 0;
  for (int round = 0; round < 100; ++round) {
    std::string yaml;
    Names flags;
    for (const auto& [key, words] : values) {
      if (draw() % 2 == 0) yaml += fmt::format("{}: {}\n", key, words[draw() % words.size()]);
      if (draw() % 4 == 0)
        flags.push_back(fmt::format("--{}={}", key, words[draw() % words.size()]));
    }
    Settings settings;
    try {
      settings = read(yaml, flags);
    } catch (const InputError&) {
      continue;
    }
    ++accepted;
    const std::string saved = to_yaml(settings, Command::train);
    EXPECT_EQ(to_yaml(read(saved), Command::train), saved) << yaml;
    const bool has_times =
        settings.eval_steps || settings.eval_strategy == "epoch" || settings.eval_on_start;
    EXPECT_TRUE(!has_times || settings.do_eval == true) << yaml;
  }
  EXPECT_GT(accepted, 60);
}

}  // namespace
}  // namespace weft
