#include "weft/job/turn_tokens.h"

#include <ranges>

#include <fmt/ranges.h>

#include "weft/checkpoint/search.h"
#include "weft/job/peft_config.h"
#include "weft/model/config_reader.h"
#include "weft/report/progress.h"
#include "weft/weights/file_names.h"

namespace weft {
namespace {

using TokenSet = std::set<int64_t>;

Json config_if_present(const Path& path) {
  return std::filesystem::exists(path) ? read_config_file(path) : Json::object();
}

/// Reads the base model's own files, ignoring the settings and any adapter.
TokenSet tokens_of_base(const ModelSource& source, const char* key) {
  TokenSet tokens;
  for (const Path& file : {source.config_file(), source.folder() / "generation_config.json"}) {
    const Json config = config_if_present(file);
    for (const int64_t token : ConfigReader(config, file).token_ids(key)) tokens.insert(token);
  }
  return tokens;
}

/// Whether the base has a chat template, and stops at the token that ends an answer in this run.
/// Some base models, such as Qwen's, ship a template that they were never trained on, and do not
/// stop there.
bool knows_these_turns(const ModelInput& model) {
  const Path& folder = model.source().folder();
  const Path config = folder / "tokenizer_config.json";
  const bool has_template =
      std::filesystem::exists(folder / "chat_template.jinja") ||
      (std::filesystem::exists(config) && !read_json_object(config)["chat_template"].empty());
  const std::optional<TokenId> end = model.text().end_of_turn();
  return has_template && (!end || tokens_of_base(model.source(), "eos_token_id").contains(*end));
}

/// Special tokens, and tags such as <tool_call> and <think> that tokenizers do not mark as special.
bool is_control_token(const Tokenizer& tokenizer, TokenId id) {
  const std::string text = tokenizer.decode({&id, 1});
  const bool is_tag =
      text.starts_with('<') && text.ends_with('>') &&
      std::ranges::any_of(text, [](char each) { return each >= 'a' && each <= 'z'; });
  return is_tag ||
         (!text.empty() && tokenizer.decode({&id, 1}, /*skip_special_tokens=*/true).empty());
}

TokenSet control_tokens_in(const Examples& examples, const ModelInput& model) {
  std::vector<bool> occurs(model.architecture().vocabulary);
  for (int64_t index = 0; index < examples.size(); ++index) {
    for (const TokenId id : examples[index].ids) occurs.at(id) = true;
  }
  TokenSet tokens;
  for (TokenId id = 0; id < std::ssize(occurs); ++id) {
    if (occurs[id] && is_control_token(model.text().tokenizer(), id)) tokens.insert(id);
  }
  return tokens;
}

/// Adds trainable rows for the `tokens` that the base has not learned, and returns those tokens.
TokenSet train_if_unknown(TokenSet tokens, const ModelSettings& settings, ModelInput& model) {
  if (!settings.eos_token.empty()) {
    if (const auto end = model.text().end_of_text()) tokens.insert(*end);
  }
  for (const char* key : {"bos_token_id", "eos_token_id"}) {
    for (const int64_t token : tokens_of_base(model.source(), key)) tokens.erase(token);
  }
  if (tokens.empty() || !model.source().has_weights()) return {};
  model.set_trainable_tokens(with_trainable_tokens(model.architecture(), tokens));
  return model.architecture().adapter.tokens.empty() ? TokenSet() : tokens;
}

void summarize_trainable_tokens(const TokenSet& tokens, const Tokenizer& tokenizer) {
  constexpr size_t most_shown = 8;
  Names texts;
  for (const int64_t token : tokens | std::views::take(most_shown))
    texts.push_back(tokenizer.decode(std::array{static_cast<TokenId>(token)}));
  summarize("tokens",
            fmt::format("the adapter also trains the rows of {}{}, which the base has not learned",
                        fmt::join(texts, " "), tokens.size() > most_shown ? " …" : ""));
}

Json trainable_tokens_of(const ModelInput& model) {
  return model.adapter_config().value(trainable_tokens_field, Json());
}

}  // namespace

Json assume_saved_tokens(const Settings& settings, ModelInput& model) {
  if (!model.has_adapter()) return {};
  Json own = trainable_tokens_of(model);
  if (settings.resume == "never") return own;
  const Path run = settings.resume == "auto" ? settings.output_dir : settings.resume;
  std::vector<CheckpointEntry> saved = checkpoints_in(run);
  saved.push_back({run});
  for (const CheckpointEntry& entry : saved) {
    try {
      const Json config = read_config_file(entry.folder / adapter_config_file);
      model.set_trainable_tokens(config.value(trainable_tokens_field, Json()));
      break;
    } catch (const InputError&) {
      continue;  // Missing, damaged or from another model. The resume logic reports which.
    }
  }
  return own;
}

void settle_trainable_tokens(const JobSetup& setup, Job& job, ModelInput& model, const Json& own,
                             bool has_chats, bool resumes) {
  if (!model.has_adapter() || model.architecture().is_classifier()) return;
  if (setup.process_group().is_first() && !resumes) {
    model.set_trainable_tokens(own);
    const bool learns_turns = has_chats && !knows_these_turns(model);
    const TokenSet tokens = train_if_unknown(
        learns_turns ? control_tokens_in(job.train, model) : TokenSet(), job.settings, model);
    if (!tokens.empty()) summarize_trainable_tokens(tokens, model.text().tokenizer());
  }
  model.set_trainable_tokens(setup.from_first("trainable tokens", trainable_tokens_of(model)));
  job.model.adapter = model.files().adapter;
}

void assume_turn_tokens(const ModelSettings& settings, ModelInput& model) {
  if (model.architecture().is_classifier()) return;
  if (!model.has_adapter() || model.text().source().template_name.empty() ||
      knows_these_turns(model))
    return;
  if (const auto end = model.text().end_of_turn()) train_if_unknown({*end}, settings, model);
}

}  // namespace weft
