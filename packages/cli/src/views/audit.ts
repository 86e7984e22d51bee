import type { AuditEntry } from '@trueup/shared/api/audit';
import { table } from '../terminal/table.ts';
import { dim, neutralise, red, type Text, yellow } from '../terminal/text.ts';
import { localTime } from '../terminal/wording.ts';

const detailsOf = ({ details }: AuditEntry): string => (Object.keys(details).length > 0 ? JSON.stringify(details) : '');

function outcomeOf({ outcome, code }: AuditEntry): Text {
  if (outcome === 'succeeded') return outcome;
  return outcome === 'unknown' ? yellow(outcome) : red(`${outcome}: ${code}`);
}

export function auditTable(entries: AuditEntry[]): Text[] {
  if (entries.length === 0) return ['No entries.'];
  return table(entries, {
    TIME: ({ at }) => localTime(at),
    WHO: ({ actor }) => actor ?? dim('(no valid token)'),
    FROM: ({ address }) => address,
    ACTION: ({ action }) => action,
    OUTCOME: outcomeOf,
    DETAILS: (entry) => dim(detailsOf(entry)),
  });
}

const columns = ['id', 'at', 'actor', 'tokenId', 'address', 'action', 'namespace', 'host', 'outcome', 'code'] as const;

/**
 * A spreadsheet runs a cell that starts like a formula, quoted or not, so an apostrophe goes before it. Where its
 * separator is a semicolon, a cell can also start after one.
 */
function csvField(text: string): string {
  const inert = neutralise(text)
    .replaceAll('\t', '\\t')
    .replace(/(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g, "$1'");
  return `"${inert.replaceAll('"', '""')}"`;
}

export const csvHeader = `${[...columns, 'details'].join(',')}\r\n`;

/** RFC 4180. */
export function csvRecord(entry: AuditEntry): string {
  const fields = [...columns.map((column) => String(entry[column] ?? '')), detailsOf(entry)];
  return `${fields.map(csvField).join(',')}\r\n`;
}
