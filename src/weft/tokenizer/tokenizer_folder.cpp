#include "weft/tokenizer/tokenizer_folder.h"

#include <algorithm>

namespace weft::tokenizer {
namespace {

struct KnownClass {
  std::string name;
  std::vector<std::string> model_types;
  Roles roles;
};

const std::vector<KnownClass>& known_classes() {
  const char* const end = "<|endoftext|>";
  static const std::vector<KnownClass> classes{
      {"GPT2Tokenizer",
       {"gpt2", "gptj", "gpt_neo", "gpt_bigcode", "opt", "phi"},
       {{"bos_token", end}, {"eos_token", end}, {"unk_token", end}}},
      {"GPTNeoXTokenizer",
       {"gpt_neox"},
       {{"bos_token", end}, {"eos_token", end}, {"unk_token", end}, {"pad_token", "<|padding|>"}}},
      {"LlamaTokenizer", {}, {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}}},
      {"Qwen2Tokenizer",
       {"qwen2", "qwen2_moe", "qwen3", "qwen3_moe"},
       {{"eos_token", end}, {"unk_token", end}, {"pad_token", end}}},
      {"GemmaTokenizer",
       {"gemma", "gemma2", "gemma3_text"},
       {{"bos_token", "<bos>"},
        {"eos_token", "<eos>"},
        {"unk_token", "<unk>"},
        {"pad_token", "<pad>"},
        {"mask_token", "<mask>"}}},
  };
  return classes;
}

std::string find_class(const TokenizerFolder& folder) {
  if (const Field name = folder.config()["tokenizer_class"]) return name.text();
  const OptionalFile model = folder.read("config.json");
  if (const Field name = model.root()["tokenizer_class"]) return name.text();
  const std::string model_type = model.root()["model_type"].text_or("");
  for (const KnownClass& known : known_classes()) {
    if (std::ranges::count(known.model_types, model_type) > 0) return known.name;
  }
  return "";
}

}  // namespace

bool is_present(const Path& file) {
  std::error_code ignored;
  return std::filesystem::exists(file, ignored);
}

OptionalFile::OptionalFile(Path path)
    : path_(std::move(path)), json_(is_present(path_) ? read_json_object(path_) : Json::object()) {}

TokenizerFolder::TokenizerFolder(Path path)
    : path_(std::move(path)), config_(read("tokenizer_config.json")), class_(find_class(*this)) {
  if (class_.ends_with("Fast")) class_.resize(class_.size() - 4);
}

OptionalFile TokenizerFolder::read(std::string_view name) const {
  return OptionalFile(path_.empty() ? path_ : path_ / name);
}

Roles TokenizerFolder::class_roles() const {
  const auto known = std::ranges::find(known_classes(), class_, &KnownClass::name);
  return known == known_classes().end() ? Roles() : known->roles;
}

}  // namespace weft::tokenizer
