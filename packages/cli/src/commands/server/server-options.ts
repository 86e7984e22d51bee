import type { Retention } from '@trueup/server/retention/retention';
import { parseDuration } from '@trueup/shared/duration';
import { type Command, Option } from 'commander';
import { duration, positiveNumber, repeated } from '../../command-line/options.ts';

/** The environment keeps a password out of the list of processes. */
export function databaseOption(description = 'A postgres:// address. Default: SQLite, in the data folder.'): Option {
  return new Option('--database <url>', description).env('TRUEUP_DATABASE');
}

export interface TlsOptionFlags {
  tlsCert?: string;
  tlsKey?: string;
  tlsCa?: string;
  plainHttp?: boolean;
  trustedProxy?: string[];
  keyAge?: string;
}

export function addTlsOptions(command: Command): void {
  command
    .option('--tls-cert <file>', "Your own certificate, with its intermediates. Default: one from the fleet's CA.")
    .option('--tls-key <file>', 'The key of --tls-cert. SIGHUP reads all three files again.')
    .option(
      '--tls-ca <file>',
      "The authority of your own or your proxy's certificate, for agents to trust. Default: those of their system.",
    )
    .option('--plain-http', 'Serve without TLS, behind a proxy that does it. Give its address as --url.')
    .option(
      '--trusted-proxy <address>',
      'An address or CIDR range whose X-Forwarded-For counts. May be repeated.',
      repeated,
    )
    .option('--key-age <duration>', 'The age at which a host replaces its key. Default: 90d.', duration);
}

export interface RetentionFlags {
  keepEvents?: string;
  keepOperations?: string;
  keepAudit?: string;
  keepPlans?: string;
  keepRuns?: string;
  keepHistory?: number;
}

export function addRetentionOptions(command: Command): void {
  command
    .option('--keep-events <duration>', 'How long events are kept. Default: 30d.', duration)
    .option('--keep-operations <duration>', 'How long operations are kept. Default: 90d.', duration)
    .option('--keep-audit <duration>', 'How long audit entries are kept. Default: 400d.', duration)
    .option('--keep-plans <duration>', 'How long plans are kept. Default: 7d.', duration)
    .option('--keep-runs <duration>', 'How long runs and their output are kept. Default: 30d.', duration)
    .option('--keep-history <count>', 'Applies and rollbacks kept in each namespace. Default: 100.', positiveNumber);
}

export function retentionIn(flags: RetentionFlags): Partial<Retention> {
  const ms = (text: string | undefined): number | undefined => (text === undefined ? undefined : parseDuration(text));
  return {
    eventsMs: ms(flags.keepEvents),
    operationsMs: ms(flags.keepOperations),
    auditMs: ms(flags.keepAudit),
    plansMs: ms(flags.keepPlans),
    runsMs: ms(flags.keepRuns),
    history: flags.keepHistory,
  };
}
