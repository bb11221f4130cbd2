#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/tokenizer/parts.h"

namespace weft {

using namespace tokenizer;

namespace {

Source read_source(const TokenizerFolder& folder) {
  const Path file = folder.path() / "tokenizer.json";
  if (is_present(file)) return {read_file(file), file};
  if (is_present(folder.path() / "tokenizer.model")) return convert_sentencepiece(folder);
  return convert_vocab_and_merges(folder);
}

PostProcessor post_processor_from_config(const Field& config, bool adds_bos_by_default,
                                         const Roles& roles, const AddedTokens& tokens) {
  const auto ids = [&](const std::string& role, bool by_default) -> std::vector<TokenId> {
    if (!config["add_" + role].flag_or(by_default) || !roles.contains(role)) return {};
    return {*tokens.id_of(roles.at(role))};
  };
  return {ids("bos_token", adds_bos_by_default), ids("eos_token", false)};
}

}  // namespace

std::shared_ptr<const Tokenizer::Parts> Tokenizer::Parts::read(Source source,
                                                               const TokenizerFolder& folder) {
  const TokenizerFile file(source.json, source.path);
  const Field root = file.root();
  Pipeline pipeline(file);
  AddedTokens tokens(pipeline.vocabulary());
  DeclaredTokens declared = add_declared_tokens(folder, root, source.default_roles, tokens);
  PostProcessor frame =
      source.adds_bos_by_default
          ? post_processor_from_config(folder.config(), *source.adds_bos_by_default, declared.roles,
                                       tokens)
          : read_post_processor(root["post_processor"], tokens.id_limit());
  const auto parts = std::make_shared<Parts>(
      Parts{std::make_shared<const Source>(std::move(source)), folder, std::move(pipeline),
            Decoder(root["decoder"]), std::move(tokens), std::move(declared), std::move(frame)});
  parts->index_tokens();
  return parts;
}

void Tokenizer::Parts::index_tokens() {
  pipeline.set_added_tokens(tokens.all());
  special_tokens.clear();
  is_special.assign(tokens.id_limit(), false);
  for (const AddedToken& token : tokens.all()) {
    is_special[token.id] = token.special;
    if (token.special) special_tokens.push_back(token.content);
  }
}

bool Tokenizer::exists_in(const Path& folder) {
  return is_present(folder / "tokenizer.json") || is_present(folder / "tokenizer.model") ||
         (is_present(folder / "vocab.json") && is_present(folder / "merges.txt"));
}

Tokenizer Tokenizer::load(const Path& folder) {
  if (!exists_in(folder)) {
    reject(
        "{} has no tokenizer.json, no tokenizer.model, and no vocab.json with merges.txt.\n"
        "Pass --tokenizer with a folder or a Hub id that has one.",
        folder.string());
  }
  const TokenizerFolder files(folder.empty() ? "." : folder);
  if (files.config()["split_special_tokens"].flag_or(false)) {
    log::warn(
        "the tokenizer in {} sets split_special_tokens, but weft keeps special tokens whole, as "
        "chat templates need.\nTo split them, give the data as rows of \"input_ids\".",
        folder.string());
  }
  return Tokenizer(Parts::read(read_source(files), files));
}

Tokenizer Tokenizer::from_json(std::string_view bytes) {
  return Tokenizer(Parts::read({std::string(bytes), "tokenizer.json"}, TokenizerFolder("")));
}

}  // namespace weft
