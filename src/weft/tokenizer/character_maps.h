#pragma once

#include <string>

/// The per-character normalizers. Each returns the replacement text for one character.
namespace weft::tokenizer {

std::string in_lower_case(char32_t code);
std::string in_byte_alphabet(char32_t code);
std::string unless_mark(char32_t code);
std::string unless_nonspacing_mark(char32_t code);
std::string spaced_if_han(char32_t code);

/// These two drop control characters and turn white space into plain spaces, each by its own list.
std::string cleaned_for_bert(char32_t code);
std::string cleaned_for_translation(char32_t code);

}  // namespace weft::tokenizer
