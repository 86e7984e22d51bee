// A run's report, made to fit one message whatever its steps are called, and whatever they print.
import { limits } from '@trueup/shared/limits';
import type { RunReport, StepReport } from '@trueup/shared/protocol/runs';
import type { StepRecord, TakenRun } from '../../journal/records.ts';
import { shorten } from '../state/shorten.ts';
import { outputText, storable } from './output.ts';

export type Ending = Pick<RunReport, 'status' | 'message'>;

/** As JSON, a character takes up to six bytes. Ids get half of a message, which leaves enough for all the rest. */
const idChars = Math.floor(limits.agentMessageBytes / 2 / 6);

export const isDone = (record: StepRecord | undefined): boolean =>
  record?.status === 'changed' || record?.status === 'unchanged';

export const detailChars = (record: StepRecord | undefined): number =>
  (record?.message?.length ?? 0) + (record?.diff?.length ?? 0);

const fit = (text: string | undefined, chars: number): string | undefined =>
  text ? storable(shorten(text, chars)) : undefined;

/** `usedChars` are those of the earlier steps. A step that ends the run always says why. */
export function fitStep({ status, message, diff }: StepRecord, usedChars: number): StepRecord {
  const record = { status, message: fit(message, limits.messageChars), diff: fit(diff, limits.runOutputChars) };
  if (usedChars + detailChars(record) <= limits.runDetailChars) return record;
  return { status, message: isDone(record) ? undefined : record.message };
}

export function reportOf(
  run: string,
  { status, message }: Ending,
  printed: Pick<TakenRun, 'exitCode' | 'stdout' | 'stderr'> = {},
  steps: StepReport[] = [],
): RunReport {
  const idsFit = steps.reduce((sum, { resource }) => sum + resource.length, 0) <= idChars;
  const nameOf = (id: string): string => storable(idsFit ? id : shorten(id, Math.floor(idChars / steps.length)));
  return {
    run,
    status,
    message: fit(message, limits.messageChars),
    exitCode: printed.exitCode,
    stdout: outputText(printed.stdout),
    stderr: outputText(printed.stderr),
    steps: steps.map(({ resource, status, message, diff }) => ({ resource: nameOf(resource), status, message, diff })),
  };
}
