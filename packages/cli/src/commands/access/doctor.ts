import { statSync } from 'node:fs';
import type { Health } from '@trueup/shared/api/health';
import { systemClock } from '@trueup/shared/clock';
import { examineServer, examineTrustStore, wasReached } from '@trueup/shared/doctor/examine-server';
import { type Finding, failed, hasFailed, ok, warning } from '@trueup/shared/doctor/findings';
import { judgeDisk, judgeUsage } from '@trueup/shared/doctor/judge';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import { alternativesTo } from '@trueup/shared/protocol/server-addresses';
import { productVersion } from '@trueup/shared/version';
import type { Command } from 'commander';
import { ApiError } from '../../api/api-errors.ts';
import { Client } from '../../api/client.ts';
import { type Config, findConfig, isAddress, readAuthority } from '../../api/config.ts';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { findingLines } from '../../views/findings.ts';

export function define(command: Command): void {
  command
    .description(
      'Check the login, the way to each server, and how each server is, and say what to do about what is wrong. ' +
        'It changes nothing, and exits with 1 if a check fails.',
    )
    .argument('[address]', 'Check only the way to this https:// address. No login is needed, and no token is sent.')
    .option('--ca <file>', "With an address: the server's authority, as PEM. Default: those that the system trusts.")
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup doctor', 'trueup doctor https://trueup.example:8443 --ca ca.pem'))
    .action(async (address: string | undefined, flags: JsonFlag & { ca?: string }) => {
      if (address === undefined ? flags.ca !== undefined : !isAddress(address))
        throw new TrueupError(
          'usage',
          'Give an address like https://trueup.example:8443, or nothing to check the login.',
        );
      const found = address ? examineWayTo(address, flags.ca && readAuthority(flags.ca)) : examineLogin();
      const findings = [...examineTrustStore(), ...(await found)];
      printResult(flags, { findings }, () => findingLines(findings));
      if (hasFailed(findings)) process.exitCode = 1;
    });
}

async function examineWayTo(url: string, ca = ''): Promise<Finding[]> {
  const whenUntrusted = `For a server with its own CA, run "trueup login" with its admin.json, or give --ca.`;
  const findings = await examineServer({ url, ca, whenUntrusted }, systemClock);
  return findings.map((finding) => ({ ...finding, server: url }));
}

async function examineLogin(): Promise<Finding[]> {
  let config: Config;
  try {
    config = findConfig();
  } catch (error) {
    return [failed('login', messageOf(error))];
  }
  const { url, otherUrls = [], token, ca, file = '' } = config;
  const login =
    statSync(file).mode & 0o004
      ? warning('login', `Every user can read ${file}, which holds a token.`, 'Give it mode 0600.')
      : ok('login', `It is in ${file}.`);
  const servers = [url, ...alternativesTo(url, otherUrls)].map(async (server) => {
    const way = await examineWayTo(server, ca);
    const inside = wasReached(way) ? await examineInside(new Client({ url: server, token, ca })) : [];
    // The server's own faults say more than its probe does.
    const hasFault = inside.some(({ check }) => /^(store|log)-/.test(check));
    return [
      ...way.filter(({ check }) => !hasFault || check !== 'ready'),
      ...inside.map((each) => ({ ...each, server })),
    ];
  });
  return [login, ...(await Promise.all(servers)).flat()];
}

function judgeVersion(version: string): Finding {
  if (version === productVersion) return ok('version', `It runs ${version}, as this trueup does.`);
  return warning(
    'version',
    `It runs ${version}, and this trueup is ${productVersion}.`,
    'Install the same release on both.',
  );
}

function judgeHealth({ version, faults, freeBytes, openFileLimit, connectedAgents }: Health): Finding[] {
  const connections = { what: 'files that it may open are connections of agents', used: connectedAgents };
  const raiseLimit = "Raise LimitNOFILE in the server's unit, and restart it.";
  return [
    judgeVersion(version),
    ...faults.map(({ code, cause, detail, advice }) => failed(code, detail ? `${cause} (${detail})` : cause, advice)),
    ...(freeBytes === undefined ? [] : [judgeDisk('its data folder', freeBytes)]),
    ...(openFileLimit === undefined ? [] : [judgeUsage('files', { ...connections, most: openFileLimit }, raiseLimit)]),
  ];
}

async function examineInside(client: Client): Promise<Finding[]> {
  const [caller, health] = await Promise.allSettled([client.call('GET /whoami'), client.call('GET /health')]);
  const known = health.status === 'fulfilled' ? judgeHealth(health.value) : [];
  if (caller.status === 'rejected') {
    // Without its store, a server can't judge a token.
    const isExplained = caller.reason instanceof ApiError && caller.reason.status === 503 && hasFailed(known);
    return isExplained ? known : [failed('token', messageOf(caller.reason)), ...known];
  }
  const { name, role, serverVersion } = caller.value;
  const token = ok('token', `It is accepted, as ${name} (${role}).`);
  if (health.status === 'fulfilled') return [token, ...known];
  const unknown =
    role === 'runner'
      ? ok('health', "It was not checked, since that needs a viewer's token.")
      : warning('health', `It didn't say how it is: ${messageOf(health.reason)}`);
  return [token, judgeVersion(serverVersion), unknown];
}
