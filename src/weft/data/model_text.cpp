#include "weft/data/model_text.h"

#include "weft/data/template_files.h"
#include "weft/weights/digest.h"
#include "weft/weights/file_names.h"

namespace weft {

template <typename Value>
template <typename Load>
const std::optional<Value>& ModelText::Lazy<Value>::get(const Load& load) {
  std::call_once(once, [&] {
    try {
      value = load();
    } catch (const InputError& fault) {
      error = fault.what();
    }
  });
  if (!error.empty()) throw TextSetupError(error);
  return value;
}

bool ModelText::has_tokenizer() const { return Tokenizer::exists_in(source_.folder); }

bool ModelText::changes_tokenizer() const {
  return !source_.new_tokens.empty() || !source_.new_special_tokens.empty() ||
         !source_.eos_token.empty();
}

const Tokenizer& ModelText::original_tokenizer() const {
  return *original_.get([&] {
    if (!has_tokenizer()) {
      reject(
          "{} has no tokenizer.json, tokenizer.model, or vocab.json with merges.txt.\n"
          "Pass --tokenizer with a folder or Hub id that has a tokenizer.",
          source_.name);
    }
    return Tokenizer::load(source_.folder);
  });
}

const Tokenizer& ModelText::tokenizer() const {
  if (!changes_tokenizer()) return original_tokenizer();
  return *tokenizer_.get([&] {
    const Tokenizer grown =
        original_tokenizer().with_tokens(source_.new_tokens, source_.new_special_tokens);
    return source_.eos_token.empty() ? grown : grown.with_eos_token(source_.eos_token);
  });
}

Names ModelText::added_tokens() const {
  Names added;
  for (const Names* tokens : {&source_.new_tokens, &source_.new_special_tokens}) {
    for (const std::string& token : *tokens) {
      if (original_tokenizer().id_of(token) || std::ranges::count(added, token) > 0) continue;
      added.push_back(token);
    }
  }
  return added;
}

std::map<Path, std::string> ModelText::original_files() const {
  std::map<Path, std::string> files;
  for (const char* name : tokenizer_files) {
    const Path path = source_.folder / name;
    if (std::filesystem::exists(path)) files[name] = read_file(path);
  }
  if (source_.template_name.empty()) {
    for (const std::string& name : names_in(source_.folder / template_folder)) {
      files[Path(template_folder) / name] = read_file(source_.folder / template_folder / name);
    }
  } else {
    files["chat_template.jinja"] = source_.template_source;
  }
  return files;
}

std::string ModelText::named_template() const {
  if (!source_.is_template_built_in) return source_.template_source;
  // A model trained with BOS needs it, and inference servers do not add it to a template's output.
  return tokenizer().decode(tokenizer().frame().first) + source_.template_source;
}

std::map<Path, std::string> ModelText::files() const {
  std::map<Path, std::string> files = original_files();
  try {
    for (auto& [name, bytes] : tokenizer().changed_files()) files[name] = std::move(bytes);
  } catch (const TextSetupError&) {
    if (changes_tokenizer()) throw;  // Otherwise it was not used, and is copied as it is.
  }
  if (!source_.template_name.empty()) replace_template(files, named_template());
  if (!source_.template_variables.empty()) set_template_defaults(files, source_.template_variables);
  return files;
}

std::string ModelText::fingerprint() const {
  Json facts = {source_.end_tokens,         source_.stop_tokens, source_.new_tokens,
                source_.new_special_tokens, source_.eos_token,   source_.template_variables};
  if (source_.has_towers) facts.push_back("has towers");
  for (const auto& [name, bytes] : original_files()) {
    facts.push_back({name.string(), FileSum::of(bytes).checksum});
  }
  return FileSum::of(to_bytes(facts)).checksum;
}

const std::optional<ChatTemplate>& ModelText::load_template() const {
  return template_.get([&]() -> std::optional<ChatTemplate> {
    TemplateContext context{.named = tokenizer().named_tokens(),
                            .special = tokenizer().special_tokens(),
                            .other_added = tokenizer().other_added_tokens(),
                            .variables = source_.template_variables,
                            .now = parse_time(source_.time)};
    for (const Names* added : {&context.special, &context.other_added}) {
      std::ranges::copy_if(
          *added, std::back_inserter(context.stops), [&](const std::string& token) {
            return std::ranges::count(source_.stop_tokens, tokenizer().id_of(token)) > 0;
          });
    }
    if (source_.template_name.empty()) return ChatTemplate::load(source_.folder, context);
    return ChatTemplate(named_template(), source_.template_name, context);
  });
}

bool ModelText::has_chat_template() const { return load_template().has_value(); }

const ChatTemplate& ModelText::chat_template() const {
  if (has_chat_template()) return *load_template();
  throw TextSetupError(fmt::format(
      "{} has no chat template, which chats need.\nPass --chat_template chatml, whose special "
      "tokens are then added and trained, or name a Jinja file, or use an instruction-tuned model.",
      source_.name));
}

std::optional<TokenId> ModelText::end_of_text() const {
  const auto& named = tokenizer().named_tokens();
  if (const auto eos = named.find("eos_token"); eos != named.end()) {
    return tokenizer().id_of(eos->second);
  }
  if (source_.end_tokens.empty()) return std::nullopt;
  return static_cast<TokenId>(source_.end_tokens.front());
}

std::optional<TokenId> ModelText::end_of_turn() const {
  const std::vector<TokenId> ids = end_tokens();
  return ids.empty() ? std::nullopt : std::optional(ids.front());
}

std::vector<TokenId> ModelText::end_tokens() const {
  std::vector<TokenId> ids;
  for (const std::string& token : chat_template().end_tokens()) {
    if (const auto id = tokenizer().id_of(token)) ids.push_back(*id);
  }
  return ids;
}

std::optional<std::tm> parse_time(const std::string& text) {
  for (const char* format : {"%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S"}) {
    std::tm time{};
    const char* end = strptime(text.c_str(), format, &time);
    if (end == nullptr || *end != '\0') continue;
    const int day = time.tm_mday;
    timegm(&time);  // turns the 31st of a short month into the 1st
    if (time.tm_mday == day) return time;
  }
  return std::nullopt;
}

}  // namespace weft
