export interface Command {
  /** The program and its arguments. No shell is involved. */
  argv: readonly string[];
  /** Added to a fixed environment: a standard PATH, the C.UTF-8 locale and, under --root, TRUEUP_ROOT. */
  env?: Record<string, string>;
  /** A real path. Default: the root. */
  cwd?: string;
  user?: string;
  input?: string | Uint8Array;
  /** The whole process group is killed when it passes. */
  timeoutMs: number;
  /** Per stream. Past it, the head and the tail are kept. */
  outputBytes?: number;
  /** Run it outside the agent's own unit, so that it outlives a restart of the agent. */
  outlive?: boolean;
}

export interface CommandResult {
  /** Null if a signal ended it. 127 if the program is missing. */
  status: number | null;
  signal: string | null;
  timedOut: boolean;
  stdout: string;
  stderr: string;
  /** Some output was dropped. */
  truncated: boolean;
}

export type RunCommand = (command: Command) => Promise<CommandResult>;
