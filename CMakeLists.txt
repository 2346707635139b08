cmake_minimum_required(VERSION 3.24)
project(keyrng LANGUAGES NONE)

option(KEYRNG_CUDA "Also build the CUDA kernels" OFF)
option(KEYRNG_STATIC_RUNTIME "Link the C++ runtime in, for a Linux wheel that others install" OFF)
set(KEYRNG_X86_ISAS "avx2;avx512" CACHE STRING "The x86 instruction sets beyond SSE2")

if(WIN32 AND NOT DEFINED ENV{CXX})
  find_program(CLANG clang++)
  if(CLANG)
    set(ENV{CXX} "${CLANG}")
  endif()
endif()
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
endif()
# The kernels are written in the vector extensions of GCC and Clang. On Windows, GCC misaligns
# vectors on the stack, and clang-cl takes other options.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang" OR CMAKE_CXX_COMPILER_FRONTEND_VARIANT STREQUAL "MSVC"
   OR (WIN32 AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"))
  if(KEYRNG_CUDA)
    message(FATAL_ERROR "The CUDA kernels need GCC or Clang beside nvcc.")
  endif()
  message(WARNING "No suitable GCC or Clang was found, so keyrng will run on jnp alone.")
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import importlib.util; print(importlib.util.find_spec('jaxlib').submodule_search_locations[0])"
  OUTPUT_VARIABLE JAXLIB_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CSRC "${CMAKE_CURRENT_SOURCE_DIR}/csrc")
include_directories("${CSRC}")
# pip puts jaxlib in a new folder for each build. A copy at a fixed path lets ccache work.
file(GLOB FFI_HEADERS RELATIVE "${JAXLIB_DIR}" "${JAXLIB_DIR}/include/xla/ffi/api/*.h")
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/include/xla/ffi/api")
foreach(header ${FFI_HEADERS})
  file(COPY_FILE "${JAXLIB_DIR}/${header}" "${CMAKE_CURRENT_BINARY_DIR}/${header}" ONLY_IF_DIFFERENT)
endforeach()
include_directories(SYSTEM "${CMAKE_CURRENT_BINARY_DIR}/include")
# Multiplies and adds fuse only where the source says so.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-ffp-contract=off;-fno-math-errno>")
# GCC 12 takes the unused lanes in its own AVX-512 headers for uninitialised variables.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-maybe-uninitialized>")
# Vectors are never passed between instruction sets, so their calling convention may differ.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-psabi>")

# keyrng/_src/backends/stamp.py computes the same stamp.
file(STRINGS keyrng/_src/version.py VERSION_LINE REGEX "^__version__")
string(REGEX MATCH "[0-9][^\"]*" VERSION "${VERSION_LINE}")
file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS "${CSRC}/*.h" "${CSRC}/*.cc" "${CSRC}/*.cu")
set_property(DIRECTORY PROPERTY CMAKE_CONFIGURE_DEPENDS keyrng/_src/version.py ${SOURCES})
foreach(source ${SOURCES})
  file(SHA256 "${source}" hash)
  list(APPEND HASHES ${hash})
endforeach()
list(SORT HASHES)
string(SHA256 SOURCE_HASH "${HASHES}")

# A library of the sources in one folder. Each NAME_handler.cc there exports keyrng_NAME.
function(add_platform platform folder)
  file(GLOB sources CONFIGURE_DEPENDS "${CSRC}/${folder}/*.cc" "${CSRC}/${folder}/*.cu")
  string(REGEX MATCHALL "[a-z_]+_handler\\.cc" handlers "${sources}")
  list(TRANSFORM handlers REPLACE "(.*)_handler\\.cc" "keyrng_\\1")
  list(JOIN handlers " " handlers)
  add_library(stamp_${platform} OBJECT "${CSRC}/call/stamp.cc")
  target_compile_definitions(stamp_${platform} PRIVATE
    "KEYRNG_STAMP=\"${VERSION} ${SOURCE_HASH}\"" "KEYRNG_HANDLERS=\"${handlers}\"")
  add_library(keyrng_${platform} MODULE ${sources} $<TARGET_OBJECTS:stamp_${platform}>)
  set_target_properties(keyrng_${platform} PROPERTIES PREFIX lib)
  if(KEYRNG_STATIC_RUNTIME)
    target_link_options(keyrng_${platform} PRIVATE
      -static-libstdc++ LINKER:--exclude-libs,ALL LINKER:--gc-sections)
  endif()
  # Outside the package, so that the library is found even where a checkout shadows the package.
  install(TARGETS keyrng_${platform} LIBRARY DESTINATION keyrng_native)
endfunction()

add_platform(cpu cpu/host)

# Everything else under cpu/ is compiled once per instruction set.
file(GLOB_RECURSE KERNEL_SOURCES CONFIGURE_DEPENDS "${CSRC}/cpu/*.cc")
list(FILTER KERNEL_SOURCES EXCLUDE REGEX "/cpu/host/[^/]*$")
file(GLOB KERNEL_FILES CONFIGURE_DEPENDS RELATIVE "${CSRC}/cpu/kernels" "${CSRC}/cpu/kernels/*.cc")
list(TRANSFORM KERNEL_FILES REPLACE "(.*)\\.cc" "ENTRY(\\1)")
list(JOIN KERNEL_FILES " " KERNEL_FILES)
file(CONFIGURE OUTPUT kernel_files.h CONTENT "#define KEYRNG_KERNEL_FILES(ENTRY) ${KERNEL_FILES}\n")

function(add_kernels isa vector_bytes)
  add_library(kernels_${isa} OBJECT ${KERNEL_SOURCES})
  target_include_directories(kernels_${isa} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
  target_compile_definitions(kernels_${isa} PRIVATE
    KEYRNG_TARGET=${isa} KEYRNG_VECTOR_BYTES=${vector_bytes})
  target_compile_options(kernels_${isa} PRIVATE ${ARGN})
  target_compile_definitions(keyrng_cpu PRIVATE KEYRNG_HAS_${isa})
  target_link_libraries(keyrng_cpu PRIVATE kernels_${isa})
endfunction()

add_kernels(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  if("avx2" IN_LIST KEYRNG_X86_ISAS)
    add_kernels(avx2 32 -mavx2 -mfma)
  endif()
  if("avx512" IN_LIST KEYRNG_X86_ISAS)
    add_kernels(avx512 64 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
  endif()
endif()

if(KEYRNG_CUDA)
  # Machine code for T4, A100 and H100, and PTX that the driver compiles for later GPUs.
  set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "The GPUs to compile for")
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    message(FATAL_ERROR "KEYRNG_CUDA is on, but no working nvcc was found. "
                        "Put nvcc on the PATH or name it in CUDACXX, or leave the option out.")
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)

  add_platform(cuda cuda)
  set_target_properties(keyrng_cuda PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
  target_compile_options(keyrng_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>")
  # With a runtime of its own, the library needs only the driver, whichever CUDA JAX brings.
  target_link_libraries(keyrng_cuda PRIVATE CUDA::cudart_static)
endif()
