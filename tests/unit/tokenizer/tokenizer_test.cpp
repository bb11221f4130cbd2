#include "weft/tokenizer/tokenizer.h"

#include "support.h"

namespace weft {
namespace {

using testing::ElementsAre;

/// Byte-level BPE, in which Ġ is a space, and Ã and © are the two bytes of é.
Tokenizer tiny_bpe() {
  return Tokenizer::from_json(R"({
    "added_tokens": [{"id": 8, "content": "<a>", "special": true, "single_word": false,
                      "lstrip": false, "rstrip": false, "normalized": false}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "use_regex": true},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "merges": ["b c", "a b"],
              "vocab": {"a": 0, "b": 1, "c": 2, "Ġ": 3, "bc": 4, "ab": 5, "Ã": 6, "©": 7}}})");
}

TEST(Tokenizers, MergeInTheOrderOfTheList) {
  EXPECT_THAT(tiny_bpe().encode_ids("abc ab", false), ElementsAre(0, 4, 3, 5));
}

TEST(Tokenizers, GiveEachTokensBytes) {
  const Encoding encoding = tiny_bpe().encode("ab<a>bc", false);
  EXPECT_THAT(encoding.ids, ElementsAre(5, 8, 4));
  EXPECT_THAT(encoding.offsets, ElementsAre(Range{0, 2}, Range{2, 5}, Range{5, 7}));
}

TEST(Tokenizers, DoNotMergeAcrossABreak) {
  const std::array<int64_t, 1> breaks{2};
  EXPECT_THAT(tiny_bpe().encode("abc", false, {.breaks = breaks}).ids, ElementsAre(5, 2));
}

TEST(Tokenizers, DecodeHalfACharacterAsAReplacement) {
  EXPECT_EQ(tiny_bpe().decode(std::array{0, 6, 7}), "aé");
  EXPECT_EQ(tiny_bpe().decode(std::array{0, 6}), "a\uFFFD");
}

TEST(Tokenizers, RefuseTextThatIsNotUtf8) {
  EXPECT_THAT([] { tiny_bpe().encode("a\xff", false); }, rejects_with("UTF-8"));
}

}  // namespace
}  // namespace weft
