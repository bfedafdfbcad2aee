// Takes the place of the CUB calls that are compiled into CuPy's wheel, under their C++ names. cub.py does the work.
int (*reduce_rows)(void* input, void* output, int rows, int length, int operation, int type);
int (*scan)(void* input, void* output, int length, int operation, int type);

#define BUFFERS void *work, void *work_bytes, void *input, void *output

void _Z15cub_device_scanPvRmS_S_iP11CUstream_stii(BUFFERS, int length, void* stream, int operation, int type) {
  scan(input, output, length, operation, type);
}

void _Z17cub_device_reducePvRmS_S_iP11CUstream_stii(BUFFERS, int length, void* stream, int operation, int type) {
  reduce_rows(input, output, 1, length, operation, type);
}

void _Z27cub_device_segmented_reducePvRmS_S_iiP11CUstream_stii(BUFFERS, int rows, int length, void* stream,
                                                               int operation, int type) {
  reduce_rows(input, output, rows, length, operation, type);
}

long _Z34cub_device_scan_get_workspace_sizePvS_iP11CUstream_stii(void) { return 1; }
long _Z36cub_device_reduce_get_workspace_sizePvS_iP11CUstream_stii(void) { return 1; }
long _Z46cub_device_segmented_reduce_get_workspace_sizePvS_iiP11CUstream_stii(void) { return 1; }
