// vocab.json and merges.txt hold only the tables. The pre-tokenizer is defined by the tokenizer's
// class in transformers.

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/tokenizer/source.h"
#include "weft/tokenizer/tokenizer_file.h"
#include "weft/tokenizer/unicode.h"
#include "weft/tokenizer/word_patterns.h"

namespace weft::tokenizer {
namespace {

Json byte_level(bool add_prefix_space, bool use_regex) {
  return {{"type", "ByteLevel"},
          {"add_prefix_space", add_prefix_space},
          {"trim_offsets", true},
          {"use_regex", use_regex}};
}

Json components_of_class(const TokenizerFolder& folder) {
  const std::string& name = folder.tokenizer_class();
  const bool add_prefix_space = folder.config()["add_prefix_space"].flag_or(false);
  Json components{{"version", "1.0"},
                  {"pre_tokenizer", byte_level(add_prefix_space, true)},
                  {"decoder", byte_level(true, true)}};
  if (name == "Qwen2Tokenizer") {
    const Json words{{"type", "Split"},
                     {"pattern", {{"Regex", qwen2_words}}},
                     {"behavior", "Isolated"},
                     {"invert", false}};
    components["pre_tokenizer"] = {{"type", "Sequence"},
                                   {"pretokenizers", {words, byte_level(add_prefix_space, false)}}};
  }
  if (name == "Qwen2Tokenizer" || name == "GPTNeoXTokenizer") {
    components["normalizer"] = {{"type", "NFC"}};
  } else if (name.empty()) {
    reject(
        "no file in {} says how its vocab.json cuts text into words.\nSet \"tokenizer_class\" in "
        "tokenizer_config.json, such as to GPT2Tokenizer or Qwen2Tokenizer.",
        folder.path().string());
  } else if (name != "GPT2Tokenizer" && name != "CodeGenTokenizer") {
    reject(
        "{} has vocab.json and merges.txt for the class {}, and weft reads them only for "
        "GPT2Tokenizer, CodeGenTokenizer, GPTNeoXTokenizer and Qwen2Tokenizer.\n"
        "Load it with transformers and call save_pretrained, which writes a tokenizer.json.",
        folder.path().string(), excerpt(name));
  }
  return components;
}

std::string read_without_mark(const Path& path) {
  constexpr std::string_view byte_order_mark = "\uFEFF";
  std::string text = read_file(path);
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  return text;
}

void append_merges(std::string& json, const Path& path) {
  const std::string text = read_without_mark(path);
  json += '[';
  std::string_view rest = text;
  for (int64_t number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty() || line.starts_with("#version")) continue;
    if (std::ranges::count(line, ' ') != 1 || valid_utf8_size(line) < line.size()) {
      reject_damaged(fmt::format("{}, line {}: {} is not two tokens of UTF-8 with a space between",
                                 path.string(), number, excerpt(repair_utf8(line))));
    }
    if (!json.ends_with('[')) json += ',';
    append_quoted(json, line);
  }
  json += ']';
}

}  // namespace

Source convert_vocab_and_merges(const TokenizerFolder& folder) {
  const Json components = components_of_class(folder);
  const Path path = folder.path() / "vocab.json";
  std::string tables = read_without_mark(path);
  check_json_object(tables, path);
  tables.insert(0, "\"vocab\":").append(",\"merges\":");
  append_merges(tables, folder.path() / "merges.txt");
  return {.json = join_file(components, {{"type", "BPE"}}, tables),
          .path = path.string() + " with merges.txt",
          .adds_bos_by_default = false,
          .default_roles = {{"eos_token", "<|endoftext|>"}}};
}

}  // namespace weft::tokenizer
