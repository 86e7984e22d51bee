import { existsSync } from 'node:fs';
import { limits } from '@trueup/shared/limits';

export interface Command {
  /** The program and its arguments. No shell is involved. */
  argv: readonly string[];
  /** Added to a fixed environment: a standard PATH, the C.UTF-8 locale, the host's proxy and, under --root, TRUEUP_ROOT. */
  env?: Record<string, string>;
  /** It gets a proxy only if `install` has kept one, and none that the agent has merely inherited. */
  keptProxyOnly?: boolean;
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
  /** Node gives a child sockets for its output, and a script's `> /dev/stderr` can't open those. */
  realPipes?: boolean;
  /** Stops the process group, as a timeout does. */
  signal?: AbortSignal;
  /** It is safe to cut short, so a rollback stops it. */
  stoppable?: boolean;
  /**
   * For the host's status: the id or the path of the resource that it is for, and the site's text. Without it, only
   * the program is named, since a tool's arguments may hold a password.
   */
  origin?: { resource: string; text: string };
  /** Open files to pass on: the command's descriptor number, and the agent's. */
  descriptors?: ReadonlyMap<number, number>;
  /** Told the id of the process, which leads its group. */
  onStart?(pid: number): void;
}

export interface CommandResult {
  /** Null if a signal ended it. 127 if the program is missing. */
  status: number | null;
  signal: string | null;
  timedOut: boolean;
  /** Its `signal` aborted before it had ended. */
  stopped?: true;
  stdout: string;
  stderr: string;
  /** Some output was dropped. */
  truncated: boolean;
  /** How much it printed in all, if some was dropped. */
  printedBytes?: { stdout: number; stderr: number };
}

export type RunCommand = (command: Command) => Promise<CommandResult>;

const standardFolders = ['/usr/local/sbin', '/usr/local/bin', '/usr/sbin', '/usr/bin', '/sbin', '/bin'];
export const standardPath = standardFolders.join(':');

/** The path of a system tool, if the machine has it. */
export function findProgram(name: string): string | undefined {
  return standardFolders.map((folder) => `${folder}/${name}`).find((path) => existsSync(path));
}

export function succeeded(result: CommandResult): boolean {
  return result.status === 0 && !result.timedOut;
}

/** What a command printed, short enough for one message with both its head and its tail. */
export function outputOf({ stdout, stderr }: CommandResult): string {
  const text = [stdout.trimEnd(), stderr.trimEnd()].filter(Boolean).join('\n');
  const half = limits.messageChars / 2 - 512;
  if (text.length <= 2 * half) return text;
  // Whole lines only: the part of a secret that a cut leaves could not be recognised and hidden.
  const head = text.slice(0, text.lastIndexOf('\n', half) + 1);
  const tailStart = text.indexOf('\n', text.length - half);
  return `${head}[output left out]${tailStart < 0 ? '' : text.slice(tailStart)}`;
}

function ending({ timedOut, signal, status }: CommandResult): string {
  if (timedOut) return 'passed its timeout and was killed';
  return signal ? `was ended by ${signal}` : `exited with status ${status}`;
}

/** `The validator exited with status 1:`, and then its output. */
export function describeFailure(subject: string, result: CommandResult): string {
  const output = outputOf(result);
  return `${subject} ${ending(result)}${output ? `:\n${output}` : '.'}`;
}
