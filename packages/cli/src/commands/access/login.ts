import { TrueupError } from '@trueup/shared/errors';
import type { Command } from 'commander';
import { Client } from '../../api/client.ts';
import { type Config, faultOf, readAuthority, readConfig, saveConfig } from '../../api/config.ts';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult, warn } from '../../terminal/output.ts';
import { readHidden } from '../../terminal/question.ts';

interface Flags extends JsonFlag {
  token?: string;
  ca?: string;
  namespace?: string;
}

export function define(command: Command): void {
  command
    .description(
      "Check a server's address and token, and store them in ~/.config/trueup/config.json. " +
        'A --namespace given here becomes the default.',
    )
    .argument('<server>', 'A file like the admin.json that a server writes, or an https:// address.')
    .option('--token <token>', 'The token. Left out, it is asked for or read from stdin, where others cannot see it.')
    .option('--ca <file>', "The server's authority, as PEM. Default: those that the system trusts.")
    .addOption(jsonOption())
    .addHelpText(
      'after',
      examples(
        'trueup login /var/lib/trueup-server/admin.json',
        'trueup login https://trueup.example:8443 --ca ca.pem < token',
      ),
    )
    .action(async (server: string) => {
      const flags = command.optsWithGlobals<Flags>();
      const config = await configFrom(server, flags);
      const { name, role, namespaces } = await new Client(config).call('GET /whoami');
      if (config.namespace !== undefined && !namespaces.includes(config.namespace)) {
        const reach = `It reaches ${namespaces.join(', ')}.`;
        throw new TrueupError('no-such-namespace', `The token reaches no namespace "${config.namespace}". ${reach}`);
      }
      const file = saveConfig(config);
      printResult(flags, { url: config.url, name, role, file }, () => [
        `Logged in to ${config.url} as ${name} (${role}). Stored in ${file}.`,
      ]);
      if (process.env.TRUEUP_CONFIG) warn('TRUEUP_CONFIG is set, and goes before this login until you unset it.');
    });
}

async function configFrom(server: string, flags: Flags): Promise<Config> {
  const given: Partial<Config> = server.includes('://') ? { url: server } : readConfig(server);
  const config = {
    url: given.url,
    otherUrls: given.otherUrls,
    ca: flags.ca === undefined ? given.ca : readAuthority(flags.ca),
    token: flags.token ?? given.token ?? (await readHidden('Token: ')).trim(),
    namespace: flags.namespace ?? given.namespace,
  };
  const fault = faultOf(config);
  if (fault) throw new TrueupError('config-invalid', `Can't log in: ${fault}.`);
  return config as Config;
}
