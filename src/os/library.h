#pragma once

#include <string>

namespace isomorph {

struct LibrarySymbol {
  const void* address;
  std::string file;  ///< The path of the library that holds it.
};

/// Loads one of our libraries for good. The one beside our own binary comes first: by name alone we would get that of
/// any other release in the process. An Error calls it `what`.
LibrarySymbol load_symbol(const char* library, const char* symbol, const std::string& what);

/// For the start of `main`, so that the above can look beside the program. It may start the program again.
void know_own_folder(char** words);

}  // namespace isomorph
