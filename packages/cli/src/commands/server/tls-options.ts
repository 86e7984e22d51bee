import type { Command } from 'commander';
import { duration, repeated } from '../../command-line/options.ts';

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
