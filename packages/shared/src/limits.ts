const kB = 1024;
const MB = 1024 * kB;

/** Every queue, buffer and input has its limit here. docs/limits.md is made from this file's comments. */
export const limits = {
  // Sites

  /** Bytes in one site, all files together. */
  siteBytes: 512 * MB,
  /** Files in one site. */
  siteFiles: 50_000,

  // Templates and compiling

  /** Bytes of a text file that travels inside its policy. Larger ones travel by digest. */
  inlineFileBytes: 64 * kB,
  /** Bytes of one rendered policy. */
  renderedPolicyBytes: 48 * MB,

  // Protocol

  /** Bytes in one message from an agent. */
  agentMessageBytes: 8 * MB,
  /** Bytes in one message from the server. */
  serverMessageBytes: 128 * MB,
  /** Operations in one checkpoint. The rest follow in the next. */
  operationsPerCheckpoint: 1000,
  /** Resources that aren't converged, listed by name for one policy. The rest are counted. */
  resourcesPerPolicyReport: 2000,
  /** Characters of one diff. */
  diffChars: 16 * kB,
  /** Characters of one message about a resource, command output included. */
  messageChars: 8 * kB,
  /** Bytes of one host's facts. */
  factsBytes: 256 * kB,
  /** Characters of one store value. */
  storeValueChars: 64 * kB,

  // Agent

  // Providers

  /** Bytes kept of each output stream of a command. Past it, the head and the tail are kept. */
  commandOutputBytes: 1 * MB,
  /** Milliseconds to wait for more output after a command has ended, while a daemon holds its pipes open. */
  commandOutputGraceMs: 2000,
  /** Milliseconds from SIGTERM to SIGKILL, for a command that passed its timeout. */
  commandKillGraceMs: 2000,
  /** Milliseconds for one system tool that works on files or looks up accounts. */
  fileToolMs: 10 * 60_000,
  /** Milliseconds for one `validate` command. */
  validatorMs: 5 * 60_000,
  /** Folders, or pairs of files, that one batch holds open at a time. */
  openPaths: 200,
  /** Symbolic links followed for one path. */
  linksPerPath: 40,
  /** Paths that a batch flushes one by one. Past it, their file systems are flushed whole. */
  singleFlushes: 32,
  /** Folders remembered as free of an earlier process's temporary files. */
  sweptFolders: 20_000,
  /** Bytes of a file that is read whole, to edit it or to look something up. */
  editedFileBytes: 64 * MB,

  // Server
} as const;
