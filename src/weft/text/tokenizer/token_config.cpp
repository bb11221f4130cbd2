#include "weft/text/tokenizer/token_config.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "weft/base/format.h"
#include "weft/base/log.h"

namespace weft::tokenizer {
namespace {

/// New tokens get their ids in this order.
constexpr std::array<std::string_view, 7> standard_roles = {
    "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};

/// What a tokenizer class of transformers assumes for roles that no file mentions. GPT-2's files
/// mention none.
struct ClassDefaults {
  std::string_view tokenizer_class;
  std::array<std::string_view, 4> model_types;
  std::array<std::string_view, standard_roles.size()> tokens;
};

constexpr std::string_view end_of_text = "<|endoftext|>";
constexpr std::array<ClassDefaults, 5> class_defaults{{
    {"GPT2Tokenizer", {"gpt2", "gptj", "gpt_neo"}, {end_of_text, end_of_text, end_of_text}},
    {"GPTNeoXTokenizer", {"gpt_neox"}, {end_of_text, end_of_text, end_of_text, "", "<|padding|>"}},
    {"LlamaTokenizer", {}, {"<s>", "</s>", "<unk>"}},
    {"Qwen2Tokenizer",
     {"qwen2", "qwen2_moe", "qwen3", "qwen3_moe"},
     {"", end_of_text, end_of_text, "", end_of_text}},
    {"GemmaTokenizer",
     {"gemma", "gemma2", "gemma3_text"},
     {"<bos>", "<eos>", "<unk>", "", "<pad>", "", "<mask>"}},
}};

/// A JSON file that counts as empty if it is not there.
class OptionalFile {
 public:
  explicit OptionalFile(const Path& path)
      : json_(std::filesystem::exists(path) ? read_json_object(path) : Json::object()),
        root_(json_, path) {}
  OptionalFile(const OptionalFile&) = delete;

  const Field& root() const { return root_; }

 private:
  Json json_;
  Field root_;
};

/// The special tokens that the files name. A later file overrules an earlier one.
struct SpecialTokens {
  /// An empty content says that the role is not filled.
  std::vector<std::pair<std::string, AddedToken>> roles;
  std::vector<AddedToken> extras;

  bool mentions(std::string_view role) const {
    return std::ranges::any_of(roles, [&](const auto& entry) { return entry.first == role; });
  }

  void set(std::string_view role, AddedToken token) {
    std::erase_if(roles, [&](const auto& entry) { return entry.first == role; });
    roles.emplace_back(role, std::move(token));
  }

  void read_role(const Field& field) {
    set(field.key(), field ? read_added_token(field, true) : AddedToken{});
  }

  void read(const Field& file) {
    for (const Field& field : file.members()) {
      const bool is_standard = std::ranges::count(standard_roles, field.key()) > 0;
      const bool holds_token = field.is_text() || (field.is_object() && field["content"]);
      if (is_standard || (field.key().ends_with("_token") && holds_token)) read_role(field);
    }
    for (const std::string_view key : {"extra_special_tokens", "additional_special_tokens"}) {
      const Field list = file[key];
      if (list.is_object()) {
        for (const Field& field : list.members()) read_role(field);
      } else if (list) {
        for (const Field& field : list.items()) extras.push_back(read_added_token(field, true));
      }
    }
  }
};

const ClassDefaults* find_class_defaults(const Path& folder, const Field& config) {
  std::string name = config["tokenizer_class"].text_or("");
  std::string model_type;
  if (name.empty()) {
    const OptionalFile model(folder / "config.json");
    name = model.root()["tokenizer_class"].text_or("");
    if (name.empty()) model_type = model.root()["model_type"].text_or("");
  }
  for (const ClassDefaults& defaults : class_defaults) {
    if (name.starts_with(defaults.tokenizer_class)) return &defaults;
    if (!model_type.empty() && std::ranges::count(defaults.model_types, model_type) > 0) {
      return &defaults;
    }
  }
  return nullptr;
}

/// Unlike transformers, never grows the vocabulary for a token that no file asks for.
void fill_unmentioned_roles(const ClassDefaults& defaults, const AddedTokens& tokens,
                            SpecialTokens& special) {
  for (size_t index = 0; index < standard_roles.size(); ++index) {
    const std::string_view content = defaults.tokens[index];
    if (!special.mentions(standard_roles[index]) && tokens.id_of(content)) {
      special.set(standard_roles[index], {.content = std::string(content), .special = true});
    }
  }
}

/// `tokenizers` numbers added tokens itself, whatever ids the files give them.
void add_numbered(const std::vector<AddedToken>& declared, const Path& folder,
                  AddedTokens& tokens) {
  bool has_warned = false;
  for (const AddedToken& token : declared) {
    if (token.content.empty()) continue;
    const TokenId id = tokens.add(token);
    if (id == token.id || std::exchange(has_warned, true)) continue;
    log::warn(
        "the tokenizer in {} lists {} with the id {}, but it gets {}, as in transformers.\n"
        "If the model was trained with the listed id, add the tokens that are missing before it.",
        folder.string(), excerpt(token.content), token.id, id);
  }
}

std::vector<AddedToken> in_order_of_id(std::vector<AddedToken> tokens) {
  std::multimap<TokenId, AddedToken> sorted;
  for (AddedToken& token : tokens) sorted.emplace(token.id, std::move(token));
  tokens.clear();
  for (auto& [id, token] : sorted) tokens.push_back(std::move(token));
  return tokens;
}

/// [{"id": 5, "content": …}], in tokenizer.json.
std::vector<AddedToken> read_token_list(const Field& list) {
  if (!list) return {};
  std::vector<AddedToken> tokens;
  for (const Field& field : list.items()) {
    tokens.push_back(read_added_token(field, false));
    tokens.back().id = field["id"].whole_number();
  }
  return tokens;
}

/// {"5": {"content": …}}, in tokenizer_config.json.
std::vector<AddedToken> read_tokens_by_id(const Field& object) {
  std::vector<AddedToken> tokens;
  for (const Field& field : object.members()) {
    AddedToken& token = tokens.emplace_back(read_added_token(field, false));
    const char* end = field.key().data() + field.key().size();
    const auto parsed = std::from_chars(field.key().data(), end, token.id);
    if (parsed.ec != std::errc() || parsed.ptr != end) field.refuse("is not under a token id");
  }
  return in_order_of_id(std::move(tokens));
}

/// {"<tool>": 5}, in added_tokens.json; only those that tokenizer.json has not added.
std::vector<AddedToken> read_ids_by_token(const Field& object, const SpecialTokens& special,
                                          AddedTokens& known) {
  std::vector<AddedToken> tokens;
  for (const Field& field : object.members()) {
    if (known.find(field.key()) != nullptr) continue;
    const auto is_this = [&](const AddedToken& token) { return token.content == field.key(); };
    const bool is_special =
        std::ranges::any_of(special.extras, is_this) ||
        std::ranges::any_of(special.roles, [&](const auto& role) { return is_this(role.second); });
    tokens.push_back({.content = field.key(),
                      .special = is_special,
                      .normalized = !is_special,
                      .id = field.whole_number()});
  }
  return in_order_of_id(std::move(tokens));
}

/// A token that was added before keeps its flags, except that a role makes it special.
std::map<std::string, std::string> add_special(const SpecialTokens& special, AddedTokens& tokens) {
  std::map<std::string, std::string> named;
  const auto add_role = [&](const std::string& role, const AddedToken& token) {
    if (token.content.empty()) return;
    if (tokens.find(token.content) == nullptr) tokens.add(token);
    tokens.find(token.content)->special = true;
    named[role] = token.content;
  };
  for (const std::string_view standard : standard_roles) {
    for (const auto& [role, token] : special.roles) {
      if (role == standard) add_role(role, token);
    }
  }
  for (const auto& [role, token] : special.roles) add_role(role, token);
  for (const AddedToken& token : special.extras) {
    if (!token.content.empty() && tokens.find(token.content) == nullptr) tokens.add(token);
  }
  return named;
}

}  // namespace

std::map<std::string, std::string> add_declared_tokens(const Path& folder, const Field& root,
                                                       AddedTokens& tokens) {
  add_numbered(read_token_list(root["added_tokens"]), folder, tokens);

  const OptionalFile config(folder / "tokenizer_config.json");
  SpecialTokens special;
  special.read(config.root());
  // A configuration that lists the added tokens is the newer kind, and replaces two older files.
  if (const Field listed = config.root()["added_tokens_decoder"]) {
    add_numbered(read_tokens_by_id(listed), folder, tokens);
  } else {
    special.read(OptionalFile(folder / "special_tokens_map.json").root());
    const OptionalFile ids(folder / "added_tokens.json");
    add_numbered(read_ids_by_token(ids.root(), special, tokens), folder, tokens);
  }

  if (const ClassDefaults* defaults = find_class_defaults(folder, config.root())) {
    fill_unmentioned_roles(*defaults, tokens, special);
  }
  if (const Field pad = root["padding"]["pad_token"]; pad && !special.mentions("pad_token")) {
    special.read_role(pad);
  }
  return add_special(special, tokens);
}

}  // namespace weft::tokenizer
