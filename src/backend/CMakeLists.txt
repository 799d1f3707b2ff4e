# The back end is a library of its own, which the driver opens only when it has something to compile.
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)

add_layer(backend USES isomorph_support)
# It implements codegen/back_end.h, and links nothing of that layer.
target_include_directories(backend_objects PRIVATE ${PROJECT_BINARY_DIR}/layers/codegen)
target_include_directories(backend_objects SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
# LLVM's headers must agree with its library, which has no assertions.
target_compile_definitions(backend_objects PRIVATE NDEBUG)

add_library(back_end SHARED $<TARGET_OBJECTS:backend_objects>)
set_target_properties(back_end PROPERTIES OUTPUT_NAME isomorph_codegen LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(back_end PRIVATE isomorph_support)
if(SKBUILD)
  # A wheel has an LLVM of its own, hidden from any other in the process.
  llvm_map_components_to_libnames(components X86 AArch64 asmparser passes)
  target_link_libraries(back_end PRIVATE ${components})
  target_link_options(back_end PRIVATE LINKER:--as-needed,-Bsymbolic)
else()
  target_link_libraries(back_end PRIVATE LLVM)
endif()
target_link_options(back_end PRIVATE LINKER:--no-undefined,--exclude-libs=ALL,--gc-sections)
