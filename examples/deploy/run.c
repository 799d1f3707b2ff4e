// Runs the edge finder (../edges.onnx) from a .iso file, with no compiler in the process: run edges.iso

#include <isomorph/runtime.h>
#include <stdio.h>
#include <stdlib.h>

static void check(isomorph_status status) {
  if (status == ISOMORPH_OK) return;
  fprintf(stderr, "%s\n", isomorph_last_error());
  exit(1);
}

int main(int count, char** words) {
  isomorph_model* model = NULL;
  check(isomorph_load(count > 1 ? words[1] : "edges.iso", 0, &model));

  static float pixels[64][64];
  for (int row = 8; row < 24; ++row) {
    for (int column = 8; column < 40; ++column) pixels[row][column] = 1;
  }
  float quarters[4];

  // Both tensors use this program's memory. An output that is left NULL would be allocated by the call.
  isomorph_value* image = NULL;
  isomorph_value* strength = NULL;
  check(isomorph_tensor_wrap(ISOMORPH_F32, 4, (int64_t[]){1, 1, 64, 64}, pixels, &image));
  check(isomorph_tensor_wrap(ISOMORPH_F32, 4, (int64_t[]){1, 1, 2, 2}, quarters, &strength));
  check(isomorph_model_run(model, 1, (const isomorph_value*[]){image}, 1, &strength));
  printf("%s: %.3f %.3f %.3f %.3f\n", isomorph_model_output(model, 0)->name, quarters[0], quarters[1], quarters[2],
         quarters[3]);

  isomorph_value_free(strength);
  isomorph_value_free(image);
  isomorph_model_free(model);
  return 0;
}
