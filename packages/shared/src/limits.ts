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

  // Server
} as const;
