# find_package(kernlet) gives kernlet::kernlet and kernlet::kernlet_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/kernlet-targets.cmake)
