import { sleep, systemClock } from '@trueup/shared/clock';
import { TrueupError } from '@trueup/shared/errors';
import type { Command } from 'commander';
import { destination, pino } from 'pino';
import { Client } from '../../api/client.ts';
import { readConfig } from '../../api/config.ts';
import { runGate } from '../../changes/run-gate.ts';
import { waitUntilSettled } from '../../changes/wait.ts';
import { examples } from '../../command-line/options.ts';
import { stopSignal } from '../../command-line/stop-signal.ts';
import { stdout } from '../../terminal/output.ts';
import { bold, indent } from '../../terminal/text.ts';
import { dashboardLines } from '../../views/dashboard-link.ts';
import { hostTable } from '../../views/hosts.ts';
import { outcomeLines } from '../../views/progress.ts';
import { type DemoAgent, startAgent } from './agent-process.ts';
import { type DemoFolder, prepareFolder } from './demo-folder.ts';
import { narrate } from './narrate.ts';
import { suggestionLines } from './suggestions.ts';

const rolesByHost = { 'lb-1': 'balancer', 'web-1': 'web', 'web-2': 'web' };

export function define(command: Command): void {
  command
    .description(
      'Start a server and three agents on this machine, apply an example site, and say what to try. ' +
        'It needs no root, keeps everything in ./.demo, and starts afresh each time. Ctrl-C stops it.',
    )
    .addHelpText('after', examples('trueup demo'))
    .action(runDemo);
}

async function runDemo(): Promise<void> {
  const stop = stopSignal();
  const folder = prepareFolder('.demo');
  const { startServer } = await import('@trueup/server/server');
  const log = pino(destination({ dest: folder.logOf('server'), sync: true }));
  const server = await startServer({ dataDir: folder.dataDir, listen: '127.0.0.1:0', log });
  const agents: DemoAgent[] = [];
  try {
    stdout.print([[bold('Started a server'), ` at ${server.url}.`]]);
    const client = new Client(readConfig(server.adminFile));
    for (const [name, role] of Object.entries(rolesByHost)) {
      const { token } = await client.call('POST /join-tokens', { body: { name, labels: { role }, uses: 1 } });
      agents.push(startAgent(folder, name, token));
    }
    await present(client, folder, agents, stop);
  } finally {
    await Promise.all(agents.map((agent) => agent.stop()));
    await server.close();
    folder.release();
  }
  stdout.print(['', 'Stopped the server and the agents. Their files stay in .demo until the next run.']);
}

async function present(client: Client, folder: DemoFolder, agents: DemoAgent[], stop: AbortSignal): Promise<void> {
  await untilConnected(client, agents, stop);
  if (stop.aborted) return;
  stdout.print([[bold('Three agents joined.'), ' Each manages its own folder under .demo/hosts as if that were /.']]);

  const { plan } = await runGate(client, folder.site);
  const query = { plan: plan.id, message: 'Open the shop' };
  const applied = await client.call('POST /namespaces/:namespace/revisions', { query });
  const changes = plan.hosts.flatMap((host) => host.changes).length;
  stdout.print([[bold('Applied .demo/site:'), ` ${changes} changes, for two nginx hosts and their load balancer.`]]);

  const { progress } = await waitUntilSettled(client, applied.rollout, stop);
  if (stop.aborted || !progress) return;
  const { hosts } = await client.call('GET /hosts');
  const { lastEvent } = await client.call('GET /summary');
  stdout.print(['', ...indent(hostTable(hosts, { labels: true })), '', ...outcomeLines(progress)]);
  if (!progress.succeeded)
    throw new TrueupError('demo-failed', 'The demo did not converge. Its logs are in .demo/logs.');

  stdout.print(['', ...suggestionLines(process.cwd()), '', ...dashboardLines(client.config)]);
  stdout.print(['', bold('Watching the fleet. Ctrl-C stops the demo.')]);
  await narrate(client, lastEvent, AbortSignal.any([stop, stdout.closed]));
}

async function untilConnected(client: Client, agents: DemoAgent[], stop: AbortSignal): Promise<void> {
  while (!stop.aborted && (await client.call('GET /summary')).connected < agents.length) {
    for (const agent of agents) agent.assertRunning();
    await sleep(systemClock, 100, stop);
  }
}
