#include "weft/tokenizer/token_config.h"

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

/// The special tokens that the files name. A later file overrules an earlier one.
struct SpecialTokens {
  /// A token with empty content means that the role is unset.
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

/// Unlike transformers, never grows the vocabulary for a token that no file asks for.
void fill_unmentioned_roles(const Roles& defaults, const AddedTokens& tokens,
                            SpecialTokens& special) {
  for (const auto& [role, content] : defaults) {
    if (!special.mentions(role) && tokens.id_of(content)) {
      special.set(role, {.content = content, .special = true});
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
        folder.empty() ? "tokenizer.json" : folder.string(), excerpt(token.content), token.id, id);
  }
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

/// {"<tool>": 5}, in added_tokens.json. Skips the tokens that tokenizer.json has already added.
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
Roles add_special(const SpecialTokens& special, AddedTokens& tokens) {
  Roles named;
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

DeclaredTokens add_declared_tokens(const TokenizerFolder& folder, const Field& root,
                                   const Roles& default_roles, AddedTokens& tokens) {
  add_numbered(read_token_list(root["added_tokens"]), folder.path(), tokens);

  SpecialTokens special;
  special.read(folder.config());
  // A config that lists the added tokens is the newer format, and replaces the two legacy files.
  if (folder.config()["added_tokens_decoder"]) {
    add_numbered(read_listed_tokens(folder.config()), folder.path(), tokens);
  } else {
    special.read(folder.read("special_tokens_map.json").root());
    const OptionalFile ids = folder.read("added_tokens.json");
    add_numbered(read_ids_by_token(ids.root(), special, tokens), folder.path(), tokens);
  }

  fill_unmentioned_roles(default_roles, tokens, special);
  fill_unmentioned_roles(folder.class_roles(), tokens, special);
  if (const Field pad = root["padding"]["pad_token"]; pad && !special.mentions("pad_token")) {
    special.read_role(pad);
  }
  DeclaredTokens declared{.roles = add_special(special, tokens)};
  for (const AddedToken& token : special.extras) {
    if (!token.content.empty()) declared.extras.push_back(token.content);
  }
  return declared;
}

std::vector<AddedToken> read_listed_tokens(const Field& config) {
  const Field listed = config["added_tokens_decoder"];
  return listed ? read_tokens_by_id(listed) : std::vector<AddedToken>();
}

}  // namespace weft::tokenizer
