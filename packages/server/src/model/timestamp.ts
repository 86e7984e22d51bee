/** A time as the API writes it. */
export const timestamp = (ms: number): string => new Date(ms).toISOString();
