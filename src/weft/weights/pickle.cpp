#include "weft/weights/pickle.h"

#include <map>
#include <optional>

#include "weft/base/format.h"

namespace weft::pickle {
namespace {

/// Limits the memory that a file can make the reader allocate. A tensor takes about 30 steps.
constexpr int64_t most_steps = 10'000'000;
constexpr std::string_view ordered_dict = "collections.OrderedDict";

// The names are those of Python's pickletools.
// clang-format off
enum class Op : uint8_t {
  proto = 0x80, frame = 0x95, stop = '.', mark = '(',
  none = 'N', newtrue = 0x88, newfalse = 0x89,
  binint = 'J', binint1 = 'K', binint2 = 'M', long1 = 0x8a,
  binunicode = 'X', short_binunicode = 0x8c, binstring = 'T', short_binstring = 'U',
  empty_tuple = ')', tuple = 't', tuple1 = 0x85, tuple2 = 0x86, tuple3 = 0x87,
  empty_list = ']', append = 'a', appends = 'e', empty_dict = '}', setitem = 's', setitems = 'u',
  binput = 'q', long_binput = 'r', memoize = 0x94, binget = 'h', long_binget = 'j',
  global = 'c', stack_global = 0x93, reduce = 'R', build = 'b', binpersid = 'Q',
};

const std::map<uint8_t, std::string_view> refused_operations{
    {'0', "POP"}, {'1', "POP_MARK"}, {'2', "DUP"}, {'B', "BINBYTES"}, {'C', "SHORT_BINBYTES"},
    {'F', "FLOAT"}, {'G', "BINFLOAT"}, {'I', "INT"}, {'L', "LONG"}, {'P', "PERSID"},
    {'S', "STRING"}, {'V', "UNICODE"}, {'d', "DICT"}, {'g', "GET"}, {'i', "INST"}, {'l', "LIST"},
    {'o', "OBJ"}, {'p', "PUT"}, {0x81, "NEWOBJ"}, {0x82, "EXT1"}, {0x83, "EXT2"}, {0x84, "EXT4"},
    {0x8b, "LONG4"}, {0x8d, "BINUNICODE8"}, {0x8e, "BINBYTES8"}, {0x8f, "EMPTY_SET"},
    {0x90, "ADDITEMS"}, {0x91, "FROZENSET"}, {0x92, "NEWOBJ_EX"}, {0x96, "BYTEARRAY8"},
    {0x97, "NEXT_BUFFER"}, {0x98, "READONLY_BUFFER"}};
// clang-format on

class Machine {
 public:
  Machine(FileCursor& cursor, std::deque<Value>& values, bool (*allows)(std::string_view))
      : cursor_(cursor), values_(values), allows_(allows) {}

  const Value& run() {
    for (Op op{cursor_.byte()}; op != Op::stop; op = Op{cursor_.byte()}) {
      spend(1);
      apply(op);
    }
    return pop();
  }

 private:
  using Items = std::vector<const Value*>;

  [[noreturn]] void refuse(const std::string& what) const {
    reject(
        "{}: its pickle {}, which no plain state dict needs, and weft runs no code from a file.\n"
        "If you trust the file, load it in transformers and call save_pretrained.",
        cursor_.path().string(), what);
  }

  void expect(bool holds) const {
    if (holds) return;
    damaged(cursor_.path(), "its pickle is damaged before byte {}",
            format_count(cursor_.position()));
  }

  void spend(int64_t steps) {
    steps_ += steps;
    if (steps_ > most_steps) refuse(fmt::format("takes over {} steps", format_count(most_steps)));
  }

  void push(Value value) { stack_.push_back(&values_.emplace_back(std::move(value))); }

  /// The number of stack items above the last mark. Items below it are not accessible.
  int64_t depth() const { return std::ssize(stack_) - (marks_.empty() ? 0 : marks_.back()); }

  Value& top(std::optional<Kind> kind = {}) const {
    expect(depth() > 0 && kind.value_or(stack_.back()->kind) == stack_.back()->kind);
    return *stack_.back();
  }

  Value& pop(std::optional<Kind> kind = {}) {
    Value& value = top(kind);
    stack_.pop_back();
    return value;
  }

  Items pop_last(int64_t count) {
    expect(count <= depth());
    Items items(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    expect(!marks_.empty());
    Items items = pop_last(depth());
    marks_.pop_back();
    return items;
  }

  void extend(Kind kind, const Items& items) {
    expect(kind != Kind::dict || items.size() % 2 == 0);
    spend(std::ssize(items));
    Items& members = top(kind).items;
    members.insert(members.end(), items.begin(), items.end());
  }

  int64_t number(int bytes) { return static_cast<int64_t>(cursor_.little_endian(bytes)); }

  void push_signed(int bytes) {
    if (bytes > 8) return push({.kind = Kind::long_integer, .text = cursor_.text(bytes)});
    const int unused = bytes == 0 ? 0 : 64 - 8 * bytes;
    push({Kind::integer, number(bytes) << unused >> unused});
  }

  std::string line() {
    constexpr size_t longest = 1000;
    std::string text;
    for (char letter = cursor_.byte(); letter != '\n'; letter = cursor_.byte()) {
      expect(text.size() < longest);
      text += letter;
    }
    return text;
  }

  void push_global(const std::string& module, const std::string& name) {
    const std::string global = module + "." + name;
    if (global != ordered_dict && !allows_(global)) refuse("names " + excerpt(global));
    push({.kind = Kind::global, .text = global});
  }

  void recall(int64_t index) {
    expect(memo_.contains(index));
    stack_.push_back(memo_[index]);
  }

  void reduce() {
    const Items& arguments = pop(Kind::tuple).items;
    const std::string& name = pop(Kind::global).text;
    spend(std::ssize(arguments));
    if (name != ordered_dict) return push({.kind = Kind::call, .text = name, .items = arguments});
    push({Kind::dict});
    if (arguments.empty()) return;
    // Python 2 passed the entries, as a list of pairs.
    for (const Value* pair : arguments.front()->items) {
      expect(pair->items.size() == 2);
      extend(Kind::dict, pair->items);
    }
  }

  void apply(Op op) {
    // clang-format off
    switch (op) {
      case Op::proto: cursor_.skip(1); return;
      case Op::frame: cursor_.skip(8); return;
      case Op::mark: return marks_.push_back(std::ssize(stack_));
      case Op::none: return push({Kind::none});
      case Op::newtrue: return push({Kind::integer, 1});
      case Op::newfalse: return push({Kind::integer, 0});
      case Op::binint: return push_signed(4);
      case Op::binint1: return push({Kind::integer, number(1)});
      case Op::binint2: return push({Kind::integer, number(2)});
      case Op::long1: return push_signed(cursor_.byte());
      case Op::binunicode:
      case Op::binstring: return push({.kind = Kind::text, .text = cursor_.text(number(4))});
      case Op::short_binunicode:
      case Op::short_binstring: return push({.kind = Kind::text, .text = cursor_.text(number(1))});
      case Op::empty_tuple: return push({Kind::tuple});
      case Op::tuple: return push({.kind = Kind::tuple, .items = pop_to_mark()});
      case Op::tuple1: return push({.kind = Kind::tuple, .items = pop_last(1)});
      case Op::tuple2: return push({.kind = Kind::tuple, .items = pop_last(2)});
      case Op::tuple3: return push({.kind = Kind::tuple, .items = pop_last(3)});
      case Op::empty_list: return push({Kind::list});
      case Op::append: return extend(Kind::list, pop_last(1));
      case Op::appends: return extend(Kind::list, pop_to_mark());
      case Op::empty_dict: return push({Kind::dict});
      case Op::setitem: return extend(Kind::dict, pop_last(2));
      case Op::setitems: return extend(Kind::dict, pop_to_mark());
      case Op::binput: memo_[number(1)] = &top(); return;
      case Op::long_binput: memo_[number(4)] = &top(); return;
      case Op::memoize: memo_[std::ssize(memo_)] = &top(); return;
      case Op::binget: return recall(number(1));
      case Op::long_binget: return recall(number(4));
      case Op::reduce: return reduce();
      // clang-format on
      case Op::global: {
        const std::string module = line();
        return push_global(module, line());
      }
      case Op::stack_global: {
        const std::string& name = pop(Kind::text).text;
        return push_global(pop(Kind::text).text, name);
      }
      case Op::binpersid:
        spend(std::ssize(top().items));
        return push({.kind = Kind::persistent, .items = pop(Kind::tuple).items});
      case Op::build:  // An OrderedDict's attributes, such as _metadata, change no value.
        pop();
        if (top().kind != Kind::dict)
          refuse("uses the operation BUILD on something other than a dict");
        return;
      default:
        const auto known = refused_operations.find(static_cast<uint8_t>(op));
        expect(known != refused_operations.end());
        refuse(fmt::format("uses the operation {}", known->second));
    }
  }

  FileCursor& cursor_;
  std::deque<Value>& values_;
  bool (*allows_)(std::string_view);
  std::vector<Value*> stack_;
  std::vector<int64_t> marks_;
  std::map<int64_t, Value*> memo_;
  int64_t steps_ = 0;
};

}  // namespace

const Value& Reader::read(FileCursor& cursor) { return Machine(cursor, values_, allows_).run(); }

}  // namespace weft::pickle
