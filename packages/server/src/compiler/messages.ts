// What the server and its compile worker say to each other.
import type { Compiler } from '@trueup/language/compile/compiler';
import type { Work } from '@trueup/language/compile/loaded-site';
import type { Runaway } from '@trueup/language/compile/runaways';
import type { Room } from './batches.ts';

/** The worker's descriptor on which its compiling thread takes calls, and replies. */
export const callsFd = 4;
/** The one to which that thread writes a line for each piece of work, during a call that is traced. */
export const traceFd = 5;

/** A terminal and systemd send these to all of the server's processes. The server alone acts on them. */
export const stopSignals: readonly NodeJS.Signals[] = ['SIGINT', 'SIGTERM', 'SIGHUP'];

/** The first thing that is sent to the compiling thread. */
export interface WorkerSetup {
  /** The server's. A worker starts from the files that are installed by then, which an upgrade may have replaced. */
  version: string;
  saltKey: string | Uint8Array;
  runaways: Runaway[];
  room: Room;
}

export interface WorkerCall {
  method: keyof Compiler;
  args: unknown[];
  isTraced?: boolean;
}

export type WorkerReply = { result: unknown } | { code: string; message: string };

/** The main thread's answer to a check. With a `fate`, it says unasked that the compiling thread has died. */
export interface WorkerReport {
  changes: number;
  work?: Work | undefined;
  fate?: string;
}
