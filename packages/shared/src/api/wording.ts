// How the command line and the dashboard both write what the API gives them.
import { quoteForShell } from '../command-text.ts';
import type { UpdateSummary } from './updates.ts';

/** `2026-03-01 14:05:09`, in the user's time zone. */
export function localTime(timestamp: string): string {
  const time = new Date(timestamp);
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace('T', ' ');
}

/** A policy's name, with its namespace unless that is the default one. */
export function policyName({ namespace, policy }: { namespace: string; policy: string }): string {
  return namespace === 'default' ? policy : `${namespace}/${policy}`;
}

/** Whether a host's message says only what a list of its holds does. */
export function isExplainedByHolds({ state, holds }: { state: string; holds: { delivered?: boolean }[] }): boolean {
  if (state === 'paused') return holds.length > 0;
  return (state === 'pending' || state === 'converging') && holds.some(({ delivered }) => delivered === false);
}

/** The header of a text diff is left out where `subject`, a resource's id or a path, already names the file. */
export function diffWithoutHeader(subject: string, diff: string): string {
  return diff.replace(/^--- .*\n\+\+\+ (.*)\n(?=@@)/m, (header, file) =>
    file === '/dev/null' || subject.endsWith(file) ? '' : header,
  );
}

export function pendingInWords({ count, security }: UpdateSummary = {}): string {
  if (count === undefined) return 'unknown';
  return count === 0 ? 'none' : `${count} (${security ?? 'unknown how many'} for security)`;
}

export function rebootInWords({ rebootRequired }: UpdateSummary = {}): string {
  if (rebootRequired === undefined) return 'unknown';
  return rebootRequired ? 'required' : 'not required';
}

/** Quotes a word so that a command can be pasted into a shell. In zsh, `=ls` stands for the path of `ls`. */
export function shellWord(word: string): string {
  return /^(?!=)[\w@%+=:,./-]+$/.test(word) ? word : quoteForShell(word);
}
