set(ISOMORPH_SANITIZE "" CACHE STRING "The sanitizers to build with, as Clang's -fsanitize takes them")
if(ISOMORPH_SANITIZE)
  add_compile_options(-fsanitize=${ISOMORPH_SANITIZE} -fno-sanitize-recover=all -gline-tables-only
                      -fno-omit-frame-pointer)
  # These catch what stays inside an allocation, such as an index past a vector's size or an empty optional.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  # The run-time library is shared, so that Python can preload it and our own libraries can link it.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-resource-dir OUTPUT_VARIABLE resources
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  add_link_options(-fsanitize=${ISOMORPH_SANITIZE} -shared-libsan LINKER:-rpath,${resources}/lib/linux)
endif()
