// libsentencepiece only parses the file here. Its encoder does not support added tokens, and a
// model that it reads cannot be saved with new ones.

#include <cmath>
#include <sentencepiece_model.pb.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/tokenizer/base64.h"
#include "weft/tokenizer/metaspace.h"
#include "weft/tokenizer/source.h"
#include "weft/tokenizer/token_config.h"
#include "weft/tokenizer/unicode.h"

namespace weft::tokenizer {
namespace {

using Proto = sentencepiece::ModelProto;
using Piece = Proto::SentencePiece;

/// In bytes. SentencePiece's trainer allows 512 characters.
constexpr size_t longest_piece = 2048;

bool is_unigram(const Proto& proto) {
  return proto.trainer_spec().model_type() == sentencepiece::TrainerSpec::UNIGRAM;
}

void check(const Proto& proto, const Path& path) {
  const auto unsupported = [&](std::string_view what) {
    reject(
        "{} {}, which weft does not support.\n"
        "Tokenize the data with sentencepiece, and give it as rows of \"input_ids\".",
        path.string(), what);
  };
  if (!is_unigram(proto) && proto.trainer_spec().model_type() != sentencepiece::TrainerSpec::BPE) {
    unsupported("is a model of whole words or single characters");
  }
  if (proto.trainer_spec().treat_whitespace_as_suffix()) unsupported("puts spaces after words");
  if (!proto.normalizer_spec().escape_whitespaces()) unsupported("does not escape spaces");
  for (const Piece& piece : proto.pieces()) {
    const std::string_view text = piece.piece();
    if (text.empty() || text.size() > longest_piece || valid_utf8_size(text) < text.size() ||
        !std::isfinite(piece.score())) {
      reject_damaged(fmt::format("{} has the malformed piece {}, with the score {}", path.string(),
                                 excerpt(repair_utf8(text)), piece.score()));
    }
  }
}

Proto parse(const Path& path) {
  const std::string bytes = read_file(path);
  Proto proto;
  if (!proto.ParseFromString(bytes) || proto.pieces().empty() || !proto.has_normalizer_spec()) {
    reject(
        "{} is not a whole SentencePiece model; it starts with {}.\n"
        "Download it again. For a tiktoken file, such as Llama 3's, use the model's "
        "tokenizer.json.",
        path.string(), excerpt(repair_utf8(bytes.substr(0, 40))));
  }
  check(proto, path);
  return proto;
}

Vocabulary vocabulary_of(const Proto& proto) {
  Vocabulary vocabulary(proto.pieces_size());
  for (TokenId id = 0; id < proto.pieces_size(); ++id) vocabulary.add(proto.pieces(id).piece(), id);
  return vocabulary;
}

/// tokenizer_config.json may give a spare piece's id to a new token.
void rename_spare_pieces(Proto& proto, const Field& config) {
  const Vocabulary vocabulary = vocabulary_of(proto);
  for (const AddedToken& token : read_listed_tokens(config)) {
    const bool has_piece = token.id >= 0 && token.id < proto.pieces_size();
    if (has_piece && !token.content.empty() && !vocabulary.id_of(token.content)) {
      proto.mutable_pieces(token.id)->set_piece(token.content);
      proto.mutable_pieces(token.id)->set_type(Piece::CONTROL);
    }
  }
}

/// SentencePiece merges the adjacent pair whose piece scores best, so every way to split a piece in
/// two is a merge. On ties it merges the leftmost pair, which lets the left part grow first.
void append_scored_merges(std::string& json, const Proto& proto) {
  struct Merge {
    float score;
    std::string_view left;
    std::string_view right;
  };
  const Vocabulary vocabulary = vocabulary_of(proto);
  std::vector<Merge> merges;
  for (const Piece& piece : proto.pieces()) {
    if (piece.type() != Piece::NORMAL) continue;
    const std::string_view text = piece.piece();
    for (size_t at = character_at(text, 0).size; at < text.size();
         at += character_at(text, at).size) {
      const Merge merge{piece.score(), text.substr(0, at), text.substr(at)};
      if (vocabulary.id_of(merge.left) && vocabulary.id_of(merge.right)) merges.push_back(merge);
    }
  }
  std::ranges::stable_sort(merges, std::greater(), [](const Merge& merge) {
    return std::tuple(merge.score, merge.left.size(), merge.right.size());
  });
  json += ",\"merges\":[";
  for (const Merge& merge : merges) {
    json += &merge == merges.data() ? "[" : ",[";
    append_quoted(json, merge.left);
    append_quoted(json += ',', merge.right);
    json += ']';
  }
  json += ']';
}

std::string tables_of(const Proto& proto) {
  const bool has_scores = is_unigram(proto);
  std::string json = has_scores ? "\"vocab\":[" : "\"vocab\":{";
  for (TokenId id = 0; id < proto.pieces_size(); ++id) {
    const double score = proto.pieces(id).score();
    append_quoted(has_scores ? json += '[' : json, proto.pieces(id).piece());
    json += has_scores ? fmt::format(",{}],", score) : fmt::format(":{},", id);
  }
  json.back() = has_scores ? ']' : '}';
  if (!has_scores) append_scored_merges(json, proto);
  return json;
}

Json model_of(const Proto& proto, const Path& path) {
  const auto unknown = std::ranges::find(proto.pieces(), Piece::UNKNOWN, &Piece::type);
  if (unknown == proto.pieces().end()) reject_damaged(path.string() + " has no unknown piece");
  Json model{{"type", is_unigram(proto) ? "Unigram" : "BPE"},
             {"byte_fallback", proto.trainer_spec().byte_fallback()}};
  if (is_unigram(proto)) {
    model["unk_id"] = unknown - proto.pieces().begin();
  } else {
    model["unk_token"] = unknown->piece();
    model["fuse_unk"] = true;
  }
  return model;
}

Json replace_step(std::string_view kind, std::string_view pattern, std::string_view content) {
  return {{"type", "Replace"}, {"pattern", {{kind, pattern}}}, {"content", content}};
}

Json split_step(std::string_view delimiter, std::string_view behavior) {
  return {{"type", "Split"},
          {"pattern", {{"String", delimiter}}},
          {"behavior", behavior},
          {"invert", false}};
}

Json metaspace(std::string_view scheme, bool splits) {
  return {{"type", "Metaspace"},
          {"replacement", space_mark},
          {"prepend_scheme", scheme},
          {"split", splits}};
}

Json sequence(std::string_view key, const std::vector<Json>& steps) {
  return steps.empty() ? Json() : Json{{"type", "Sequence"}, {key, steps}};
}

Json added_tokens_of(const Proto& proto, bool has_prefix) {
  Json tokens = Json::array();
  for (TokenId id = 0; id < proto.pieces_size(); ++id) {
    const Piece& piece = proto.pieces(id);
    const bool special = piece.type() == Piece::CONTROL || piece.type() == Piece::UNKNOWN;
    if (!special && piece.type() != Piece::USER_DEFINED) continue;
    // Gemma's runs of spaces match only after spaces have been replaced by the space mark.
    const bool normalized = !special && !has_prefix && piece.piece().starts_with(space_mark);
    tokens.push_back(to_json(
        {.content = piece.piece(), .special = special, .normalized = normalized, .id = id}, true));
  }
  return tokens;
}

Json components_of(const Proto& proto, const Field& config) {
  const sentencepiece::NormalizerSpec& rules = proto.normalizer_spec();
  const bool has_prefix = rules.add_dummy_prefix() && config["add_prefix_space"].flag_or(true);
  const bool has_words = std::ranges::all_of(proto.pieces(), [](const Piece& piece) {
    return piece.piece().find(space_mark, 1) == std::string::npos;
  });
  std::vector<Json> normalizers;
  std::vector<Json> splits;
  if (!rules.precompiled_charsmap().empty()) {
    normalizers.push_back({{"type", "Precompiled"},
                           {"precompiled_charsmap", to_base64(rules.precompiled_charsmap())}});
  }
  if (rules.remove_extra_whitespaces() && has_prefix && has_words) {
    splits = {split_step(" ", "Removed"), metaspace("always", true)};
  } else {
    if (rules.remove_extra_whitespaces()) {
      normalizers.push_back(replace_step("Regex", " {2,}", " "));
      normalizers.push_back(replace_step("Regex", R"(\A | \z)", ""));
    }
    // With `legacy`, the text after each added token starts with a space too.
    if (has_prefix && !config["legacy"].flag_or(true)) {
      splits.push_back(metaspace("first", false));
    } else {
      if (has_prefix) normalizers.push_back({{"type", "Prepend"}, {"prepend", space_mark}});
      normalizers.push_back(replace_step("String", " ", space_mark));
    }
    if (has_words) splits.push_back(split_step(space_mark, "MergedWithNext"));
  }
  std::vector<Json> decoders{replace_step("String", space_mark, " ")};
  for (const char* type : {"ByteFallback", "Fuse"}) decoders.push_back({{"type", type}});
  if (has_prefix) {
    decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  }
  return {{"version", "1.0"},
          {"added_tokens", added_tokens_of(proto, has_prefix)},
          {"normalizer", sequence("normalizers", normalizers)},
          {"pre_tokenizer", sequence("pretokenizers", splits)},
          {"decoder", sequence("decoders", decoders)}};
}

}  // namespace

Source convert_sentencepiece(const TokenizerFolder& folder) {
  const Path path = folder.path() / "tokenizer.model";
  Proto proto = parse(path);
  const Json model = model_of(proto, path);
  rename_spare_pieces(proto, folder.config());
  const sentencepiece::TrainerSpec& names = proto.trainer_spec();
  return {.json = join_file(components_of(proto, folder.config()), model, tables_of(proto)),
          .path = path,
          .adds_bos_by_default = true,
          .default_roles = {{"bos_token", names.bos_piece()},
                            {"eos_token", names.eos_piece()},
                            {"unk_token", names.unk_piece()},
                            {"pad_token", names.pad_piece()}}};
}

}  // namespace weft::tokenizer
