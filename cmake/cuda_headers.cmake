# Sets cuda_headers to the directories of NVIDIA's headers: in its wheels if Python has them, or else in a toolkit.
set(wheel_directories "")
if(KERNLET_PYTHON)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
    OUTPUT_VARIABLE wheel_directories ERROR_QUIET)
endif()

set(cuda_headers "")
foreach(header cuda nvrtc nvJitLink)
  find_path(
    ${header}_INCLUDE_DIR ${header}.h
    HINTS ${wheel_directories} ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
    PATHS /usr/local/cuda /opt/cuda
    PATH_SUFFIXES include cu13/include cuda_runtime/include cuda_nvrtc/include nvjitlink/include)
  if(NOT ${header}_INCLUDE_DIR)
    message(FATAL_ERROR "${header}.h was not found. Set CUDAToolkit_ROOT to the directory of a CUDA 12 or 13 toolkit, "
                        "or to the directory 'nvidia' that this creates: "
                        "pip install 'cuda-toolkit[cudart,nvrtc,nvjitlink]'")
  endif()
  list(APPEND cuda_headers ${${header}_INCLUDE_DIR})
endforeach()
