if(ISOMORPH_LIBCXX)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
else()
  find_package(GTest REQUIRED)
endif()

add_custom_target(cpp_tests)

# One program for each folder here, linked with the layer of that name.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
if(ISOMORPH_LIBCXX)
  list(REMOVE_ITEM folders codegen driver)  # Their tests generate code.
endif()
foreach(layer IN LISTS folders)
  if(TARGET isomorph_${layer})
    file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
    add_executable(${layer}_test ${sources})
    target_compile_options(${layer}_test PRIVATE -O0)
    target_link_libraries(${layer}_test PRIVATE isomorph_${layer} GTest::gtest_main)
    add_test(NAME ${layer} COMMAND ${layer}_test)
    add_dependencies(cpp_tests ${layer}_test)
  endif()
endforeach()

if(TARGET codegen_test)
  # Generated code is checked against the interpreter.
  target_link_libraries(codegen_test PRIVATE back_end isomorph_eval)
  # And the names of CPUs against LLVM.
  get_directory_property(llvm DIRECTORY ${PROJECT_SOURCE_DIR}/src/backend DEFINITION LLVM_INSTALL_PREFIX)
  # Its headers come last, as they may include those of another C++ library.
  set_source_files_properties(codegen/cpu_names_test.cpp PROPERTIES COMPILE_OPTIONS -idirafter${llvm}/include)
  target_link_directories(codegen_test PRIVATE ${llvm}/lib)
  target_link_libraries(codegen_test PRIVATE LLVM)
endif()

set_source_files_properties(api/api_test.cpp runtime/machine_code_test.cpp
                            PROPERTIES COMPILE_DEFINITIONS ISOMORPH_ROOT="${PROJECT_SOURCE_DIR}")

add_executable(dump_lowering dump_lowering.cpp)
target_link_libraries(dump_lowering PRIVATE isomorph_driver)
