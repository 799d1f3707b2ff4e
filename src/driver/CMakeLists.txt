add_layer(driver USES isomorph_bytecode isomorph_codegen isomorph_cache)
# Front ends register themselves. They are linked, but nothing from here on sees their headers.
target_link_libraries(isomorph_driver INTERFACE $<TARGET_OBJECTS:frontends_objects>)
target_compile_definitions(driver_objects PRIVATE ISOMORPH_VERSION="${PROJECT_VERSION}")
