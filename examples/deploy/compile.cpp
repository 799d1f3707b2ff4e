// Compiles the edge finder for three generations of CPU, tries it, and saves it: compile edges.onnx edges.iso

#include <cstdio>
#include <isomorph/isomorph.hpp>
#include <vector>

int main(int count, char** words) try {
  if (count != 3) throw std::invalid_argument("usage: compile edges.onnx edges.iso");
  const isomorph::Model model = isomorph::compile(words[1], {.target = "x86-64,x86-64-v3,x86-64-v4"});

  const std::vector<float> pixels(std::size_t{2} * 64 * 64, 1);
  const isomorph::Values outputs = model.run({{"image", isomorph::Value::wrap(pixels, {2, 1, 64, 64})}});
  for (const float strength : outputs.at("strength").elements<float>()) std::printf("%.3f ", strength);

  model.save(words[2]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
