import path from 'node:path';
import { systemClock as clock } from '@trueup/shared/clock';
import { examineTrustStore } from '@trueup/shared/doctor/examine-server';
import { byServer, type Finding, failed, hasFailed, ok, summaryOf, warning } from '@trueup/shared/doctor/findings';
import { messageOf } from '@trueup/shared/errors';
import { decodeJoinToken } from '@trueup/shared/protocol/join-token';
import { askRunningAgent } from '../control/control-socket.ts';
import type { HostStatus } from '../control/host-control.ts';
import { examineDisks } from '../doctor/disks.ts';
import { examineInotify, examineOpenFiles } from '../doctor/kernel-limits.ts';
import { examineOwnServers, examineTokensServers, judgeOwnProxy } from '../doctor/servers.ts';
import { judgeTools } from '../doctor/tools.ts';
import { proxyStatus } from '../host/host-proxy.ts';
import { findProgram } from '../host/process/command.ts';
import { checkHostName } from '../identity/enrol.ts';
import { isEnrolled } from '../identity/identity.ts';
import { identityFile } from '../identity/identity-file.ts';
import { type ProxyFlags, tryProxy } from './keep-proxy.ts';
import { type Place, type PlaceOptions, placeOf } from './place.ts';
import { print } from './print.ts';

interface Options extends PlaceOptions, ProxyFlags {
  join?: string;
  name: string;
  json?: boolean;
}

interface Examined {
  findings: Finding[];
  /** The resource types of the host's catalog. */
  types?: string[] | undefined;
}

function judgeHostName(name: string): Finding {
  try {
    checkHostName(name);
  } catch (error) {
    return failed('identity', messageOf(error));
  }
  return /^localhost(\.|$)/.test(name)
    ? warning(
        'identity',
        `It would join as ${name}, as every machine with no name would.`,
        'Set its name, or give --name.',
      )
    : ok('identity', `It has not joined yet, and would do so as ${name}.`);
}

function judgeAgent(status: HostStatus): Finding[] {
  const problems = status.problems.map(({ fatal, message }) => (fatal ? failed : warning)('agent', message));
  const link = status.connected
    ? ok('agent', `It runs ${status.version}, and is connected to ${status.url}.`)
    : failed('agent', `It runs, and is not connected. ${status.failure?.message ?? 'It is starting.'}`);
  const openFiles = status.pid ? examineOpenFiles(status.pid) : [];
  return [link, ...problems, ...judgeOwnProxy(proxyStatus(), status.proxy), ...openFiles];
}

/** The journal of a stopped agent is left shut: opening it locks it, mends it and brings it to this release's format. */
async function examineAgent(place: Place): Promise<Examined> {
  try {
    const status = await askRunningAgent(place.stateDir, { command: 'status' });
    if (status) return { findings: judgeAgent(status), types: status.types };
    const advice = 'Run "systemctl start trueup-agent". If it stops again, "journalctl -u trueup-agent" says why.';
    return { findings: [failed('agent', 'It is not running.', advice)] };
  } catch (error) {
    return { findings: [failed('agent', messageOf(error))] };
  }
}

async function examineMembership(place: Place, { join, name, ...flags }: Options): Promise<Examined> {
  const identity = await identityFile(place.stateDir).load();
  try {
    await tryProxy(flags, place.stateDir, isEnrolled(identity));
  } catch (error) {
    return { findings: [failed('proxy', messageOf(error))] };
  }
  if (isEnrolled(identity)) {
    const [agent, servers] = await Promise.all([examineAgent(place), examineOwnServers(identity, clock)]);
    return {
      ...agent,
      findings: [ok('identity', `It has joined as ${identity.name}.`), ...agent.findings, ...servers],
    };
  }
  if (join !== undefined)
    return { findings: [judgeHostName(name), ...(await examineTokensServers(decodeJoinToken(join), clock))] };
  const advice =
    'Give --join TOKEN to check the way to a server, or the --state-dir or --root of an agent that has joined.';
  return { findings: [failed('identity', `No agent has joined a server from ${place.stateDir}.`, advice)] };
}

function findingLines(findings: Finding[]): string[] {
  const width = Math.max(...findings.map(({ check }) => check.length));
  const row = (status: string, check: string, text: string): string =>
    `  ${status.padEnd(7)}  ${check.padEnd(width)}  ${text.replaceAll('\n', ' ')}`;
  const rowsOf = ({ status, check, message, advice }: Finding): string[] => [
    row(status, check, message),
    ...(advice ? [row('', '', advice)] : []),
  ];
  return [
    ...byServer(findings).flatMap(([heading, own]) => [heading, ...own.flatMap(rowsOf), '']),
    summaryOf(findings),
  ];
}

export async function doctor(options: Options): Promise<void> {
  const place = placeOf(options);
  const membership = await examineMembership(place, options).catch(
    (error: unknown): Examined => ({ findings: [failed('identity', messageOf(error))] }),
  );
  const findings = [
    ...membership.findings,
    ...examineDisks([place.stateDir, path.join(place.root, 'etc')]),
    ...examineInotify(),
    ...judgeTools(membership.types, (program) => findProgram(program) !== undefined),
    ...examineTrustStore(),
  ];
  print(options, { findings }, findingLines(findings));
  if (hasFailed(findings)) process.exitCode = 1;
}
