#pragma once

#include "weft/settings/dialects/dialects.h"
#include "weft/settings/foreign_keys.h"

namespace weft::dialects {

class Translation;

/// Pairs of a tool's key and weft's, or of a key and its default.
using KeyPairs = std::initializer_list<std::pair<const char*, const char*>>;

/// A mapping in another tool's file. Reading a key takes it out, so what is left at the end is
/// either weft's own or unknown. A null value counts as absent, and a flag overrides the file.
class Section {
 public:
  Section(Translation& job, std::vector<Entry> entries)
      : job_(&job), entries_(std::move(entries)) {}

  std::optional<Entry> peek(std::string_view key) const;
  std::optional<Entry> take(std::string_view key);
  /// Like `take`, but a flag is left for weft, which has a setting of that name.
  std::optional<Entry> take_from_file(std::string_view key);

  // These take a key. A value of the wrong type is a problem, and reads as absent.
  std::string text(std::string_view key, const std::string& fallback = "");
  std::optional<double> number(std::string_view key);
  std::optional<bool> truth(std::string_view key);
  Names list(std::string_view key);  ///< a list, or one name
  Section section(std::string_view key);

  /// Replaces the file's entries for that key.
  void override_in_file(const Entry& entry);

  /// Takes over the other section's flags, so that they override this one's keys.
  void take_flags_of(Section& other);

  /// Gives each key's value to the setting of weft's that it is paired with.
  void rename(KeyPairs pairs);
  /// Takes the table's keys, and notes or refuses them.
  void drop(ForeignTable table);
  void drop_null_values();
  /// Hands the keys that are left to weft as they are.
  void pass_the_rest();
  /// Makes a problem of each key that is left.
  void refuse_the_rest();

 private:
  Translation* job_;
  std::vector<Entry> entries_;
  Names known_;  ///< for suggestions
};

/// Collects a job in weft's keys.
class Translation {
 public:
  Translation(std::string_view title, const std::vector<Entry>& file,
              const std::vector<Entry>& flags, Command command);
  Translation(const Translation&) = delete;
  Translation& operator=(const Translation&) = delete;

  Section top;

  Command command() const { return command_; }

  /// Gives a setting of weft's. Messages about it will point to `source`.
  void set(const std::string& key, const Json& value, const Entry& source);
  /// The tool's default, for a setting that the file does not give.
  void set_default(const std::string& key, const Json& value);
  void set_defaults(KeyPairs pairs);
  void keep(Entry entry);

  /// The last entry that gives a setting, once the keys have been handed to weft.
  std::optional<Entry> given(const std::string& key) const;
  /// Its value as text, in lower case; empty if there is none.
  std::string word(const std::string& key) const;
  /// Removes the file's entries for a setting, and notes the reason unless that is empty.
  void forget(const std::string& key, std::string_view reason = "");

  /// Adds the problem "`entry` is VALUE, but `reason`.", if the command reads training data.
  void refuse(const Entry& entry, std::string_view reason);
  void add_problem(const Entry& entry, std::string message);
  void note(std::string text) { notes_.push_back(std::move(text)); }

  // These read a value. One of the wrong type is a problem.
  std::string text_of(const Entry& entry);
  Names texts_of(const Entry& entry);
  std::optional<double> number_of(const Entry& entry);
  Section section_of(const Entry& entry);
  /// The items of a list, or else the entry itself.
  static std::vector<Entry> items_of(const Entry& entry);

  Translated finish() &&;

 private:
  bool gives(const std::string& key, bool as_flag) const;

  std::string title_;
  std::string file_;
  Command command_;
  std::vector<Entry> entries_;
  std::vector<std::pair<std::string, Json>> defaults_;
  Names notes_;
};

}  // namespace weft::dialects
