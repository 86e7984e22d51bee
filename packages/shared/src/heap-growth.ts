/**
 * V8's flag for the server and for its compile worker. Without it, on a machine with much memory, V8 lets a heap grow to
 * four times what is alive before it collects.
 */
export const heapGrowthFlag = '--heap-growing-percent=50';
