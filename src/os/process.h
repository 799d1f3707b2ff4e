#pragma once

#include <cstdint>

namespace isomorph {

bool is_main_thread();
/// As debuggers and `top` show it.
void name_this_thread(const char* name);
/// Sleeps if the 32 bits at `word` hold `value`, until `wake_one` or perhaps for less. Neither spins nor takes a lock.
void sleep_while(const void* word, std::uint32_t value);
void wake_one(const void* word);
/// Has each forked child start with `renew`.
bool call_in_children(void (*renew)());

/// A steady time that takes a few nanoseconds to read, and may be a few milliseconds behind.
std::int64_t coarse_milliseconds();
/// That this thread has spent on a CPU. Reading it takes a system call.
std::int64_t thread_nanoseconds();
std::uint64_t random_bits();
bool is_stderr_a_terminal();

}  // namespace isomorph
