import type { FleetEvent } from '@trueup/shared/api/activity';
import { codeOf, messageOf } from '@trueup/shared/errors';
import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { type FollowListener, followEvents } from '../../api/follow-events.ts';
import { examples, type JsonFlag, jsonOption, positiveNumber } from '../../command-line/options.ts';
import { printResult, stdout, warn } from '../../terminal/output.ts';
import { renderJson } from '../../terminal/text.ts';
import { eventLines } from '../../views/activity.ts';

interface Flags extends JsonFlag {
  follow?: boolean;
  host?: string;
  type?: string;
  limit: number;
}

const warnings: FollowListener = {
  onLost(cause) {
    const what = codeOf(cause) === 'rate-limited' ? messageOf(cause).replace(/ Try again.*/, '') : 'Lost the server.';
    warn(`${what} Trying again; no event will be missed.`);
  },
  onMissed: () => warn('Some events are missing here: the server has pruned them, or was restored from a backup.'),
};

export function define(command: Command): void {
  command
    .description('List the latest events, oldest first.')
    .option('-f, --follow', 'Go on printing events as they happen. With --json, each is one line.')
    .option('--host <name>', 'Only this host.')
    .option('--type <type>', 'Only this type, or those that start with it: host, drift, policy, rollout…')
    .option('--limit <count>', 'How many past events to list.', positiveNumber, 100)
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup events --follow', 'trueup events --type drift --host web-01'))
    .action(async (flags: Flags) => {
      const client = connect(command);
      const query = { host: flags.host, type: flags.type, namespace: client.namespace };
      // Read before the list, so that following from it can miss nothing.
      const newest = flags.follow ? (await client.call('GET /summary')).lastEvent : 0;
      const events = (await client.list('GET /event-log', { query }, (page) => page.events, flags.limit)).reverse();
      if (!flags.follow) {
        return printResult(flags, { events }, () => (events.length > 0 ? events.flatMap(eventLines) : ['No events.']));
      }

      const print = (event: FleetEvent): void =>
        flags.json ? stdout.write(`${renderJson(event)}\n`) : stdout.print(eventLines(event));
      events.forEach(print);
      const after = Math.max(newest, events.at(-1)?.id ?? 0);
      for await (const event of followEvents(client, { ...query, after }, stdout.closed, warnings)) print(event);
    });
}
