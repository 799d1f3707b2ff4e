# Only the sanitize preset can link these programs. The others know them for the sake of clang-tidy.
function(add_fuzzer name)
  cmake_parse_arguments(FUZZER "" "" "SOURCES;USES" ${ARGN})
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL harness.cpp ${name}.cpp ${FUZZER_SOURCES})
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_link_libraries(fuzz_${name} PRIVATE ${FUZZER_USES})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer -static-libsan)
endfunction()

set(numpy_files ${PROJECT_SOURCE_DIR}/cli/npy.cpp ${PROJECT_SOURCE_DIR}/cli/npz.cpp)
add_fuzzer(onnx SOURCES protobuf_mutator.cpp USES isomorph_frontends)
add_fuzzer(text SOURCES token_mutator.cpp USES isomorph_optimise isomorph_frontends)
add_fuzzer(iso USES isomorph_runtime)
add_fuzzer(npy SOURCES ${numpy_files} USES isomorph_runtime ${MINIZIP})
target_include_directories(fuzz_npy PRIVATE ${PROJECT_SOURCE_DIR}/cli ${PROJECT_SOURCE_DIR}/src)
# This drops the writer of archives, which would need the rest of the command.
target_compile_options(fuzz_npy PRIVATE -ffunction-sections)
target_link_options(fuzz_npy PRIVATE LINKER:--gc-sections)

# The fuzzers steer by what they reach in this code.
if(ISOMORPH_SANITIZE MATCHES address)
  foreach(target runtime_objects ir_objects ops_objects frontends_objects fuzz_npy)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
endif()
