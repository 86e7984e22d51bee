import { limits } from '@trueup/shared/limits';
import type { AgentReport } from '@trueup/shared/protocol/report';
import { damagedCopyName } from '../journal/journal.ts';
import type { Enforcement } from './enforcement.ts';
import { shorten } from './state/shorten.ts';

interface Troubles {
  unwritable: string | undefined;
  unwatched: string | undefined;
  droppedOperations: number;
  damaged: boolean;
}

/** A revert of a policy that has left has no report to appear in. */
function failingRevert({ scheduler }: Enforcement): string | undefined {
  for (const lane of scheduler.plan.lanes) {
    const step = lane.entry ? undefined : [...lane.troubled].find(({ trouble }) => trouble?.status === 'failed');
    if (step) return `${step.id} of the removed policy "${lane.policy}" isn't reverted yet. ${step.trouble?.message}`;
  }
  return undefined;
}

export function problemsOf(enforcement: Enforcement, troubles: Troubles): AgentReport['problems'] {
  const problems: AgentReport['problems'] = [];
  const add = (code: string, fatal: boolean, message: string | false | undefined): void => {
    if (message) problems.push({ code, fatal, message: shorten(message, limits.messageChars) });
  };
  const { droppedOperations: dropped } = troubles;
  add('journal-unwritable', true, troubles.unwritable);
  add(
    'catalog-damaged',
    true,
    enforcement.incomplete && 'A policy on disk is damaged. Nothing is enforced until a server sends it again.',
  );
  add('revert-failed', true, failingRevert(enforcement));
  add(
    'journal-damaged',
    false,
    troubles.damaged &&
      `The journal was damaged. The agent went on with the part that it could read, and kept a copy as ${damagedCopyName}.`,
  );
  add('watches-incomplete', false, troubles.unwatched);
  add('operations-dropped', false, dropped > 0 && `${dropped} old operations were dropped before a server took them.`);
  return problems;
}
