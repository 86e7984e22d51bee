import { limits } from '@trueup/shared/limits';
import { onTestFinished } from 'vitest';

/** Lowers limits in this process until the test ends, where reaching the real ones would take too long. */
export function withLimits(lowered: Partial<Record<keyof typeof limits, number>>): void {
  const before = { ...limits };
  Object.assign(limits, lowered);
  onTestFinished(() => void Object.assign(limits, before));
}
