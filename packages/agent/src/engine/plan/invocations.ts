import { sha256 } from '@trueup/shared/digest';
import type { Invocation } from '../../journal/records.ts';
import type { Step } from './step.ts';

export function invocationOf(step: Step): Invocation | undefined {
  if (step.once) return { text: sha256(step.once.text) };
  const found = step.isCommand ? step.ask((provider, resource) => provider.invocation(resource)) : undefined;
  return found && { text: sha256(found.text), setting: sha256(found.setting) };
}

/** Whether the step would run that very command, whatever its guards and its timeout are. */
export function invokes(step: Step, { text, setting }: Invocation): boolean {
  const own = invocationOf(step);
  return own?.text === text && (setting === undefined || own.setting === undefined || own.setting === setting);
}
