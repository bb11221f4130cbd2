#pragma once

#include <string>
#include <string_view>

// Formats that weft does not read. Each function throws an InputError that names the format, which
// would otherwise be trained on as text, or fail with a puzzling message.

namespace weft::sources {

/// Archives, office files, images and the like. `start` is the file's first bytes.
void refuse_binary_formats(const std::string& name, std::string_view start);

/// For a file that is neither JSON nor a table by its content. `start` is in UTF-8.
void refuse_markup(const std::string& name, std::string_view start);

/// By its extension: writing in any format but .txt, such as Markdown, PDF or Word.
bool is_document(std::string_view name);

}  // namespace weft::sources
