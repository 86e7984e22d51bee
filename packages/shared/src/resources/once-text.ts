// It is apart from exec.ts, since the agent needs it and loads no schemas.
import { textOf } from '../command-text.ts';

interface Guarded {
  command: string | string[];
  on_notify?: boolean;
  creates?: string;
  unless?: string | string[];
  only_if?: string | string[];
}

/** The text by which an `exec` is remembered. Undefined if it is not one that runs once. */
export function onceTextOf({ command, on_notify, creates, unless, only_if }: Guarded): string | undefined {
  return on_notify || (creates ?? unless ?? only_if) !== undefined ? undefined : textOf(command);
}
