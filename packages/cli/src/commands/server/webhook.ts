import type { WebhookEntry, WebhookTopic } from '@trueup/shared/api/operating';
import { type Command, Option } from 'commander';
import { connect } from '../../api/client.ts';
import { examples, type JsonFlag, subcommand } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { table } from '../../terminal/table.ts';
import type { Text } from '../../terminal/text.ts';
import { relativeTime } from '../../terminal/wording.ts';

const topics: WebhookTopic[] = ['failure', 'drift', 'rollout', 'run'];

export function define(command: Command): void {
  const example = 'trueup webhook create pager https://pager.example/hook --topic failure';
  command.addHelpText('after', examples(example));

  subcommand(
    command,
    'create <name> <url>',
    'Send events to an address; with --namespace, only those of one. Only the signing secret goes to stdout, once.',
    example,
  )
    .addOption(new Option('--topic <topic...>', 'What to send. Default: all.').choices(topics))
    .action(async (name: string, url: string, flags: JsonFlag & { topic?: WebhookTopic[] }) => {
      const { namespace } = command.optsWithGlobals<{ namespace?: string }>();
      const body = { name, url, topics: flags.topic && [...new Set(flags.topic)], namespace };
      printResult(flags, await connect(command).call('POST /webhooks', { body }), ({ secret }) => [secret]);
    });

  subcommand(command, 'list', 'List the webhooks, and how their deliveries stand.', 'trueup webhook list').action(
    async (flags: JsonFlag) => {
      printResult(flags, await connect(command).call('GET /webhooks'), ({ webhooks }) => webhookLines(webhooks));
    },
  );

  subcommand(command, 'delete <name>', 'Delete a webhook.', 'trueup webhook delete pager').action(
    async (name: string, flags: JsonFlag) => {
      const done = await connect(command).call('DELETE /webhooks/:name', { params: { name } });
      printResult(flags, done, ({ message }) => [message]);
    },
  );
}

function webhookLines(webhooks: WebhookEntry[]): Text[] {
  if (webhooks.length === 0) return ['There are no webhooks.'];
  return table(webhooks, {
    NAME: ({ name }) => name,
    TO: ({ origin }) => origin,
    TOPICS: (webhook) => webhook.topics.join(','),
    NAMESPACE: ({ namespace }) => namespace ?? 'all',
    DELIVERED: ({ deliveredAt }) => (deliveredAt ? relativeTime(deliveredAt) : 'never'),
    DROPPED: ({ dropped }) => String(dropped),
    PROBLEM: ({ error }) => error ?? '',
  });
}
