#pragma once

namespace isomorph::cli {

/// The system's loader finds the code generator by the program's folder, which it learns from /proc. Where there is
/// none, this starts the program again with LD_ORIGIN_PATH, which the loader takes instead.
void know_own_folder(char** words);

}  // namespace isomorph::cli
