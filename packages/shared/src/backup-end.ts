/** The last line of a backup, under its gzip. A file without it is not whole. */
export const backupEnd = '{"end":true}\n';
