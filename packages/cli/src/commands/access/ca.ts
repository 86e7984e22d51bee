import type { AuthorityStatus, RotationStage } from '@trueup/shared/api/rotation';
import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { examples, type JsonFlag, subcommand } from '../../command-line/options.ts';
import { printResult, warn } from '../../terminal/output.ts';
import { table } from '../../terminal/table.ts';
import { paragraphs, section, type Text } from '../../terminal/text.ts';
import { count, localTime } from '../../terminal/wording.ts';

const stages: Record<RotationStage, string> = {
  steady: 'No rotation is under way.',
  published: 'The next CA is published. Once no host is behind, run "trueup ca switch".',
  switched: 'The servers use the next CA, and the old one is still trusted. To end that, run "trueup ca retire".',
};

const descriptions = {
  publish: 'Step 1: make the next CA. Hosts take it, and replace their keys, as they are reached.',
  undo: 'Take back the switch, or else the publishing.',
  switch: "Step 2: let the next CA sign the servers' certificates. Refused while a host is behind.",
  retire: 'Step 3: stop trusting the old CA, and delete its key. This cannot be undone.',
};

export function define(command: Command): void {
  command.addHelpText(
    'after',
    examples(...['publish', 'status', 'switch', 'retire'].map((step) => `trueup ca ${step}`)),
  );

  subcommand(command, 'status', 'Show the CA, and the hosts that are behind.', 'trueup ca status').action(
    async (flags: JsonFlag) => print(flags, await connect(command).call('GET /authority')),
  );
  for (const step of ['publish', 'switch', 'retire', 'undo'] as const) {
    const added = subcommand(command, step, descriptions[step], `trueup ca ${step}`);
    if (step === 'publish' || step === 'undo') {
      added.action(async (flags: JsonFlag) => print(flags, await connect(command).call(`POST /authority/${step}`)));
      continue;
    }
    added
      .option('--force', 'Go on although hosts are behind. They may have to enrol again.')
      .action(async ({ force, ...flags }: JsonFlag & { force?: boolean }) => {
        print(flags, await connect(command).call(`POST /authority/${step}`, { body: { force } }));
      });
  }
}

function print(flags: JsonFlag, status: AuthorityStatus): void {
  status.warnings.forEach(warn);
  printResult(flags, status, statusLines);
}

function statusLines({ stage, authorities, hosts, behind, keysDue }: AuthorityStatus): Text[] {
  return paragraphs(
    [stages[stage], `Of ${count(hosts, 'host')}, ${behind.length} behind and ${keysDue} with a new key due.`],
    table(authorities, {
      EXPIRES: ({ expiresAt }) => localTime(expiresAt),
      'IN USE': ({ inUse }) => (inUse ? 'yes' : 'no'),
      'SHA-256': ({ fingerprint }) => fingerprint,
    }),
    section(
      'Behind',
      behind.map(({ name, connected }) => (connected ? name : `${name} (offline)`)),
    ),
  );
}
