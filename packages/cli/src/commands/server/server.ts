import { setFlagsFromString } from 'node:v8';
import { systemClock } from '@trueup/shared/clock';
import { parseDuration } from '@trueup/shared/duration';
import { messageOf } from '@trueup/shared/errors';
import { heapGrowthFlag } from '@trueup/shared/heap-growth';
import { LogOutput } from '@trueup/shared/log-output';
import { systemdNotifier } from '@trueup/shared/systemd-notifier';
import { type Command, Option } from 'commander';
import { pino, stdTimeFunctions } from 'pino';
import { duration, examples, positiveNumber } from '../../command-line/options.ts';
import { stopSignal, untilAborted } from '../../command-line/stop-signal.ts';
import { stderr } from '../../terminal/output.ts';
import { shellWord } from '../../terminal/wording.ts';
import {
  addRetentionOptions,
  addTlsOptions,
  databaseOption,
  type RetentionFlags,
  retentionIn,
  type TlsOptionFlags,
} from './server-options.ts';

interface Flags extends RetentionFlags, TlsOptionFlags {
  dataDir: string;
  listen?: string;
  url?: string;
  database?: string;
  gateWindow?: number;
  heartbeat?: string;
  logLevel: string;
}

export function define(command: Command): void {
  const levels = ['debug', 'info', 'warn', 'error', 'silent'];
  command
    .description(
      'Run the control server until SIGTERM or Ctrl-C. Its first start creates a certificate authority and writes ' +
        'admin.json, for "trueup login", into the data folder. It logs to stdout, one JSON object a line.',
    )
    .requiredOption('--data-dir <folder>', 'Where it keeps its store and its keys.')
    .option('--listen <host:port>', 'The address to listen on. Default: 0.0.0.0:8443.')
    .option('--url <url>', 'The address at which agents and operators reach it. It goes into join tokens.')
    .addOption(databaseOption())
    .option('--gate-window <count>', 'How many hosts the drift gate asks at a time.', positiveNumber)
    .option(
      '--heartbeat <duration>',
      'The time between heartbeats. A silent agent is dropped after two. Default: 15s.',
      duration,
    )
    .addOption(new Option('--log-level <level>', 'The least that is logged.').choices(levels).default('info'))
    .addHelpText('after', examples('trueup server --data-dir /var/lib/trueup-server --url https://trueup.example:8443'))
    .action(serve);
  addTlsOptions(command);
  addRetentionOptions(command);
}

async function serve({ heartbeat, keyAge, logLevel, ...settings }: Flags): Promise<void> {
  const stop = stopSignal();
  setFlagsFromString(heapGrowthFlag);
  const { startServer } = await import('@trueup/server/server');
  const output = new LogOutput();
  const log = pino(
    {
      level: logLevel,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
    },
    output,
  );
  output.reportGapsTo(log);
  const systemd = systemdNotifier(systemClock, log);
  const server = await startServer({
    ...settings,
    retention: retentionIn(settings),
    keyAgeMs: keyAge ? parseDuration(keyAge) : undefined,
    heartbeatMs: heartbeat ? parseDuration(heartbeat) : undefined,
    log,
    logState: output,
  });
  // On a terminal and with no files to read, SIGHUP still means that the terminal has gone.
  if (settings.tlsCert || settings.tlsCa || !process.stdin.isTTY) {
    process.on('SIGHUP', () =>
      server.reload().then(
        () => log.info({}, 'The TLS files were read again.'),
        (error: unknown) => log.error({}, `The earlier TLS files stay in use. ${messageOf(error)}`),
      ),
    );
  }
  log.info({ url: server.url, adminFile: server.adminFile }, `The server is listening at ${server.url}.`);
  if (stderr.isTerminal) {
    stderr.print([`Serving at ${server.url}. In another terminal: trueup login ${shellWord(server.adminFile)}`]);
  }
  systemd.ready();
  await untilAborted(stop);
  log.info({ signal: stop.reason }, 'The server is stopping.');
  await Promise.all([systemd.stopping(), server.close()]);
  await output.drain();
}
