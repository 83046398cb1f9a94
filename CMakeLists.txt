cmake_minimum_required(VERSION 3.20)
file(STRINGS python/kernlet/__init__.py version REGEX "^__version__")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(kernlet VERSION ${version} LANGUAGES C)

set(has_python_executable OFF)
if(Python_EXECUTABLE)
  set(has_python_executable ON)
endif()
option(KERNLET_PYTHON "Build the Python extension" ${has_python_executable})
include(CMakeDependentOption)
cmake_dependent_option(KERNLET_LIBRARY "Build libkernlet too" OFF KERNLET_PYTHON ON)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_C_FLAGS)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror=implicit-function-declaration)
# The defaults of x86-64, so that aarch64 computes the same results.
add_compile_options(-fsigned-char -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE)

find_package(Threads REQUIRED)
if(KERNLET_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
endif()
include(cmake/cuda_headers.cmake)

# The prelude's headers are embedded in the library as strings.
file(GLOB_RECURSE prelude CONFIGURE_DEPENDS src/compiler/codegen/prelude/*.h)
list(APPEND prelude ${PROJECT_SOURCE_DIR}/src/abi/kernel_abi.h)
add_custom_command(
  OUTPUT prelude_files.c
  COMMAND ${CMAKE_COMMAND} "-DFILES=${prelude}" -DROOT=${PROJECT_SOURCE_DIR}/src -DOUTPUT=prelude_files.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${prelude} cmake/embed.cmake
  VERBATIM)

file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS
     src/base/*.c src/abi/*.c src/system/*.c src/toolchain/*.c src/runtime/*.c)
add_library(kernlet_runtime STATIC ${runtime_sources} prelude_files.c)
target_include_directories(kernlet_runtime PUBLIC include src)
target_include_directories(kernlet_runtime SYSTEM PRIVATE ${cuda_headers})
set_source_files_properties(src/toolchain/build_worker.c PROPERTIES COMPILE_DEFINITIONS KERNLET_VERSION="${version}")
set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} m)
target_link_libraries(kernlet_runtime PUBLIC ${system_libraries})

if(KERNLET_PYTHON)
  file(GLOB_RECURSE compiler_sources CONFIGURE_DEPENDS src/compiler/*.c src/jit/*.c)
  file(GLOB_RECURSE extension_sources CONFIGURE_DEPENDS src/python/*.c)
  # A library of its own, so that building for a second CPython compiles only the extension again.
  add_library(kernlet_compiler STATIC src/base/embedded.h ${compiler_sources})
  set_target_properties(kernlet_compiler PROPERTIES LINKER_LANGUAGE C)
  target_link_libraries(kernlet_compiler PUBLIC kernlet_runtime)

  if(SKBUILD)
    set(Python_SOABI ${SKBUILD_SOABI}) # In a cross-build, it is not the interpreter's.
  endif()
  Python_add_library(_core MODULE WITH_SOABI ${extension_sources})
  target_link_libraries(_core PRIVATE kernlet_compiler Python::NumPy)
  # Hide the kl_ symbols, so that they do not clash in a process that has also loaded libkernlet.
  target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
  add_executable(_build_worker src/programs/build_worker.c)
  target_link_libraries(_build_worker PRIVATE kernlet_runtime)
  add_dependencies(_core _build_worker)
  if(SKBUILD)
    install(TARGETS _core _build_worker DESTINATION kernlet COMPONENT python)
  else()
    set(KERNLET_PACKAGE ${PROJECT_SOURCE_DIR}/python/kernlet CACHE PATH "Output directory of the extension")
    set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${KERNLET_PACKAGE})
    set_target_properties(_build_worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${KERNLET_PACKAGE})
  endif()
endif()

if(KERNLET_LIBRARY)
  include(cmake/library.cmake)
endif()

# `cmake --build . --target c_tests`, then `ctest`.
enable_testing()
add_custom_target(c_tests)
file(GLOB c_tests CONFIGURE_DEPENDS tests/c/test_*.c)
foreach(source IN LISTS c_tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE kernlet_runtime)
  add_dependencies(c_tests ${name})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 180 ENVIRONMENT KERNLET_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
endforeach()
if(KERNLET_PYTHON)
  add_executable(run_ir_test EXCLUDE_FROM_ALL tests/ir/run_ir_test.c)
  target_link_libraries(run_ir_test PRIVATE kernlet_compiler)
  add_dependencies(c_tests run_ir_test)
  file(GLOB ir_tests CONFIGURE_DEPENDS tests/ir/*.ir)
  foreach(path IN LISTS ir_tests)
    get_filename_component(name ${path} NAME_WE)
    add_test(NAME ir_${name} COMMAND run_ir_test ${path})
  endforeach()
endif()
