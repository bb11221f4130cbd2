#pragma once

#include <string>
#include <string_view>

// Formats that weft does not read. The `refuse_` functions throw an InputError that names the
// format. Otherwise such a file would be trained on as text, or fail with a puzzling message.

namespace weft::sources {

/// Archives, office files, images and the like. `start` is the file's first bytes.
void refuse_binary_formats(const std::string& name, std::string_view start);

/// For a file that is neither JSON nor a table by its content. `start` is in UTF-8.
void refuse_markup(const std::string& name, std::string_view start);

/// Whether the extension is that of a document format other than .txt, such as Markdown, PDF or
/// Word.
bool is_document(std::string_view name);

}  // namespace weft::sources
