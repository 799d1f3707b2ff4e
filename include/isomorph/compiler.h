// Compiles ONNX models and IR text. Link isomorph. The conventions are those of runtime.h, and the options those of
// Python.

#ifndef ISOMORPH_COMPILER_H
#define ISOMORPH_COMPILER_H

#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/// Not to be changed while another thread uses it. Its values are checked by isomorph_compile.
typedef struct isomorph_options isomorph_options;

isomorph_status isomorph_options_new(isomorph_options** options);
void isomorph_options_free(isomorph_options* options);

/// A size of -1 stays symbolic. `size_names`, or any name in it, may be NULL.
isomorph_status isomorph_options_set_shape(isomorph_options* options, const char* input, size_t rank,
                                           const int64_t* shape, const char* const* size_names);
/// Fixes an input to a copy of the tensor.
isomorph_status isomorph_options_set_constant(isomorph_options* options, const char* input,
                                              const isomorph_value* tensor);
/// Any value of the graph. Once one is added, the graph's own outputs are not given.
isomorph_status isomorph_options_add_output(isomorph_options* options, const char* name);
/// Such as "host", or "x86-64-v3,x86-64-v4".
isomorph_status isomorph_options_set_target(isomorph_options* options, const char* targets);
/// "f32" or "bf16".
isomorph_status isomorph_options_set_precision(isomorph_options* options, const char* precision);
/// "compute", or "skip": outputs at positions that the attention mask hides are zero.
isomorph_status isomorph_options_set_padding(isomorph_options* options, const char* padding);
void isomorph_options_set_opt_level(isomorph_options* options, int level);
/// The model's own arithmetic, step by step.
void isomorph_options_set_exact(isomorph_options* options, int exact);
/// Reads an opset that is newer than isomorph knows as the newest known.
void isomorph_options_set_newer_opsets(isomorph_options* options, int allowed);
void isomorph_options_set_threads(isomorph_options* options, int threads);
void isomorph_options_set_seed(isomorph_options* options, int64_t seed);
void isomorph_options_set_cache(isomorph_options* options, int used);
/// Python's cache="weights": the disk cache, if it is used, also takes weights that are given in memory.
void isomorph_options_set_cache_weights(isomorph_options* options, int allowed);

/// From an ONNX file, or one of IR text. `options` may be NULL.
isomorph_status isomorph_compile(const char* path, const isomorph_options* options, isomorph_model** model);
/// Likewise, from a copy of a file's content.
isomorph_status isomorph_compile_bytes(const void* bytes, size_t size, const isomorph_options* options,
                                       isomorph_model** model);
/// Writes a .iso file, whole or not at all.
isomorph_status isomorph_model_save(const isomorph_model* model, const char* path);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
