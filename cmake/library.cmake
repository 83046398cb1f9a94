# libkernlet as installed: the header, both libraries, a CMake package and a pkg-config file.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

add_library(kernlet SHARED $<TARGET_OBJECTS:kernlet_runtime>)
target_link_libraries(kernlet PRIVATE ${system_libraries})
# nodelete: the library's threads outlive any dlclose.
target_link_options(kernlet PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete)
set_target_properties(kernlet PROPERTIES VERSION ${PROJECT_VERSION}
                                         SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# Hidden symbols in an archive would still clash with a program's own. Linked into one object, they can be made local.
add_custom_command(
  OUTPUT kernlet.o
  COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:kernlet_runtime> -o kernlet.o
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden kernlet.o
  DEPENDS kernlet_runtime
  VERBATIM)
add_library(kernlet_static STATIC kernlet.o)
target_link_libraries(kernlet_static INTERFACE ${system_libraries})
set_target_properties(kernlet_static PROPERTIES OUTPUT_NAME kernlet LINKER_LANGUAGE C)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/kernlet)
install(FILES include/kernlet.h TYPE INCLUDE)
install(TARGETS kernlet kernlet_static EXPORT kernlet-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT kernlet-targets NAMESPACE kernlet:: DESTINATION ${package_directory})
write_basic_package_version_file(kernlet-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/kernlet-config.cmake ${PROJECT_BINARY_DIR}/kernlet-config-version.cmake
        DESTINATION ${package_directory})

# Its paths are relative to the file itself, so they are valid for any `cmake --install --prefix`.
file(RELATIVE_PATH include_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/kernlet.pc.in kernlet.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/kernlet.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
