#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

namespace isomorph {

enum class ErrorCode : std::uint8_t {
  bad_file,
  invalid_model,
  unsupported,
  type_mismatch,
  shape_mismatch,
  bad_input,
  bad_value,
  bad_option,
  syntax,
  out_of_memory,
  limit,
  io,
  interrupted,
  broken_assumption,  ///< The sizes need the general variant of the program; callers never see this.
  internal,           ///< Our own bug.
};

/// The code as messages spell it, such as "shape-mismatch".
std::string_view name_of(ErrorCode code);

struct Diagnostic {
  ErrorCode code;
  std::string cause;
  std::string remedy;
  std::string where;  ///< The node or file; a caller that knows it fills it in.
};

class Error : public std::exception {
 public:
  explicit Error(Diagnostic diagnostic);

  const Diagnostic& diagnostic() const { return diagnostic_; }
  const char* what() const noexcept override { return text_.c_str(); }

  /// This error, placed at `where` unless it already has a place.
  Error at(std::string_view where) const;

 private:
  Diagnostic diagnostic_;
  std::string text_;
};

[[noreturn]] void fail(Diagnostic diagnostic);
[[noreturn]] void internal_error(std::string_view what);

/// States an invariant of the compiler itself.
inline void ensure(bool holds, std::string_view what) {
  if (!holds) internal_error(what);
}

}  // namespace isomorph
