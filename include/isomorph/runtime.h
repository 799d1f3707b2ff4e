// Loads .iso files and runs them. Link isomorph_runtime, which has no compiler, or else isomorph.
//
// A function that can fail returns a status, and leaves its results untouched unless that is ISOMORPH_OK. What it gives
// through a last argument is the caller's to free, in any order; freeing NULL does nothing. The other functions need
// valid handles, and what they point to lasts as long as the handle. Any handle may be used from several threads.

#ifndef ISOMORPH_RUNTIME_H
#define ISOMORPH_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum isomorph_status {
  ISOMORPH_OK = 0,
  ISOMORPH_BAD_ARGUMENT = 1,  ///< Of the function itself, or an option.
  ISOMORPH_BAD_FILE = 2,      ///< Cut, damaged, invalid or of a newer format.
  ISOMORPH_BAD_INPUT = 3,     ///< A type, size or element that the model cannot take.
  ISOMORPH_UNSUPPORTED = 4,   ///< By this CPU, or by the compiler.
  ISOMORPH_IO = 5,
  ISOMORPH_EXHAUSTED = 6,  ///< Memory, or another limit.
  ISOMORPH_INTERNAL = 7
} isomorph_status;

/// The cause and remedy of this thread's latest failure. The text lasts until its next.
const char* isomorph_last_error(void);
const char* isomorph_version(void);

// Values

/// A type of under 8 bits takes one byte for each element.
typedef enum isomorph_dtype {
  ISOMORPH_BOOL,
  ISOMORPH_I2,
  ISOMORPH_I4,
  ISOMORPH_I8,
  ISOMORPH_I16,
  ISOMORPH_I32,
  ISOMORPH_I64,
  ISOMORPH_U2,
  ISOMORPH_U4,
  ISOMORPH_U8,
  ISOMORPH_U16,
  ISOMORPH_U32,
  ISOMORPH_U64,
  ISOMORPH_F4E2M1,
  ISOMORPH_F6E2M3,
  ISOMORPH_F6E3M2,
  ISOMORPH_F8E4M3FN,
  ISOMORPH_F8E4M3FNUZ,
  ISOMORPH_F8E5M2,
  ISOMORPH_F8E5M2FNUZ,
  ISOMORPH_F8E8M0,
  ISOMORPH_F16,
  ISOMORPH_BF16,
  ISOMORPH_F32,
  ISOMORPH_F64,
  ISOMORPH_STRING
} isomorph_dtype;

typedef enum isomorph_kind {
  ISOMORPH_NONE,  ///< An empty optional; of a port, any value.
  ISOMORPH_TENSOR,
  ISOMORPH_TUPLE,
  ISOMORPH_SEQUENCE,
  ISOMORPH_MAP,    ///< Two items: a tensor of keys and a tensor of values.
  ISOMORPH_OPAQUE  ///< A closure or the like, which can only be passed back to its model.
} isomorph_kind;

typedef struct isomorph_value isomorph_value;

/// A dense, row-major tensor over the caller's memory, which must outlive it. Nothing is copied.
isomorph_status isomorph_tensor_wrap(isomorph_dtype dtype, size_t rank, const int64_t* shape, void* data,
                                     isomorph_value** tensor);
/// A copy of the strings. If `lengths` is NULL, each ends at its first zero byte.
isomorph_status isomorph_tensor_of_strings(size_t rank, const int64_t* shape, const char* const* strings,
                                           const size_t* lengths, isomorph_value** tensor);
/// A tuple, sequence or map that shares the items' memory.
isomorph_status isomorph_value_of_items(isomorph_kind kind, size_t count, const isomorph_value* const* items,
                                        isomorph_value** value);
void isomorph_value_free(isomorph_value* value);

isomorph_kind isomorph_value_kind(const isomorph_value* value);
/// The elements of a tensor, or the items of anything else.
size_t isomorph_value_count(const isomorph_value* value);
isomorph_status isomorph_value_item(const isomorph_value* value, size_t index, isomorph_value** item);

/// For what is no tensor, these give ISOMORPH_BOOL, 0 or NULL.
isomorph_dtype isomorph_tensor_dtype(const isomorph_value* tensor);
size_t isomorph_tensor_rank(const isomorph_value* tensor);
const int64_t* isomorph_tensor_shape(const isomorph_value* tensor);
/// NULL for strings.
void* isomorph_tensor_data(const isomorph_value* tensor);
/// Whether the data must not be written: DLPack marked it so, or another item of the value that it was taken from.
int isomorph_tensor_is_read_only(const isomorph_value* tensor);
/// Ends in a zero byte; NULL if there is no such string. `length` may be NULL.
const char* isomorph_tensor_string(const isomorph_value* tensor, size_t index, size_t* length);

struct DLManagedTensor;
/// Shares a dense DLPack tensor on the CPU. On success, `source` is deleted once nothing uses it.
isomorph_status isomorph_tensor_from_dlpack(struct DLManagedTensor* source, isomorph_value** tensor);
/// Shares the tensor's memory until the result's deleter is called. A read-only tensor is refused.
isomorph_status isomorph_tensor_to_dlpack(const isomorph_value* tensor, struct DLManagedTensor** result);

struct DLManagedTensorVersioned;
/// The same for DLPack 1, with its read-only flag. Another major version is refused, and stays the caller's to delete.
isomorph_status isomorph_tensor_from_dlpack_versioned(struct DLManagedTensorVersioned* source, isomorph_value** tensor);
isomorph_status isomorph_tensor_to_dlpack_versioned(const isomorph_value* tensor,
                                                    struct DLManagedTensorVersioned** result);

// Models

typedef struct isomorph_model isomorph_model;

/// An input or output. Only the library makes these, and later releases may add fields.
typedef struct isomorph_port {
  const char* name;
  isomorph_kind kind;
  isomorph_dtype dtype;           ///< Of the tensor, the sequence's tensors or the map's values.
  int optional;                   ///< Whether it may be left out.
  int rank;                       ///< -1 if it is unknown, or this is no tensor.
  const int64_t* shape;           ///< -1 for a size that may vary.
  const char* const* size_names;  ///< Such as "batch"; empty for a size that has none.
} isomorph_port;

/// Reads the file, which holds machine code: trust it as a shared library. 0 threads means one for each CPU.
isomorph_status isomorph_load(const char* path, int threads, isomorph_model** model);
/// Likewise, but the file stays mapped, so that processes share its weights. It must not be written over meanwhile.
isomorph_status isomorph_load_shared(const char* path, int threads, isomorph_model** model);
/// From a copy of a file's content.
isomorph_status isomorph_load_bytes(const void* bytes, size_t size, int threads, isomorph_model** model);
void isomorph_model_free(isomorph_model* model);

size_t isomorph_model_input_count(const isomorph_model* model);
size_t isomorph_model_output_count(const isomorph_model* model);
/// NULL beyond the last.
const isomorph_port* isomorph_model_input(const isomorph_model* model, size_t index);
const isomorph_port* isomorph_model_output(const isomorph_model* model, size_t index);
/// NULL if the model has no such entry.
const char* isomorph_model_metadata(const isomorph_model* model, const char* key);
/// Gives idle working memory back to the system.
void isomorph_model_trim(const isomorph_model* model);

/// The arrays have a place for each input and output, in the model's order. Inputs are never written, and NULL leaves
/// one out. An output that is NULL is set to a new value; any other is a tensor of the result's type and shape, and is
/// filled.
isomorph_status isomorph_model_run(const isomorph_model* model, size_t input_count, const isomorph_value* const* inputs,
                                   size_t output_count, isomorph_value** outputs);

// States

/// Inputs that are fed from the outputs of the call before, such as a decoder's keys and values.
typedef struct isomorph_state isomorph_state;

/// The input `inputs[i]` is carried from the output `outputs[i]`, and starts as zeros.
isomorph_status isomorph_state_new(const isomorph_model* model, size_t count, const char* const* inputs,
                                   const char* const* outputs, isomorph_state** state);
isomorph_status isomorph_state_copy(const isomorph_state* state, isomorph_state** copy);
void isomorph_state_free(isomorph_state* state);

/// As isomorph_model_run. A carried input is NULL, unless it is to be set; a carried output is left alone. A failure
/// leaves the state and the outputs as they were.
isomorph_status isomorph_state_run(isomorph_state* state, size_t input_count, const isomorph_value* const* inputs,
                                   size_t output_count, isomorph_value** outputs);
/// A copy of what a carried input will be fed.
isomorph_status isomorph_state_get(const isomorph_state* state, const char* input, isomorph_value** tensor);
/// Keeps at most `length` positions of each tensor, along its axis that grows.
isomorph_status isomorph_state_truncate(isomorph_state* state, int64_t length);
void isomorph_state_reset(isomorph_state* state);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
