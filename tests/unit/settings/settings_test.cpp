#include "weft/settings/settings.h"

#include "support.h"

namespace weft {
namespace {

/// Reads the file's text, then the flags.
Settings read(const std::string& yaml, Names flags = {}) {
  const ScratchFolder folder;
  flags.insert(flags.begin(), folder.write("job.yaml", yaml + "\nmodel: m\n"));
  return read_settings(Command::train, flags);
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

TEST(Settings, RelatedKeysCombine) {
  EXPECT_EQ(read("per_device_train_batch_size: 3", {"--nproc=2"}).total_batch_size, 6);
  EXPECT_EQ(read("total_batch_size: 5", {"--per_device_train_batch_size=3"}).total_batch_size, 3);
  EXPECT_EQ(read("per_device_train_batch_size: 3", {"--total_batch_size=5"}).total_batch_size, 5);
  EXPECT_EQ(read("warmup_steps: 0\nwarmup_ratio: 0.1").warmup_steps, 0.1);
  EXPECT_EQ(read("warmup_steps: 10\nwarmup_ratio: 0").warmup_steps, 10);
  EXPECT_EQ(read("dtype: auto\nbf16: true").dtype, "bfloat16");
  EXPECT_EQ(read("model_revision: v1").model_revision, "v1");
  EXPECT_EQ(read("model_revision: v1", {"--model=other"}).model_revision, "");
  EXPECT_EQ(read("max_steps: -1").max_steps, std::nullopt);
}

TEST(Settings, AContradictionNamesBothSides) {
  EXPECT_THAT([] { read("dtype: float32\nbf16: true"); }, rejects_with("line 1", "line 2"));
  EXPECT_THAT([] { read("seed: 1\nseed: 2"); }, rejects_with("line 1", "line 2"));
  EXPECT_THAT([] { read("", {"--dataset=a", "--dataset=b"}); }, rejects_with("Give it once"));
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

TEST(Settings, SurviveYamlAndJson) {
  const Settings settings = read("", {"--run_name", "a: \"b\" # é", "--learning_rate=1e-7",
                                      "--dataset=null,b", "--columns=text=x", "--shuffle=false"});
  const Json expected = to_json(settings, Command::train);
  EXPECT_EQ(expected["run_name"], "a: \"b\" # é");
  EXPECT_EQ(to_json(read(to_yaml(settings, Command::train)), Command::train), expected);
  EXPECT_EQ(to_json(settings_from_json(expected), Command::train), expected);
}

}  // namespace
}  // namespace weft
