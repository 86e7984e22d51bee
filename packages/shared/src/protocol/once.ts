// How a run-once command is remembered. An agent goes by this, and so does a server that renames the agent's host.
import { textOf } from '../command-text.ts';
import type { ExecSpec } from '../resources/exec.ts';

/** The text by which an `exec` is remembered. Undefined if it is not one that runs once. */
export function onceTextOf({ command, on_notify, creates, unless, only_if }: ExecSpec): string | undefined {
  return on_notify || (creates ?? unless ?? only_if) !== undefined ? undefined : textOf(command);
}

/** The texts whose digests name it. The second has no namespace: older agents remembered commands so. */
export const onceKeys = (namespace: string, id: string, text: string): [string, string] => [
  `${namespace} ${id}\0${text}`,
  `${id}\0${text}`,
];
