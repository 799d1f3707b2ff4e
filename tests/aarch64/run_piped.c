// run_piped model.iso: runs a model with one f32 or f64 output, whose elements it writes out. Each input is read as its
// rank, its extents and its size in bytes, all as int64, and then its elements.

#include <isomorph/runtime.h>
#include <stdio.h>
#include <stdlib.h>

static void check(isomorph_status status) {
  if (status == ISOMORPH_OK) return;
  fprintf(stderr, "%s\n", isomorph_last_error());
  exit(1);
}

static void* read_bytes(size_t count) {
  void* bytes = malloc(count + 1);
  if (bytes == NULL || fread(bytes, 1, count, stdin) != count) exit(2);
  return bytes;
}

static int64_t* read_integers(size_t count) { return read_bytes(count * sizeof(int64_t)); }

int main(int count, char** words) {
  isomorph_model* model = NULL;
  check(isomorph_load(words[count - 1], 2, &model));

  const size_t input_count = isomorph_model_input_count(model);
  isomorph_value** inputs = calloc(input_count, sizeof *inputs);
  for (size_t i = 0; i < input_count; ++i) {
    const size_t rank = *read_integers(1);
    const int64_t* shape = read_integers(rank + 1);
    check(
        isomorph_tensor_wrap(isomorph_model_input(model, i)->dtype, rank, shape, read_bytes(shape[rank]), &inputs[i]));
  }

  isomorph_value* output = NULL;
  check(isomorph_model_run(model, input_count, (const isomorph_value* const*)inputs, 1, &output));
  size_t elements = 1;
  for (size_t axis = 0; axis < isomorph_tensor_rank(output); ++axis) elements *= isomorph_tensor_shape(output)[axis];
  const size_t size = isomorph_tensor_dtype(output) == ISOMORPH_F64 ? sizeof(double) : sizeof(float);
  return fwrite(isomorph_tensor_data(output), size, elements, stdout) != elements;
}
