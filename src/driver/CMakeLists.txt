add_layer(driver USES isomorph_bytecode isomorph_onnx ${CMAKE_DL_LIBS})
target_compile_definitions(driver_objects PRIVATE ISOMORPH_VERSION="${PROJECT_VERSION}")

# The code generator is opened at run time, so the driver sees its header but does not link it.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/codegen ${PROJECT_BINARY_DIR}/layers/driver/codegen SYMBOLIC)

file(GLOB_RECURSE all_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*)
add_custom_command(
  OUTPUT build_digest.cpp
  COMMAND ${CMAKE_COMMAND} -DSOURCES=${PROJECT_SOURCE_DIR}/src -DOUTPUT=build_digest.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/build_digest.cmake
  DEPENDS ${all_sources})
target_sources(driver_objects PRIVATE build_digest.cpp)
