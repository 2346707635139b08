// Marks a function that Python finds by name.
#pragma once

#ifdef _WIN32
#define KEYRNG_EXPORT extern "C" __declspec(dllexport)
#else
#define KEYRNG_EXPORT extern "C" __attribute__((visibility("default")))
#endif
