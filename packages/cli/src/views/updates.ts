import type { UpdateDetail, UpdateSummary } from '@trueup/shared/api/updates';
import { pendingInWords, rebootInWords } from '@trueup/shared/api/wording';
import { align, table } from '../terminal/table.ts';
import { dim, hanging, paragraphs, section, type Text } from '../terminal/text.ts';
import { localTime, relativeTime } from '../terminal/wording.ts';

type Reporting = { updates?: UpdateSummary };

export const updateColumns: Record<string, (host: Reporting) => Text | undefined> = {
  UPDATES: ({ updates }) => `${updates?.count ?? 'unknown'}`,
  SECURITY: ({ updates }) => `${updates?.security ?? 'unknown'}`,
  LISTS: ({ updates }) => updates?.listsDate && relativeTime(updates.listsDate),
  REBOOT: ({ updates }) => rebootInWords(updates),
};

const withReason = (answer: string, reason: string | undefined): string => (reason ? `${answer}. ${reason}` : answer);

/** `listed` asks for the packages too. */
export function updatesSection(updates: UpdateDetail | undefined, listed = false): Text[] {
  if (!updates) return section('Updates', listed ? ['The host has not reported its updates.'] : []);
  const { count, listsDate, packages } = updates;
  const facts = [
    ...hanging(dim('Pending  '), withReason(pendingInWords(updates), updates.updatesReason)),
    ...(listsDate ? align([[dim('Lists  '), `dated ${localTime(listsDate)} (${relativeTime(listsDate)})`]]) : []),
    ...hanging(dim('Reboot   '), withReason(rebootInWords(updates), updates.rebootReason)),
  ];
  if (!listed) return section('Updates', facts);
  const rows = table(packages, {
    PACKAGE: ({ name }) => name,
    INSTALLED: ({ installed }) => installed,
    AVAILABLE: ({ candidate }) => candidate,
    SECURITY: (each) => (each.security ? 'yes' : ''),
  });
  const more = (count ?? 0) - packages.length;
  return section('Updates', paragraphs(facts, [...rows, ...(more > 0 ? [`and ${more} more`] : [])]));
}
