import type { AuditEntry } from '@trueup/shared/api/audit';
import type { QueryOf } from '@trueup/shared/api/routes';
import { limits } from '@trueup/shared/limits';
import { type Command, Option } from 'commander';
import { type Client, connect } from '../../api/client.ts';
import { examples, type JsonFlag, jsonOption, positiveNumber } from '../../command-line/options.ts';
import { printResult, stdout } from '../../terminal/output.ts';
import { renderJson } from '../../terminal/text.ts';
import { auditTable, csvHeader, csvRecord } from '../../views/audit.ts';

type Filter = QueryOf<'GET /audit'>;

const formats = {
  jsonl: { header: '', record: (entry: AuditEntry): string => `${renderJson(entry)}\n` },
  csv: { header: csvHeader, record: csvRecord },
};

const listedByDefault = 100;

export function define(command: Command): void {
  const outcomes = ['succeeded', 'refused', 'failed', 'unknown'];
  const exporting = new Option('--export <format>', 'Print every entry that matches, newest first.');
  command
    .description('List the latest writes that were asked of the API, oldest first, or export them.')
    .option('--actor <token>', 'Only this token, by its name or id.')
    .option('--action <text>', 'Only where the method and path hold this, such as DELETE or /secrets/.')
    .option('--host <name>', 'Only this host.')
    .addOption(new Option('--outcome <outcome>', 'Only this outcome.').choices(outcomes))
    .option('--since <time>', 'From a time (2026-03-01T14:00:00Z), a date, or a duration before now (24h).')
    .option('--until <time>', 'Before a time, a date, or a duration before now.')
    .option('--limit <count>', `How many entries. Default: ${listedByDefault}, and all in an export.`, positiveNumber)
    .addOption(exporting.choices(Object.keys(formats)).conflicts('json'))
    .addOption(jsonOption())
    .addHelpText(
      'after',
      examples('trueup audit --since 24h --outcome refused', 'trueup audit --export csv > audit.csv'),
    )
    .action(
      async ({ json, export: format, limit, ...filter }: JsonFlag & Filter & { export?: keyof typeof formats }) => {
        const client = connect(command);
        // A namespace that "login" stored would hide what concerns the whole fleet.
        const query = { ...filter, namespace: command.optsWithGlobals<{ namespace?: string }>().namespace };
        if (format) return exportEntries(client, query, formats[format], limit);
        const newest = await client.list('GET /audit', { query }, (page) => page.entries, limit ?? listedByDefault);
        printResult({ json }, { entries: newest.reverse() }, ({ entries }) => auditTable(entries));
      },
    );
}

/** A page at a time, since the whole audit may not fit in memory. */
async function exportEntries(
  client: Client,
  filter: Filter,
  { header, record }: (typeof formats)['csv'],
  most = Number.POSITIVE_INFINITY,
): Promise<void> {
  let cursor: string | undefined;
  let left = most;
  do {
    const page = await client.call('GET /audit', {
      query: { ...filter, cursor, limit: Math.min(left, limits.pageItems) },
    });
    stdout.write((cursor === undefined ? header : '') + page.entries.map(record).join(''));
    left -= page.entries.length;
    cursor = page.nextCursor;
  } while (cursor !== undefined && left > 0 && !stdout.closed.aborted);
}
