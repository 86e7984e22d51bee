import type { UpdateDetail, UpdateFilter, UpdateSummary } from '@trueup/shared/api/updates';
import type { UpdatesReport } from '@trueup/shared/protocol/updates';
import { timestamp } from './timestamp.ts';

export function summaryOf({ count, security, listsDate, rebootRequired }: UpdatesReport): UpdateSummary {
  const date = listsDate === undefined ? undefined : timestamp(listsDate);
  return { count, security, listsDate: date, rebootRequired };
}

export function detailOf(report: UpdatesReport): UpdateDetail {
  const { packages = [], updatesReason, rebootReason } = report;
  return { ...summaryOf(report), packages, updatesReason, rebootReason };
}

export const asksOfUpdates = (filter: UpdateFilter): boolean =>
  (filter.updates ?? filter['security-updates'] ?? filter['reboot-required']) !== undefined;

const hasAny = (count: number | undefined): boolean | undefined => (count === undefined ? undefined : count > 0);

/** Undefined if that depends on something that the host has not reported. */
export function fitsUpdates(summary: UpdateSummary | undefined, filter: UpdateFilter): boolean | undefined {
  const asked = [
    [filter.updates, hasAny(summary?.count)],
    [filter['security-updates'], hasAny(summary?.security)],
    [filter['reboot-required'], summary?.rebootRequired],
  ].filter(([wanted]) => wanted !== undefined);
  if (asked.some(([wanted, found]) => found === !wanted)) return false;
  return asked.every(([wanted, found]) => found === wanted) || undefined;
}
