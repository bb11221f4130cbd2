#include "weft/settings/settings.h"

#include "settings/read.h"

namespace weft {
namespace {

template <ChoiceNames name>
concept IsADevice = requires {
  typename std::bool_constant<decltype(Settings::device)(name.text.data()).name().empty()>;
};

TEST(Settings, AMisspeltChoiceDoesNotCompile) {
  EXPECT_TRUE(IsADevice<"cuda">);
  EXPECT_FALSE(IsADevice<"cdua">);
}

TEST(Settings, FlagsWinOverTheFileInEverySpelling) {
  const Settings settings =
      read("max_length: 9\nseed: 1\nlearning_rate: 1e-4\nshuffle: no\nmicro_batch_size: 2",
           {"--max-sequence-length", "7", "--seed=3", "--shuffle", "--micro_batch_size", "auto"});
  EXPECT_EQ(settings.max_length, 7);
  EXPECT_EQ(settings.seed, 3);
  EXPECT_EQ(settings.learning_rate, 1e-4);
  EXPECT_TRUE(settings.shuffle);
  EXPECT_EQ(settings.micro_batch_size, std::nullopt);
}

TEST(Settings, ListsAndPairsComeInYamlOrWithCommas) {
  const Settings file = read("dataset: [a, 'b,c']\ncolumns: {prompt: q, completion: a}");
  EXPECT_EQ(file.dataset, (Names{"a", "b,c"}));
  const Settings flags = read("", {"--dataset", "a", "b,c", "--columns", "prompt=q, completion=a"});
  EXPECT_EQ(flags.dataset, file.dataset);
  EXPECT_EQ(flags.columns, (Mapping{{"prompt", "q"}, {"completion", "a"}}));
  EXPECT_EQ(file.columns, flags.columns);
}

TEST(Settings, ACommaInAFilesOrAColumnsNameEndsNoItem) {
  const ScratchFolder folder;
  const std::string file = folder.write("FAQ, March.jsonl", "");
  const std::string glob = folder.path() / "FAQ, M*";
  std::filesystem::create_directory(folder.path() / "a, b");
  const std::string inside = folder.path() / "a, b/**/*.txt";
  EXPECT_EQ(read("", {"--dataset", inside}).dataset, Names{inside});
  EXPECT_EQ(read("dataset: " + file).dataset, Names{file});
  EXPECT_EQ(read("", {"--eval_dataset", fmt::format("a, {},{},b", file, glob)}).eval_dataset,
            (Names{"a", file, glob, "b"}));
  EXPECT_EQ(read("", {"--columns", "prompt=Question, in full,completion=a"}).columns,
            (Mapping{{"prompt", "Question, in full"}, {"completion", "a"}}));
}

TEST(Settings, RelatedKeysCombine) {
  EXPECT_EQ(read("per_device_train_batch_size: 3", {"--nproc=2"}).total_batch_size, 6);
  EXPECT_EQ(read("total_batch_size: 5", {"--per_device_train_batch_size=3"}).total_batch_size, 3);
  EXPECT_EQ(read("per_device_train_batch_size: 3", {"--total_batch_size=5"}).total_batch_size, 5);
  EXPECT_EQ(read("warmup_steps: 0\nwarmup_ratio: 0.1").warmup_steps, 0.1);
  EXPECT_EQ(read("warmup_steps: 10\nwarmup_ratio: 0").warmup_steps, 10);
  EXPECT_EQ(read("dtype: auto\nbf16: true").dtype.name(), "bfloat16");
  EXPECT_EQ(read("model_revision: v1").model_revision, "v1");
  EXPECT_EQ(read("model_revision: v1", {"--model=other"}).model_revision, "");
  EXPECT_EQ(read("max_steps: -1").max_steps, std::nullopt);
}

TEST(Settings, AContradictionNamesBothSides) {
  EXPECT_THAT([] { read("dtype: bfloat16\nbf16: false"); }, rejects_with("line 1", "line 2"));
  EXPECT_THAT([] { read("seed: 1\nseed: 2"); }, rejects_with("line 1", "line 2"));
  EXPECT_THAT([] { read("", {"--dataset=a", "--dataset=b"}); }, rejects_with("Give it once"));
}

TEST(Settings, AllFaultsAreListedAtOnce) {
  EXPECT_THAT([] { read("sed: 1\nfp16: true\ndtype: half\nseq_kd: true", {"--wibble", "2"}); },
              rejects_with("5 problems", "line 1", "line 2", "line 3", "line 4", "--wibble"));
}

TEST(Settings, OnlyAMisspellingOrASynonymGetsASuggestion) {
  EXPECT_THAT([] { read("r: 8"); }, rejects_with("nearest is lora_rank"));
  EXPECT_THAT([] { read("sample_packing: true"); }, rejects_with("nearest is packing"));
  EXPECT_THAT([] { read("Learning_Rate: 1"); }, rejects_with("nearest is learning_rate"));
  for (const char* key : {"n", "adapter", "pad_to_sequence_len"})
    EXPECT_THAT([&] { read(key + std::string(": 1")); }, rejects_with("is not a setting; --help"));
}

TEST(Settings, AFaultIsNamedWithItsPlace) {
  EXPECT_THAT([] { read("seed: 1\nmax_lenght: 8"); },
              rejects_with("job.yaml, line 2", "max_lenght", "nearest is max_length"));
  EXPECT_THAT([] { read("seed: [1"); }, rejects_with("job.yaml", "not valid YAML"));
  EXPECT_THAT([] { read("", {"--seed"}); }, rejects_with("--seed needs a value"));
  EXPECT_THAT([] { read("", {"--seed", "1", "2"}); }, rejects_with("did not expect \"2\""));
  EXPECT_THAT([] { read("dtype: half"); }, rejects_with("auto, float32, bfloat16"));
  for (const std::string value : {"0", "1.5", "8x", "nan", "1e30", "''", "[2]"}) {
    EXPECT_THAT([&] { read("total_batch_size: " + value); }, rejects_with("a whole number"));
  }
}

TEST(Settings, AMeshComesInEverySpelling) {
  const MeshSizes expected{1, -1, 2, 1, 1};
  EXPECT_EQ(read("sharding_array: (1, -1, 2, 1)").mesh, expected);
  EXPECT_EQ(read("sharding_axis_dims: [1, -1, 2]").mesh, expected);
  EXPECT_EQ(read("", {"--mesh", "-1,1,1,1"}).mesh, (MeshSizes{-1, 1, 1, 1, 1}));
  EXPECT_EQ(read("mesh: {tp: 2, fsdp: -1}").mesh, expected);
  EXPECT_EQ(read("", {"--mesh", "dp=2, fsdp=-1, ep=4"}).mesh, (MeshSizes{2, -1, 1, 1, 4}));
  for (const char* wrong : {"1,1", "1,0,1,1", "-1,-1,1,1", "1,2.5,1,1", "1,1,1,1,1", "1,-2,1", "",
                            "dp=2,dp=2", "pp=2", "dp=2,2", "ep=", "ep"}) {
    EXPECT_THAT([&] { read("", {"--mesh", wrong}); }, rejects_with("dp, fsdp, tp and sp"));
  }
}

TEST(Settings, ATimeHasUnitsOrIsSeconds) {
  EXPECT_EQ(read("timeout: 1h30m").timeout.seconds, 5400);
  EXPECT_EQ(read("timeout: 8H").timeout.seconds, 28800);
  EXPECT_EQ(read("timeout: 1.5 min").timeout.seconds, 90);
  EXPECT_EQ(read("ddp_timeout: 1800").timeout.seconds, 1800);
  for (const char* wrong : {"soon", "0", "-5", "1h30", "5ms", "inf", "s", ""}) {
    EXPECT_THAT([&] { read("", {"--timeout", wrong}); }, rejects_with("such as 20s"));
  }
}

TEST(Settings, RulesComeAsAListAMappingOrAFlag) {
  const auto rules = [](const Settings& settings) {
    return to_json(settings, Command::train)["partition_rules"].dump();
  };
  const std::string expected = R"([["q",["tp",["fsdp","sp"]]],["n",[null]]])";
  EXPECT_EQ(rules(read("partition_rules:\n- [q, [tp, [fsdp, sp]]]\n- [n, [None]]")), expected);
  EXPECT_EQ(rules(read("partition_rules: {q: [tp, [fsdp, sp]], n: [null]}")), expected);
  EXPECT_EQ(rules(read("custom_rule: [[x, []]]", {"--partition_rules", expected})), expected);
  EXPECT_THAT([] { read("partition_rules: [[q, tp, fsdp]]"); },
              rejects_with(R"(["q","tp","fsdp"])"));
  EXPECT_THAT([] { read("partition_rules: [[q, []]]\ncustom_rule: [[k, []]]"); },
              rejects_with("both give rules"));
}

TEST(Settings, ConfigFieldsAreTypedAlikeFromFlagsAndYaml) {
  const Json expected = Json::parse(R"({"rope_theta": 1e6, "sliding_window": null, "act": "gelu",
      "tied": true, "rope_scaling": {"rope_type": "longrope", "long_factor": [1, 2.5], "x": null}})");
  const std::string pairs = "rope_theta=1e6, sliding_window=None,act=gelu,tied=True,rope_scaling=";
  for (const Settings& settings : {
           read("model_config:\n  rope_theta: 1e6\n  sliding_window: null\n  act: gelu\n  tied: "
                "true\n"
                "  rope_scaling:\n    rope_type: longrope\n    long_factor: [1, 2.5]\n    x: ~"),
           read("", {"--model_config", expected.dump()}),
           read("", {"--model_config", pairs + expected["rope_scaling"].dump()}),
           read("", {"--model_config",
                     pairs + "{rope_type: longrope, long_factor: [1, 2.5], x: null}"}),
       }) {
    EXPECT_EQ(settings.model_config.values, expected);
    EXPECT_TRUE(settings.model_config.values["rope_scaling"]["long_factor"][0].is_number_integer());
    EXPECT_EQ(read(to_yaml(settings, Command::train)).model_config.values, expected);
    EXPECT_EQ(settings_from_json(to_json(settings, Command::train)).model_config.values, expected);
  }
  for (const char* nothing : {"null", "None", "{}"}) {
    EXPECT_EQ(read("model_config: {a: 1}", {"--model_config", nothing}).model_config.values,
              Json::object());
  }
  for (const char* wrong : {"rope_theta", "=1", "a=1,a=2", "a={b: 1", "a=[1"}) {
    EXPECT_THAT([&] { read("", {"--model_config", wrong}); },
                rejects_with("--model_config", "expected"));
  }
}

TEST(Settings, RecomputationComesAsASwitchOrAPolicy) {
  using enum Recompute;
  const std::map<std::string, std::optional<Recompute>> policies{
      {"true", blocks},
      {"nothing_saveable", blocks},
      {"False", between_matmuls},
      {"checkpoint_dots", between_matmuls},
      {"checkpoint_dots_with_no_batch_dims", between_matmuls},
      {"everything_saveable", nothing},
      {"", nothing},
      {"auto", std::nullopt}};
  for (const auto& [word, policy] : policies) {
    const Settings settings = read("", {"--gradient_checkpointing", word});
    EXPECT_EQ(settings.gradient_checkpointing, policy) << word;
    EXPECT_EQ(read("gradient_checkpointing: '" + word + "'").gradient_checkpointing, policy);
    EXPECT_EQ(read(to_yaml(settings, Command::train)).gradient_checkpointing, policy);
    EXPECT_EQ(settings_from_json(to_json(settings, Command::train)).gradient_checkpointing, policy);
  }
  EXPECT_EQ(read("", {"--gradient_checkpointing"}).gradient_checkpointing, blocks);
  EXPECT_EQ(read("gradient_checkpointing: null").gradient_checkpointing, std::nullopt);
  EXPECT_THAT([] { read("gradient_checkpointing: dots"); }, rejects_with("checkpoint_dots"));
}

TEST(Settings, SurviveYamlAndJson) {
  const Settings settings =
      read("", {"--run_name", "a: \"b\" # é", "--learning_rate=1e-7", "--dataset=null,b",
                "--columns=text=x", "--shuffle=false", "--mesh=-1,1,2", "--timeout=2.5",
                R"(--custom_rule=[['\d', [null, [tp, sp]]]])"});
  const Json expected = to_json(settings, Command::train);
  EXPECT_EQ(expected["run_name"], "a: \"b\" # é");
  EXPECT_EQ(to_json(read(to_yaml(settings, Command::train)), Command::train), expected);
  EXPECT_EQ(to_json(settings_from_json(expected), Command::train), expected);
}

}  // namespace
}  // namespace weft
