#include "settings/read.h"

namespace weft {
namespace {

std::string repeated_text(std::string_view text, size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST(Yaml, AQuoteThatIsNotClosedIsRefusedWithItsLine) {
  for (const char* job :
       {"seed: 1\noutput_dir: \"out\nmax_steps: 2", "seed: 1\noutput_dir: 'out\nmax_steps: 2",
        "seed: 1\noutput_dir: \"out\nmax_steps: 2\nrun_name: \"mine\""}) {
    EXPECT_THAT([&] { read(job); }, rejects_with("line 2", "a quote opens here"));
  }
  EXPECT_THAT([] { read("", {"--partition_rules", "[[q, [tp]], 'k"}); }, rejects_with("YAML list"));
}

TEST(Yaml, AliasesAndMergeKeysAreExpanded) {
  const Settings settings = read(
      "dataset: &files [a, b]\neval_dataset: *files\n"
      "model_config: {x: &base {p: 1, q: 2}, y: {q: 3, <<: *base}}");
  EXPECT_EQ(settings.eval_dataset, (Names{"a", "b"}));
  EXPECT_EQ(settings.model_config.values["y"], Json::parse(R"({"q": 3, "p": 1})"));
}

TEST(Yaml, NoValueIsLost) {
  const std::string deep = R"({"tools": [{"function": {"parameters": {"required": ["city"]}}}]})";
  EXPECT_EQ(read("chat_template_kwargs: " + deep).chat_template_kwargs.values, Json::parse(deep));
  EXPECT_THAT([] { read("columns:\n  text: a\n  text: b"); }, rejects_with("line 3", "two values"));
}

TEST(Yaml, AnyTextSurvivesRunYaml) {
  const std::string text = "a \x7F \u0085 \u009F \u2028 \uFEFF \uFFFF \U0010FF41 \x01\t\n\\ 😀";
  EXPECT_EQ(read(to_yaml(read("", {"--run_name", text}), Command::train)).run_name, text);
}

TEST(Yaml, WhatPeopleTypeIsRead) {
  const Settings settings = read(
      "seed:\t1\n\t\n\t# why\ndataset: [owner/rows:en@main, a?.csv]\nrun_name: 'null'\n"
      "max_steps: ~\n---\nmesh: !!python/tuple [1, 1, -1]");
  EXPECT_EQ(settings.seed, 1);
  EXPECT_EQ(settings.dataset, (Names{"owner/rows:en@main", "a?.csv"}));
  EXPECT_EQ(settings.run_name, "null");
  EXPECT_EQ(settings.mesh, (MeshSizes{1, 1, -1, 1, 1}));
}

TEST(Yaml, PastALimitIsRefused) {
  std::string laughs = "{k0: &a0 [x, x]";
  for (int level = 1; level < 30; ++level) {
    laughs += fmt::format(", k{0}: &a{0} [*a{1}, *a{1}, *a{1}]", level, level - 1);
  }
  std::string keys;
  for (int key = 0; key <= 20'000; ++key) keys += fmt::format("  k{}: 1\n", key);
  const Mapping causes{
      {"model_config: " + laughs + "}", "limit of 1,000,000 values"},
      {"dataset: [&a " + std::string(100'000, 'x') + repeated_text(", *a", 200) + "]", "16 MB"},
      {"dataset: &a [*a, *a]", "*a names no anchor"},
      {"dataset: " + std::string(100'000, '['), "more than 128 levels"},
      {"model_config:\n" + keys, "more than 20,000 keys"},
      {"model_config: {a: '" + laughs + "}'}", "YAML inside brackets"},
      {"model_config: {a: '" + std::string(100'000, '[') + std::string(100'000, ']') + "'}",
       "nests less deeply"},
  };
  for (const auto& [job, cause] : causes) {
    EXPECT_THAT([&] { read(job); }, rejects_with(cause));
  }
  EXPECT_THAT([] { read_settings(Command::train, Names{"/dev/zero"}); }, rejects_with("16 MB"));
}

}  // namespace
}  // namespace weft
